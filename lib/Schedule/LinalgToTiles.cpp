// Each linalg op of a kernel becomes loads, tile ops and stores.
//
// A subview of `min(tile, size - offset)` elements becomes a window into the
// host's memref, cut off at `size`, as that is what a ring can read.

#include "Structured.h"
#include "mlir-nvgpu/Analysis/MemoryAccess.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::nv;

constexpr int64_t kMaxExtent = 1024;

static std::optional<int64_t> getBound(OpFoldResult size) {
  if (!size || isa<Attribute>(size))
    return size ? getConstantIntValue(size) : std::nullopt;
  std::optional<int64_t> bound = getConstantIntValue(size);
  if (auto least = cast<Value>(size).getDefiningOp<affine::AffineMinOp>())
    for (AffineExpr choice : least.getMap().getResults())
      if (auto constant = dyn_cast<AffineConstantExpr>(choice))
        bound = std::min(bound.value_or(INT64_MAX), constant.getValue());
  return bound;
}

namespace {
/// The two loops of an op that its tiles run along, or -1.
using Axes = std::array<int, 2>;

class Converter : ImplicitLocOpBuilder {
public:
  explicit Converter(gpu::LaunchOp launch)
      : ImplicitLocOpBuilder(launch.getLoc(), launch), launch(launch) {}

  /// Finds the extents of the op's tiles, and which of them are above 1.
  Verdict measure(linalg::LinalgOp op, SmallVector<unsigned> &longLoops);
  void convert(const Contraction &contraction, Type sumType);
  void convert(linalg::LinalgOp op, Axes axes);

private:
  OpFoldResult getLimit(const Slice &slice, unsigned dim, int64_t extent);
  Value getLimited(Value base, ArrayRef<OpFoldResult> limits);
  Window getWindow(OpOperand &operand, Axes axes);
  Shape getShape(linalg::LinalgOp op, Axes axes) {
    auto get = [&](int loop) { return loop < 0 ? 1 : extents[op][loop]; };
    return {get(axes[0]), get(axes[1])};
  }
  Value load(OpOperand &operand, Axes axes);
  void store(Value tile, OpOperand &operand, Axes axes);
  Value broadcast(Value tile, Shape shape);

  gpu::LaunchOp launch;
  DenseMap<Operation *, SmallVector<int64_t>> extents;
  SmallVector<std::tuple<Value, SmallVector<OpFoldResult>, Value>> limited;
};
} // namespace

Verdict Converter::measure(linalg::LinalgOp op,
                           SmallVector<unsigned> &longLoops) {
  setInsertionPoint(op);
  for (unsigned loop = 0; loop < op.getNumLoops(); ++loop) {
    int64_t extent = INT64_MAX;
    bool isWhole = true;
    for (OpOperand &operand : op->getOpOperands())
      if (auto dim = op.getMatchingIndexingMap(&operand).getResultPosition(
              getAffineDimExpr(loop))) {
        Slice slice(*this, operand.get(), launch);
        extent = std::min(extent, getBound(slice.sizes[*dim]).value_or(extent));
        isWhole &= slice.sizes[*dim] &&
                   getConstantIntValue(slice.sizes[*dim]) ==
                       cast<MemRefType>(slice.base.getType()).getDimSize(*dim);
      }
    if (extent > kMaxExtent)
      return refuse(op,
                    "loop " + Twine(loop) + " may run more than " +
                        Twine(kMaxExtent) +
                        " times; cut it with tile_result or tile_reduction");
    // Nothing lies past a whole dimension, so it can grow to suit the hardware.
    if (isWhole && extent != 1 && (!extent || extent % 16))
      extent = llvm::alignTo(extent + 1, kWgmmaM);
    extents[op].push_back(extent);
    if (extent != 1)
      longLoops.push_back(loop);
  }
  return std::nullopt;
}

