// Pieces of everything but reads and products.

#include "Converter.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::nv;

/// About four times what the registers of a warp hold.
constexpr int64_t kMaxElements = 1 << 15;
/// Each op of a chain takes some frames of the stack.
constexpr int kMaxDepth = 1024;

Piece Piece::along(ArrayRef<int> ownDims) const {
  Piece other{
      {}, {findDim(ownDims, dims[0]), findDim(ownDims, dims[1])}, shape, form};
  for (int dim : ownDims)
    other.corner.push_back(dim == kNoDim ? 0 : corner[dim]);
  return other;
}

Value Converter::index(int64_t value) {
  return arith::ConstantIndexOp::create(b, value);
}

Value Converter::toValue(OpFoldResult scalar) {
  if (auto value = dyn_cast<Value>(scalar))
    return value;
  return arith::ConstantOp::create(b, cast<TypedAttr>(cast<Attribute>(scalar)));
}

/// Moves a request to the part or to the base, unless it needs both.
static bool chooseSide(const Insertion &insertion, Value &vector,
                       Piece &piece) {
  int shift = insertion.getShift();
  bool isInside = true;
  for (auto [dim, first] : llvm::enumerate(insertion.offsets)) {
    int64_t size = int(dim) < shift ? 1 : getSizes(insertion.part)[dim - shift];
    int64_t start = piece.corner[dim],
            end = std::min(start + piece.getExtent(dim), getSizes(vector)[dim]);
    if (end <= first || first + size <= start) {
      vector = insertion.base;
      return true;
    }
    isInside &= first <= start && end <= first + size;
  }
  if (!isInside)
    return false;
  for (auto [start, first] : llvm::zip(piece.corner, insertion.offsets))
    start -= first;
  piece =
      piece.along(llvm::to_vector(llvm::seq<int>(shift, piece.corner.size())));
  vector = insertion.part;
  return true;
}

void Converter::seeThroughViews(Value &vector, Piece &piece) {
  while (true) {
    if (std::optional<View> view = View::get(vector)) {
      vector = view->source;
      piece = piece.along(view->dims);
      for (auto [start, offset] : llvm::zip(piece.corner, view->offsets))
        start += offset;
    } else if (auto insertion = Insertion::get(vector);
               !insertion || !chooseSide(*insertion, vector, piece)) {
      return;
    }
  }
}

/// New ops go before the old one, or if that carries `vector`, before the first
/// old op that could use it.
void Converter::moveTo(Value vector) {
  Operation *op = vector.getDefiningOp();
  b.setLoc(vector.getLoc());
  if (!kernel->isAncestor(vector.getParentBlock()->getParentOp()))
    op = &kernel->getRegion(0).front().front();
  else if (!op || Slot::get(vector))
    op = op ? op->getNextNode() : &vector.getParentBlock()->front();
  else if (getEnclosingMask(op))
    op = op->getParentOp();
  while (created.contains(op))
    op = op->getNextNode();
  b.setInsertionPoint(op);
}

void Converter::checkSize(Value vector, Operation *op, int64_t padded) {
  auto type = cast<VectorType>(vector.getType());
  Type element = type.getElementType();
  StringRef verb =
      isa<vector::TransferWriteOp, vector::StoreOp>(op) ? "writes " : "gives ";
  if (type.isScalable() ||
      !(element.isIndex() ||
        (element.isIntOrFloat() && element.getIntOrFloatBitWidth() <= 64)))
    block(op) << verb << type << ", which a warp cannot hold";
  else if (std::max(type.getNumElements(), padded) > kMaxElements)
    block(op) << verb << type << ", but with its padding a warp holds "
              << "at most " << kMaxElements << " elements; tile it";
}

Value Converter::get(Value vector, Piece piece) {
  seeThroughViews(vector, piece);
  if (getSplat(vector)) {
    piece.corner.clear();
    piece.dims = {kNoDim, kNoDim};
  }
  Request request{vector.getAsOpaquePointer(), piece.getKey()};
  if (Value known = pieces.lookup(request))
    return known;

  OpBuilder::InsertionGuard guard(b);
  Location loc = b.getLoc();
  moveTo(vector);
  Operation *op = vector.getDefiningOp(),
            *owner = op ? op : vector.getParentBlock()->getParentOp();
  checkSize(vector, owner, piece.shape.getNumElements());
  llvm::SaveAndRestore deeper(depth, depth + 1);
  if (depth > kMaxDepth)
    block(owner)
        << "is followed by more than " << kMaxDepth
        << " ops, each on the result of the last; put them in an scf.for";
  else if (!kernel->isAncestor(owner) &&
           (Slot::get(vector) || Transfer::get(op) ||
            isa<vector::ContractionOp>(owner)))
    block(owner) << "runs on the host; move it into the gpu.launch";
  else if (op && !op->hasTrait<OpTrait::ConstantLike>() && !Slot::get(vector))
    checkTogether(op);
  Value result =
      isBlocked() ? createStandIn(getType(getElementTypeOrSelf(vector), piece))
                  : build(vector, piece);
  b.setLoc(loc);
  return pieces[request] = result;
}

