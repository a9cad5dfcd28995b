#include "Rules.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::nv;

Window::Window(TypedValue<MemRefType> memref, ValueRange indices,
               std::optional<ArrayRef<int64_t>> named)
    : memref(memref), indices(indices) {
  int64_t rank = memref.getType().getRank();
  dims = {std::max<int64_t>(rank - 2, -1), rank - 1};
  if (named)
    llvm::copy(named->take_front(2), dims.begin());
}

int64_t Window::getStride(int axis) const {
  return dims[axis] < 0
             ? 0
             : memref.getType().getStridesAndOffset().first[dims[axis]];
}

int Window::getMinorAxis() const {
  if ((getStride(0) == 1) != (getStride(1) == 1))
    return getStride(1) == 1;
  return dims[1] >= dims[0];
}

LogicalResult nv::verifyWindow(Operation *op, const Window &window, Type tile) {
  MemRefType type = window.memref.getType();
  Type element = type.getElementType();
  if (!type.isStrided() || !(isGlobalSpace(type.getMemorySpace()) ||
                             isSharedSpace(type.getMemorySpace())))
    return op->emitOpError() << "takes a strided memref in global or shared "
                             << "memory, not " << type;
  if (element != getTileElementType(tile))
    return op->emitOpError() << "the memref holds " << element << ", but the "
                             << "tile holds " << getTileElementType(tile);
  if (!getTensorMapDataType(element) &&
      !(element.isInteger(4) && isa<TileLoadOp>(op)))
    return op->emitOpError()
           << "moves scalars of 1, 2, 4 or 8 bytes, not " << element;
  if (int64_t(window.indices.size()) != type.getRank())
    return op->emitOpError()
           << "the memref has rank " << type.getRank() << ", but gets "
           << window.indices.size() << " indices";
  for (int axis : {0, 1}) {
    int64_t dim = window.dims[axis];
    if (failed(verifyRange(op, "an entry of dims", dim,
                           getTileShape(tile)[axis] == 1 ? -1 : 0,
                           type.getRank() - 1)))
      return failure();
    if (dim >= 0 && dim == window.dims[!axis])
      return op->emitOpError() << "rows and columns cannot both run along "
                               << "dimension " << dim;
  }
  return success();
}

template <typename Op>
static LogicalResult verifyAccess(Op op) {
  if (op.getDims() && op.getDims()->size() != 2)
    return op.emitOpError()
           << "dims must name two dimensions, not " << op.getDims()->size();
  return verifyWindow(op, op.getWindow(), op.getTile().getType());
}

LogicalResult TileLoadOp::verify() { return verifyAccess(*this); }

LogicalResult TileStoreOp::verify() { return verifyAccess(*this); }

LogicalResult TileIotaOp::verify() {
  auto [rows, columns] = getTileShape(getType());
  if ((rows != 1 && columns != 1) ||
      !getType().getElementType().isSignlessIntOrIndex())
    return emitOpError() << "gives one row or one column of integers, not "
                         << getType() << "; broadcast and add two of them";
  return success();
}

/// Whether `small` is `large` with some of its axes at size 1.
static bool isCollapsed(Type small, Type large) {
  return llvm::all_of(std::array{0, 1}, [&](int axis) {
    return llvm::is_contained({int64_t(1), getTileShape(large)[axis]},
                              getTileShape(small)[axis]);
  });
}

LogicalResult TileBroadcastOp::verify() {
  if (isCollapsed(getSource().getType(), getType()))
    return success();
  return emitOpError() << "repeats only axes of size 1, so "
                       << getSource().getType() << " cannot give " << getType();
}

LogicalResult TileReduceOp::verify() {
  if (isCollapsed(getType(), getSource().getType()))
    return success();
  return emitOpError() << "keeps each axis or brings it to size 1, so "
                       << getSource().getType() << " cannot give " << getType();
}

LogicalResult TileReduceOp::verifyRegions() {
  Block &body = getCombiner().front();
  Type element = getType().getElementType();
  auto yield = dyn_cast<YieldOp>(body.back());
  if (!yield || body.getArgumentTypes() != TypeRange{element, element} ||
      yield.getOperandTypes() != TypeRange{element})
    return emitOpError() << "the region must take two of " << element
                         << ", and yield one";
  for (Operation &op : body)
    if (!isMemoryEffectFree(&op) || op.hasTrait<TileLevel>())
      return op.emitOpError(
          "cannot combine scalars, as it is run in any order");
  return success();
}

static LogicalResult verifyResult(Operation *op, bool transposes = false) {
  Type source = op->getOperand(0).getType(), result = op->getResultTypes()[0];
  Position shape = getTileShape(source).transposedIf(transposes);
  if (getTileShape(result) == shape &&
      getTileElementType(result) == getTileElementType(source))
    return success();
  return op->emitOpError() << "gives " << shape.row << "x" << shape.column
                           << " of " << getTileElementType(source) << ", not "
                           << result;
}

LogicalResult TileTransposeOp::verify() { return verifyResult(*this, true); }

LogicalResult TileConvertLayoutOp::verify() { return verifyResult(*this); }