/// Where the slice's tiles end in its base: -1 for the base's own end, or null
/// if the host does not know.
OpFoldResult Converter::getLimit(const Slice &slice, unsigned dim,
                                 int64_t extent) {
  OpFoldResult size = slice.sizes[dim], limit = size,
               natural = getIndexAttr(-1);
  int64_t whole = cast<MemRefType>(slice.base.getType()).getDimSize(dim);
  if (!size || llvm::is_contained({extent, whole}, getConstantIntValue(size)))
    return natural;
  auto isOnHost = [&](OpFoldResult value) {
    return getConstantIntValue(value) || isOutside(cast<Value>(value), launch);
  };
  if (!isZeroInteger(slice.offsets[dim]) || !isOnHost(size)) {
    auto least = isOnHost(size)
                     ? nullptr
                     : cast<Value>(size).getDefiningOp<affine::AffineMinOp>();
    if (!least || least.getMap().getNumResults() != 2 ||
        getBound(size) != extent)
      return {};
    AffineMap map = least.getMap();
    AffineExpr left = map.getResult(isa<AffineConstantExpr>(map.getResult(0)));
    SmallVector<OpFoldResult> operands = getAsOpFoldResult(least.getOperands());
    operands.push_back(slice.offsets[dim]);
    // A value cancels out only if it is a dimension on both sides.
    auto dims = llvm::map_to_vector(
        llvm::seq<unsigned>(map.getNumDims(), operands.size()),
        [&](unsigned dim) { return getAffineDimExpr(dim); });
    limit = affine::makeComposedFoldedAffineApply(
        *this, getLoc(),
        AffineMap::get(operands.size(), 0,
                       left.replaceSymbols(dims) + dims.back()),
        operands);
  }
  if (std::optional<int64_t> constant = getConstantIntValue(limit))
    return *constant == whole ? natural : getIndexAttr(*constant);
  auto own = cast<Value>(limit).getDefiningOp<memref::DimOp>();
  if (own && own.getSource() == slice.base && own.getConstantIndex() == dim)
    return natural;
  return isOnHost(limit) ? limit : OpFoldResult();
}

Value Converter::getLimited(Value base, ArrayRef<OpFoldResult> limits) {
  auto isNatural = [](OpFoldResult limit) {
    return isConstantIntValue(limit, -1);
  };
  if (llvm::all_of(limits, isNatural))
    return base;
  for (auto &[known, knownLimits, view] : limited)
    if (known == base && knownLimits == limits)
      return view;
  OpBuilder host(launch);
  SmallVector<OpFoldResult> sizes(limits);
  for (auto [dim, size] : llvm::enumerate(sizes))
    if (isNatural(size))
      size = memref::getMixedSize(host, getLoc(), base, dim);
  Value view = memref::SubViewOp::create(
      host, getLoc(), base,
      SmallVector<OpFoldResult>(sizes.size(), getIndexAttr(0)), sizes,
      SmallVector<OpFoldResult>(sizes.size(), getIndexAttr(1)));
  limited.emplace_back(base, SmallVector<OpFoldResult>(limits), view);
  return view;
}

Window Converter::getWindow(OpOperand &operand, Axes axes) {
  auto op = cast<linalg::LinalgOp>(operand.getOwner());
  Slice slice(*this, operand.get(), launch);
  SmallVector<int64_t> dims{-1, -1};
  SmallVector<OpFoldResult> limits;
  for (auto [dim, index] :
       llvm::enumerate(op.getMatchingIndexingMap(&operand).getResults())) {
    auto loop = dyn_cast<AffineDimExpr>(index);
    limits.push_back(loop
                         ? getLimit(slice, dim, extents[op][loop.getPosition()])
                         : getIndexAttr(-1));
    for (int axis : {0, 1})
      if (loop && int(loop.getPosition()) == axes[axis])
        dims[axis] = dim;
  }
  Value memref = operand.get();
  if (isOutside(slice.base, launch) &&
      !llvm::is_contained(limits, OpFoldResult()))
    memref = getLimited(slice.base, limits);
  else
    llvm::fill(slice.offsets, getIndexAttr(0));
  return {cast<TypedValue<MemRefType>>(memref),
          getValueOrCreateConstantIndexOp(*this, getLoc(), slice.offsets),
          ArrayRef<int64_t>(dims)};
}