Value Converter::carry(Value vector, const Piece &piece) {
  Slot slot = *Slot::get(vector);
  checkReached(slot.getSources()[1]->getOwner());
  NewSlot added{slot.op, {}, {}};
  OpBuilder::InsertionGuard guard(b);
  for (Value old : slot.getValues()) {
    b.setInsertionPointAfterValue(old);
    added.values.push_back(
        createStandIn(getType(getElementTypeOrSelf(old), piece)));
    pieces[{old.getAsOpaquePointer(), piece.getKey()}] = added.values.back();
  }
  for (auto [source, old] : llvm::zip(added.sources, slot.getSources()))
    source = get(old->get(), piece);
  slots.push_back(added);
  return added.values[isa<BlockArgument>(vector)];
}

SmallVector<Limit> Converter::getLimits(ArrayRef<OpFoldResult> ends,
                                        const Piece &piece) {
  SmallVector<Limit> limits;
  for (auto [dim, end] : llvm::enumerate(ends))
    if (end)
      limits.push_back({int(dim), b.createOrFold<arith::SubIOp>(
                                      toValue(end), index(piece.corner[dim]))});
  return limits;
}

Value Converter::createInside(ArrayRef<Limit> limits, const Piece &piece) {
  using namespace arith;
  Value all;
  for (auto [dim, count] : limits) {
    int64_t extent = piece.getExtent(dim);
    if (getConstantIntValue(count) >= extent)
      continue;
    Value inside;
    if (int axis = piece.getAxis(dim); axis == kNoDim) {
      inside =
          splat(b.createOrFold<CmpIOp>(CmpIPredicate::sgt, count, index(0)),
                piece.shape);
    } else {
      Value end = b.createOrFold<MinSIOp>(count, index(extent));
      end = b.createOrFold<IndexCastOp>(b.getI32Type(),
                                        b.createOrFold<MaxSIOp>(end, index(0)));
      Value numbers = iota(piece.shape, axis);
      inside = CmpIOp::create(b, CmpIPredicate::slt, numbers,
                              splat(end, piece.shape));
    }
    all = all ? AndIOp::create(b, all, inside) : inside;
  }
  return all;
}

Value Converter::buildElementwise(Operation *op, const Piece &piece) {
  using namespace arith;
  SmallVector<Value> operands;
  for (Value operand : op->getOperands())
    operands.push_back(isa<VectorType>(operand.getType())
                           ? get(operand, piece)
                           : splat(operand, piece.shape));
  Value result = op->getResult(0);
  Type element = getElementTypeOrSelf(result);
  // LLVM may assume that no divisor is zero, not even one in the padding.
  if (isa<DivSIOp, DivUIOp, RemSIOp, RemUIOp, CeilDivSIOp, CeilDivUIOp,
          FloorDivSIOp>(op)) {
    auto ends = getAsIndexOpFoldResult(b.getContext(), getSizes(result));
    if (Value inside = createInside(getLimits(ends, piece), piece))
      operands[1] = SelectOp::create(
          b, inside, operands[1],
          splat(toValue(b.getIntegerAttr(element, 1)), piece.shape));
  }
  if (isa<vector::FMAOp>(op))
    return math::FmaOp::create(b, operands[0], operands[1], operands[2]);
  return b
      .create(b.getLoc(), op->getName().getIdentifier(), operands,
              getType(element, piece), op->getAttrDictionary().getValue())
      ->getResult(0);
}

Value Converter::buildPlain(Value vector, const Piece &piece) {
  Operation *op = vector.getDefiningOp();
  if (OpFoldResult scalar = getSplat(vector))
    return splat(toValue(scalar), piece.shape);
  if (Slot::get(vector))
    return carry(vector, piece);
  if (std::optional<Transfer> transfer = Transfer::get(op))
    return read(*transfer, piece);
  if (isElementwise(op))
    return buildElementwise(op, piece);
  if (auto box = getBox(vector)) {
    Value inside = createInside(getLimits(*box, piece), piece);
    return inside ? inside : splat(toValue(b.getBoolAttr(true)), piece.shape);
  }
  if (isa_and_nonnull<vector::StepOp>(op)) {
    Value first = splat(index(piece.corner[0]), piece.shape);
    if (piece.getAxis(0) == kNoDim)
      return first;
    return arith::AddIOp::create(
        b, first,
        arith::IndexCastOp::create(b, first.getType(),
                                   iota(piece.shape, piece.getAxis(0))));
  }

  if (Insertion::get(vector)) {
    block(op) << "joins parts that do not line up with the "
              << piece.shape.row() << "x" << piece.shape.column()
              << " matrices that are used of it; convert before unrolling";
    return createStandIn(getType(getElementTypeOrSelf(vector), piece));
  }
  Operation *owner = vector.getParentBlock()->getParentOp();
  Diagnostic &reason = block(op ? op : owner);
  reason << (op ? "gives " : "has as an argument ") << vector.getType()
         << ", which is whole in each thread and cannot be spread over the "
            "warp; ";
  if (!op && !isa<FunctionOpInterface>(owner))
    reason << "carry it through scf.for or scf.if";
  else
    reason << "read it from a memref with vector.transfer_read";
  return createStandIn(getType(getElementTypeOrSelf(vector), piece));
}
