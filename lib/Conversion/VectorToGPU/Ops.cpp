#include "Ops.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::nv;

/// Pairs the dimensions that are not 1, if both shapes have the same.
static bool matchDims(ArrayRef<int64_t> from, ArrayRef<int64_t> to,
                      MutableArrayRef<int> dims) {
  size_t next = 0;
  for (auto [size, dim] : llvm::zip(from, dims)) {
    while (next < to.size() && to[next] == 1)
      ++next;
    if (size != 1 && to[next] != size)
      return false;
    dim = size == 1 ? kNoDim : next++;
  }
  return true;
}

std::optional<View> View::get(Value value) {
  Operation *op = value.getDefiningOp();
  if (!isa<VectorType>(value.getType()) ||
      !isa_and_nonnull<vector::TransposeOp, vector::ExtractStridedSliceOp,
                       vector::ExtractOp, vector::BroadcastOp,
                       vector::ShapeCastOp, vector::MaskOp>(op))
    return std::nullopt;
  View view{op->getOperand(0)};
  if (auto mask = dyn_cast<vector::MaskOp>(op)) {
    if (mask.isEmpty() || mask.hasPassthru())
      return std::nullopt;
    view.source = mask.getMaskBlock()->back().getOperand(0);
  }
  if (!isa<VectorType>(view.source.getType()))
    return std::nullopt;
  ArrayRef<int64_t> from = getSizes(view.source), to = getSizes(value);
  // Most of these ops align the last dimensions.
  int shift = int(to.size()) - int(from.size());
  for (int dim : llvm::seq<int>(from.size()))
    view.dims.push_back(from[dim] == 1 ? kNoDim
                                       : std::max(dim + shift, kNoDim));

  if (auto transpose = dyn_cast<vector::TransposeOp>(op)) {
    for (auto [dim, source] : llvm::enumerate(transpose.getPermutation()))
      view.dims[source] = dim;
  } else if (auto slice = dyn_cast<vector::ExtractStridedSliceOp>(op)) {
    slice.getOffsets(view.offsets);
  } else if (auto extract = dyn_cast<vector::ExtractOp>(op)) {
    llvm::append_range(view.offsets, extract.getStaticPosition());
    if (llvm::any_of(view.offsets, [](int64_t at) { return at < 0; }))
      return std::nullopt;
  } else if (isa<vector::ShapeCastOp>(op) && !matchDims(from, to, view.dims)) {
    return std::nullopt;
  }
  view.offsets.resize(from.size());
  return view;
}

std::optional<Insertion> Insertion::get(Value value) {
  Operation *op = value.getDefiningOp();
  if (!isa_and_nonnull<vector::InsertStridedSliceOp, vector::InsertOp>(op))
    return std::nullopt;
  Insertion insertion{op->getOperand(0), op->getOperand(1)};
  if (auto insert = dyn_cast<vector::InsertOp>(op))
    llvm::append_range(insertion.offsets, insert.getStaticPosition());
  else
    insertion.offsets = extractFromIntegerArrayAttr<int64_t>(
        cast<vector::InsertStridedSliceOp>(op).getOffsets());
  if (!isa<VectorType>(insertion.part.getType()) ||
      llvm::any_of(insertion.offsets, [](int64_t at) { return at < 0; }))
    return std::nullopt;
  insertion.offsets.resize(getSizes(value).size());
  return insertion;
}

std::optional<Slot> Slot::get(Value value) {
  if (auto result = dyn_cast<OpResult>(value))
    return isa<scf::ForOp, scf::IfOp>(result.getOwner())
               ? std::optional(
                     Slot{result.getOwner(), result.getResultNumber()})
               : std::nullopt;
  auto loop = dyn_cast<scf::ForOp>(value.getParentBlock()->getParentOp());
  if (!loop || value == loop.getInductionVar())
    return std::nullopt;
  return get(loop.getTiedLoopResult(cast<BlockArgument>(value)));
}

std::optional<Slot> Slot::fedBy(OpOperand &use) {
  Operation *user = use.getOwner();
  if (auto loop = dyn_cast<scf::ForOp>(user))
    if (Value result = loop.getTiedLoopResult(&use))
      return get(result);
  if (isa<scf::YieldOp>(user) &&
      isa<scf::ForOp, scf::IfOp>(user->getParentOp()))
    return Slot{user->getParentOp(), use.getOperandNumber()};
  return std::nullopt;
}

SmallVector<Value, 2> Slot::getValues() const {
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return {op->getResult(index), loop.getRegionIterArg(index)};
  return {op->getResult(index)};
}

std::array<OpOperand *, 2> Slot::getSources() const {
  auto getYielded = [&](Region &region) {
    return &region.front().back().getOpOperand(index);
  };
  auto loop = dyn_cast<scf::ForOp>(op);
  return {loop ? &loop.getInitArgsMutable()[index]
               : getYielded(op->getRegion(0)),
          getYielded(op->getRegions().back())};
}

Value nv::getEnclosingMask(Operation *op) {
  auto mask = dyn_cast<vector::MaskOp>(op->getParentOp());
  return mask ? mask.getMask() : Value();
}