Value Converter::broadcast(Value tile, Shape shape) {
  Type type = RankedTensorType::get({shape.row(), shape.column()},
                                    getElementTypeOrSelf(tile));
  if (!isa<TensorType>(tile.getType()))
    return createOrFold<tensor::SplatOp>(tile, type);
  return tile.getType() == type ? tile : create<TileBroadcastOp>(type, tile);
}

Value Converter::load(OpOperand &operand, Axes axes) {
  Shape whole = getShape(cast<linalg::LinalgOp>(operand.getOwner()), axes);
  if (!isa<MemRefType>(operand.get().getType()))
    return broadcast(operand.get(), whole);
  Window window = getWindow(operand, axes);
  auto type = RankedTensorType::get({window.dims[0] < 0 ? 1 : whole.row(),
                                     window.dims[1] < 0 ? 1 : whole.column()},
                                    window.memref.getType().getElementType());
  return broadcast(create<TileLoadOp>(type, window.memref, window.indices,
                                      getDenseI64ArrayAttr(window.dims)),
                   whole);
}

void Converter::store(Value tile, OpOperand &operand, Axes axes) {
  Window window = getWindow(operand, axes);
  create<TileStoreOp>(tile, window.memref, window.indices,
                      getDenseI64ArrayAttr(window.dims));
}

void Converter::convert(const Contraction &contraction, Type sumType) {
  linalg::LinalgOp op = contraction.op;
  setInsertionPoint(op);
  setLoc(op.getLoc());
  auto getAxes = [&](MmaOperand operand) {
    auto [rows, columns] = contraction.getLoops(operand);
    return Axes{int(rows), int(columns)};
  };
  auto get = [&](MmaOperand operand) {
    return load(op->getOpOperand(int(operand)), getAxes(operand));
  };
  Value sums = resizeElements(*this, get(MmaOperand::C), sumType);
  Value a = get(MmaOperand::A), b = get(MmaOperand::B);
  TileDotOp dot = contraction.createDot(*this, a, b, sums);
  store(resizeElements(*this, dot, contraction.getResultType()),
        op->getOpOperand(2), getAxes(MmaOperand::C));
}

void Converter::convert(linalg::LinalgOp op, Axes axes) {
  op.walk([&](affine::AffineApplyOp apply) {
    setInsertionPoint(apply);
    apply->replaceAllUsesWith(*affine::expandAffineMap(
        *this, apply.getLoc(), apply.getMap(), apply.getOperands()));
  });
  setInsertionPoint(op);
  setLoc(op.getLoc());
  Shape shape = getShape(op, axes);
  IRMapping tiles;
  auto get = [&](Value scalar) {
    if (!tiles.contains(scalar))
      tiles.map(scalar, broadcast(scalar, shape));
    return tiles.lookup(scalar);
  };
  for (OpOperand *operand : op.getOpOperandsMatchingBBargs())
    if (op.payloadUsesValueFromOperand(operand))
      tiles.map(op.getMatchingBlockArgument(operand), load(*operand, axes));
  for (Operation &inner : op.getBlock()->without_terminator()) {
    if (auto index = dyn_cast<linalg::IndexOp>(inner)) {
      auto along = [&](int axis) {
        return axes[axis] == int(index.getDim()) ? shape[axis] : 1;
      };
      Value line = create<TileIotaOp>(
          RankedTensorType::get({along(0), along(1)}, getIndexType()));
      tiles.map(index.getResult(), broadcast(line, shape));
    } else if (isa<arith::ConstantOp>(inner)) {
      tiles.map(inner.getResult(0),
                broadcast(clone(inner)->getResult(0), shape));
    } else if (!inner.use_empty()) {
      tiles.map(inner.getResults(),
                cloneOnTiles(*this, &inner,
                             llvm::map_to_vector(inner.getOperands(), get))
                    ->getResults());
    }
  }
  for (auto [operand, result] :
       llvm::zip(op.getDpsInitsMutable(), op.getBlock()->back().getOperands()))
    store(get(result), operand, axes);
}