LogicalResult TileShareOp::verify() { return verifyResult(*this); }

LogicalResult TileReadOp::verify() { return verifyResult(*this); }

LogicalResult TileSliceOp::verify() {
  Position whole = getTileShape(getSource().getType()),
           part = getTileShape(getType()),
           corner{int64_t(getRow()), int64_t(getColumn())};
  LayoutAttr layout = getLayout(getType());
  bool keepsThreads = layout && layout == getLayout(getSource().getType()) &&
                      layout.fitsSlice(whole, part);
  for (int axis : {0, 1})
    if (!part[axis] || corner[axis] < 0 ||
        corner[axis] > whole[axis] - part[axis] ||
        (keepsThreads ? !layout.repeatsAlong(corner, axis)
                      : whole[axis] % part[axis] || corner[axis] % part[axis]))
      return emitOpError() << "[" << corner.row << ", " << corner.column
                           << "] is not the corner of one of the equal parts "
                           << getType() << " of " << getSource().getType();
  return success();
}

Type TileDotOp::getInputType(MmaOperand operand) {
  bool isA = operand == MmaOperand::A;
  Type element = getTileElementType((isA ? getA() : getB()).getType());
  if (!element.isInteger() || !(isA ? getUnsignedA() : getUnsignedB()))
    return element;
  return IntegerType::get(getContext(), element.getIntOrFloatBitWidth(),
                          IntegerType::Unsigned);
}

static MmaProblem getProblem(TileDotOp dot) {
  RankedTensorType type = dot.getType();
  return getMmaProblem(dot.getInputType(MmaOperand::A),
                       dot.getInputType(MmaOperand::B), type.getElementType(),
                       type.getDimSize(0), type.getDimSize(1), dot.getK());
}

static std::optional<MmaChoice> getChoice(TileDotOp dot) {
  if (dot.getUnit() == DotUnit::WGMMA)
    return chooseWgmma(getProblem(dot));
  if (std::optional<ArrayRef<int64_t>> shape = dot.getMmaShape();
      shape && !shape->empty())
    return chooseMmaSync(getProblem(dot), nullptr, *shape);
  return std::nullopt;
}

const MmaInstruction *TileDotOp::getMmaInstruction() {
  std::optional<MmaChoice> choice = getChoice(*this);
  return choice ? choice->mmaSync : nullptr;
}

const WgmmaInstruction *TileDotOp::getWgmmaInstruction() {
  for (const WgmmaInstruction &row : getWgmmaInstructions())
    if (getProblem(*this).hasTypesOf(row.types))
      return &row;
  return nullptr;
}

std::optional<std::string> TileDotOp::findMisfit() {
  Type a = getInputType(MmaOperand::A), b = getInputType(MmaOperand::B),
       c = getType().getElementType();
  std::string types = llvm::formatv("{0} by {1} into {2}", a, b, c);
  if (getUnit() == DotUnit::FMA) {
    auto widens = [&](Type input) {
      return input.isInteger() == c.isInteger() &&
             (input == c || input.getIntOrFloatBitWidth() + input.isFloat() <=
                                c.getIntOrFloatBitWidth());
    };
    if (c.getIntOrFloatBitWidth() < (c.isFloat() ? 16 : 8) ||
        !getTensorMapDataType(c) || !widens(a) || !widens(b))
      return "fma cannot multiply " + types + "; the sum's type must hold both";
    return std::nullopt;
  }
  std::optional<MmaChoice> unit = getChoice(*this);
  if (!unit)
    return (getUnit() == DotUnit::WGMMA
                ? "no wgmma multiplies "
                : "no mma.sync with this mmaShape multiplies ") +
           types;
  MmaProblem tile = getProblem(*this);
  if (tile.m % unit->m || tile.n % unit->n || tile.k % unit->k)
    return llvm::formatv("the tile is {0}x{1}x{2} (MxNxK), but {3} takes "
                         "multiples of {4}x{5}x{6} of {7}",
                         tile.m, tile.n, tile.k, stringifyEnum(getUnit()),
                         unit->m, unit->n, unit->k, a);
  return std::nullopt;
}

LogicalResult TileDotOp::verify() {
  Position a = getTileShape(getA().getType()),
           b = getTileShape(getB().getType()), c = getTileShape(getType());
  if (a.column != b.row || c != Position{a.row, b.column})
    return emitOpError() << "A is " << a.row << "x" << a.column << " and B is "
                         << b.row << "x" << b.column << ", which do not make "
                         << "C's " << c.row << "x" << c.column;
  for (Type tile : getOperandTypes())
    if (!getTileElementType(tile).isSignlessIntOrFloat())
      return emitOpError() << "multiplies floats and signless integers, not "
                           << getTileElementType(tile);
  if (std::optional<std::string> misfit = findMisfit())
    return emitOpError() << *misfit;
  return success();
}

void TileDotOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  for (OpOperand &operand : (*this)->getOpOperands())
    if (isa<SharedTileType>(operand.get().getType()))
      effects.emplace_back(MemoryEffects::Read::get(), &operand);
}