std::optional<Transfer> Transfer::get(Operation *op) {
  auto describePlain = [&](auto access, Value vector) {
    Transfer transfer{op, vector, access.getBase(), access.getIndices()};
    int rank = transfer.indices.size();
    if (auto type = dyn_cast<VectorType>(vector.getType()))
      for (int dim = rank - type.getRank(); dim < rank; ++dim)
        transfer.dims.push_back(dim);
    transfer.isInBounds.assign(transfer.dims.size(), true);
    return transfer;
  };
  if (auto load = dyn_cast_or_null<vector::LoadOp>(op))
    return describePlain(load, load.getResult());
  if (auto store = dyn_cast_or_null<vector::StoreOp>(op))
    return describePlain(store, store.getValueToStore());

  auto access = dyn_cast_or_null<VectorTransferOpInterface>(op);
  if (!access)
    return std::nullopt;
  Transfer transfer{op, access.getVector(), access.getBase(),
                    access.getIndices()};
  for (AffineExpr along : access.getPermutationMap().getResults()) {
    auto dim = dyn_cast<AffineDimExpr>(along);
    transfer.dims.push_back(dim ? int(dim.getPosition()) : kNoDim);
  }
  transfer.isInBounds = access.getInBoundsValues();
  transfer.mask =
      access.getMask() ? Value(access.getMask()) : getEnclosingMask(op);
  if (auto read = dyn_cast<vector::TransferReadOp>(op))
    transfer.padding = read.getPadding();
  return transfer;
}

int Transfer::getMaskedDim(int maskDim) const {
  // A mask has the dimensions that the op moves along, in the order of memory.
  for (int dim : llvm::seq<int>(indices.size()))
    if (llvm::is_contained(dims, dim) && maskDim-- == 0)
      return findDim(dims, dim);
  return kNoDim;
}

Product::Product(vector::ContractionOp op) : op(op) {
  sizes.resize(op.getIteratorTypes().size());
  for (auto [operand, map] : llvm::enumerate(op.getIndexingMapsArray()))
    for (unsigned dim = 0; dim < map.getNumResults(); ++dim) {
      iterators[operand].push_back(map.getDimPosition(dim));
      sizes[map.getDimPosition(dim)] = getSizes(op->getOperand(operand))[dim];
    }
  for (int iterator : llvm::seq<int>(sizes.size()))
    if (!llvm::is_contained(iterators[2], iterator))
      reductions.push_back(iterator);
  for (int iterator : reductions)
    if (k == kNoDim || sizes[iterator] >= sizes[k])
      k = iterator;
}

DimPair Product::getMatrixDims() const {
  DimPair dims{kNoDim, kNoDim};
  for (int axis : {0, 1})
    for (auto [dim, iterator] : llvm::enumerate(iterators[2]))
      if (!llvm::is_contained(iterators[!axis], iterator) &&
          (dims[axis] == kNoDim ||
           sizes[iterator] >= sizes[iterators[2][dims[axis]]]))
        dims[axis] = dim;
  return dims;
}

bool nv::isElementwise(Operation *op) {
  return op && op->getNumResults() == 1 &&
         isa<VectorType>(op->getResultTypes()[0]) &&
         op->hasTrait<OpTrait::Elementwise>() &&
         (isa<vector::FMAOp>(op) ||
          llvm::is_contained({"arith", "math"},
                             op->getName().getDialectNamespace()));
}

std::optional<SmallVector<OpFoldResult>> nv::getBox(Value mask) {
  MLIRContext *context = mask.getContext();
  ArrayRef<int64_t> sizes = getSizes(mask);
  if (sizes.empty())
    return std::nullopt;
  if (auto box = mask.getDefiningOp<vector::CreateMaskOp>())
    return getAsOpFoldResult(box.getOperands());
  if (auto box = mask.getDefiningOp<vector::ConstantMaskOp>())
    return getAsIndexOpFoldResult(context, box.getMaskDimSizes());
  if (matchPattern(mask, m_One()))
    return getAsIndexOpFoldResult(context, sizes);
  if (matchPattern(mask, m_Zero()))
    return getAsIndexOpFoldResult(context, SmallVector<int64_t>(sizes.size()));
  auto transpose = mask.getDefiningOp<vector::TransposeOp>();
  auto box = transpose ? getBox(transpose.getVector()) : std::nullopt;
  if (!box)
    return std::nullopt;
  return llvm::map_to_vector<6>(transpose.getPermutation(),
                                [&](int64_t dim) { return (*box)[dim]; });
}

OpFoldResult nv::getSplat(Value vector) {
  if (SplatElementsAttr splat; matchPattern(vector, m_Constant(&splat)))
    return splat.getSplatValue<Attribute>();
  if (vector.getDefiningOp<ub::PoisonOp>())
    return Builder(vector.getContext())
        .getZeroAttr(cast<VectorType>(vector.getType()).getElementType());
  auto broadcast = vector.getDefiningOp<vector::BroadcastOp>();
  if (broadcast && !isa<VectorType>(broadcast.getSourceType()))
    return broadcast.getSource();
  return {};
}