/// The long loops, filled up from the last, in the order of the first result.
static Axes chooseAxes(linalg::LinalgOp op, ArrayRef<unsigned> longLoops) {
  AffineMap map = op.getMatchingIndexingMap(op.getDpsInitOperand(0));
  Axes axes{-1, -1};
  int spare = 2 - longLoops.size(), next = 1;
  for (unsigned dim = map.getNumResults(); dim--;)
    if (llvm::is_contained(longLoops, map.getDimPosition(dim)) || spare-- > 0)
      axes[next--] = map.getDimPosition(dim);
  return axes;
}

/// For a kernel that no step has made.
static void requireNoOverlap(OpBuilder &builder, gpu::LaunchOp launch,
                             ArrayRef<linalg::LinalgOp> ops) {
  SetVector<Value> written, all;
  for (linalg::LinalgOp op : ops)
    for (OpOperand &operand : op->getOpOperands()) {
      if (!isa<MemRefType>(operand.get().getType()))
        continue;
      Value root = getRoot(operand.get());
      if (!isOutside(root, launch) || !isa<MemRefType>(root.getType()))
        continue;
      all.insert(root);
      if (op.isDpsInit(&operand))
        written.insert(root);
    }
  builder.setInsertionPoint(launch);
  for (Value buffer : written) {
    all.remove(buffer);
    for (Value other : all)
      requireDisjoint(builder, launch.getLoc(), buffer, other,
                      /*mayBeSame=*/false);
  }
}

Verdict nv::keepInRegisters(RewriterBase &rewriter, Operation *&target,
                            bool narrowSums) {
  if (isa<TileDotOp>(target))
    return std::nullopt;
  Contraction contraction;
  if (Verdict verdict = contraction.match(target))
    return verdict;
  auto launch = target->getParentOfType<gpu::LaunchOp>();
  if (!launch)
    return refuse(target, "it is not in a kernel; take map_to_blocks first");

  SmallVector<linalg::LinalgOp> ops;
  Operation *stranger = nullptr;
  launch.getBody().walk([&](Operation *op) {
    if (op == target || isElementwiseOnTiles(op))
      ops.push_back(cast<linalg::LinalgOp>(op));
    else if (!isa<scf::ForOp, scf::IfOp>(op) && !isMemoryEffectFree(op))
      stranger = op;
  });
  if (stranger)
    return refuse(target, "its kernel also holds '" +
                              stranger->getName().getStringRef() +
                              "', which is not an elementwise linalg op");
  Converter converter(launch);
  SmallVector<Axes> axes;
  for (linalg::LinalgOp op : ops) {
    SmallVector<unsigned> longLoops;
    if (Verdict verdict = converter.measure(op, longLoops))
      return verdict;
    if (op == target)
      llvm::erase_if(longLoops, [&](unsigned loop) {
        return loop == contraction.m || loop == contraction.n ||
               loop == contraction.k;
      });
    if (longLoops.size() > (op == target ? 0 : 2))
      return refuse(op,
                    "loop " + Twine(longLoops[0]) +
                        " is not cut into ones, but a tile is a matrix; take "
                        "tile_result and tile_reduction first");
    axes.push_back(op == target ? Axes() : chooseAxes(op, longLoops));
  }
  if (!launch->hasAttr(kCheckedAttr))
    requireNoOverlap(rewriter, launch, ops);

  converter.convert(contraction, narrowSums ? contraction.getResultType()
                                            : contraction.getWideSumType());
  for (auto [op, own] : llvm::zip(ops, axes)) {
    if (op != target)
      converter.convert(op, own);
  }
  for (linalg::LinalgOp op : ops)
    rewriter.eraseOp(op);
  keepTilesInRegisters(rewriter, launch);
  // It is gone if nothing reads its result.
  target = nullptr;
  launch.walk([&](TileDotOp kept) { target = kept; });
  return std::nullopt;
}
