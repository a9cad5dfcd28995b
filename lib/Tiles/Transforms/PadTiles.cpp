// A layout spreads only the even part of a tile's extents over the threads, so
// a row of 1,000 would keep 8 threads busy, and one of 1,023 a single one. Such
// an extent is rounded up in every tile of the kernel that has it. What lies in
// the padding means nothing, and reaches no memory, reduction or product.

#include "Stages.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/RegionUtils.h"
#include <set>

using namespace mlir;
using namespace mlir::nv;

/// A thread's share of a tile that is not worth the masks.
constexpr int64_t kSmallShare = 8;

using Extents = std::set<int64_t, std::greater<>>;

static Position pad(Position shape, const Extents &extents) {
  for (int axis : {0, 1})
    if (extents.count(shape[axis]))
      shape[axis] = llvm::alignTo(
          shape[axis],
          std::min<int64_t>(llvm::PowerOf2Ceil(shape[axis]), kMaxBlockThreads));
  return shape;
}

static SmallVector<Value> getTiles(Operation *op) {
  SmallVector<Value> values(op->getOperands());
  llvm::append_range(values, op->getResults());
  return llvm::filter_to_vector(values, isTile);
}

/// What leaves the result of a reduction as it is; null if that is not known.
static TypedAttr getNeutral(TileReduceOp op) {
  Block &body = op.getCombiner().front();
  Operation *only = body.back().getOperand(0).getDefiningOp();
  if (!only || only->getNumOperands() != 2 ||
      !llvm::equal(only->getOperands(), body.getArguments()))
    return {};
  if (isa<arith::AddFOp>(only))
    return FloatAttr::get(op.getType().getElementType(), -0.0);
  // A float of 8 bits may have no infinity, and an index has no width.
  Type element = op.getType().getElementType();
  if (element.isIndex() ||
      (element.isFloat() && element.getIntOrFloatBitWidth() < 16))
    return {};
  return arith::getNeutralElement(only).value_or(TypedAttr());
}

static bool canPad(Operation *op) {
  if (Team::of(op).isEachWarp || llvm::any_of(getTiles(op), [](Value tile) {
        return getLayout(tile.getType());
      }))
    return false;
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return isa<SplatElementsAttr>(constant.getValue());
  if (auto store = dyn_cast<TileStoreOp>(op))
    return !store.getTma();
  if (auto reduce = dyn_cast<TileReduceOp>(op))
    return bool(getNeutral(reduce));
  if (auto dot = dyn_cast<TileDotOp>(op))
    return dot.getUnit() == DotUnit::FMA && isTile(dot.getA()) &&
           isTile(dot.getB());
  return op->hasTrait<OpTrait::Elementwise>() ||
         isa<scf::SCFDialect>(op->getDialect()) ||
         isa<tensor::SplatOp, TileLoadOp, TileIotaOp, TileBroadcastOp,
             TileTransposeOp, TileMapOp>(op);
}

/// The most that a thread holds of any tile with this extent.
static int64_t getShare(ArrayRef<Operation *> ops, int64_t extent,
                        const Extents &padded) {
  int64_t share = 0;
  for (Operation *op : ops)
    for (Value tile : llvm::make_filter_range(op->getResults(), isTile)) {
      Position shape = getTileShape(tile.getType());
      if (shape.row != extent && shape.column != extent)
        continue;
      int64_t area = pad(shape, padded).getArea();
      share = std::max(share,
                       area / getEvenPart(area | 1 << Team::of(op).getBits()));
    }
  return share;
}

static Extents chooseExtents(ArrayRef<Operation *> ops) {
  Extents uneven, fixed, chosen;
  for (Operation *op : ops)
    for (Value tile : getTiles(op))
      for (int axis : {0, 1})
        if (int64_t extent = getTileShape(tile.getType())[axis];
            !llvm::isPowerOf2_64(extent))
          (canPad(op) ? uneven : fixed).insert(extent);
  for (int64_t extent : uneven) {
    if (fixed.count(extent))
      continue;
    int64_t before = getShare(ops, extent, chosen);
    chosen.insert(extent);
    if (before <= kSmallShare || 4 * getShare(ops, extent, chosen) > 3 * before)
      chosen.erase(extent);
  }
  return chosen;
}

namespace {
/// Keeps the padding of one op's tiles out of what the op does.
class Masker : ImplicitLocOpBuilder {
public:
  Masker(Operation *op, Position shape, const Extents &extents)
      : ImplicitLocOpBuilder(op->getLoc(), op), shape(shape),
        padded(pad(shape, extents)) {}

  /// The window's memref, cut off where the tile ended.
  Value cut(const Window &window);
  /// Puts `filler` in the padding of an operand.
  void fill(OpOperand &tile, TypedAttr filler);
  void mask(TileMapOp op);

private:
  Type getTile(Position size, Type element) {
    return RankedTensorType::get({size.row, size.column}, element);
  }
  Value splat(Position size, TypedAttr value) {
    return create<arith::ConstantOp>(DenseElementsAttr::get(
        cast<ShapedType>(getTile(size, value.getType())), value));
  }
  Value isInside();

  Position shape, padded;
};
} // namespace

Value Masker::cut(const Window &window) {
  SmallVector<OpFoldResult> sizes =
      memref::getMixedSizes(*this, getLoc(), window.memref);
  auto get = [&](OpFoldResult value) {
    return getValueOrCreateConstantIndexOp(*this, getLoc(), value);
  };
  for (int axis : {0, 1}) {
    if (shape[axis] == padded[axis])
      continue;
    int64_t dim = window.dims[axis];
    Value end = createOrFold<arith::AddIOp>(window.indices[dim],
                                            get(getIndexAttr(shape[axis])));
    end = createOrFold<arith::MaxSIOp>(end, get(getIndexAttr(0)));
    sizes[dim] =
        getAsOpFoldResult(createOrFold<arith::MinSIOp>(get(sizes[dim]), end));
  }
  return create<memref::SubViewOp>(
      window.memref, SmallVector<OpFoldResult>(sizes.size(), getIndexAttr(0)),
      sizes, SmallVector<OpFoldResult>(sizes.size(), getIndexAttr(1)));
}

Value Masker::isInside() {
  Value inside;
  for (int axis : {0, 1}) {
    if (shape[axis] == padded[axis])
      continue;
    Position line{1, 1};
    line[axis] = padded[axis];
    Value numbers = create<TileIotaOp>(getTile(line, getI32Type()));
    Value test =
        create<arith::CmpIOp>(arith::CmpIPredicate::ult, numbers,
                              splat(line, getI32IntegerAttr(shape[axis])));
    if (line != padded)
      test = create<TileBroadcastOp>(getTile(padded, getI1Type()), test);
    inside = inside ? create<arith::AndIOp>(inside, test) : test;
  }
  return inside;
}

void Masker::fill(OpOperand &tile, TypedAttr filler) {
  if (Value inside = isInside())
    tile.set(
        create<arith::SelectOp>(inside, tile.get(), splat(padded, filler)));
}

void Masker::mask(TileMapOp op) {
  op.getSourcesMutable().append(isInside());
  Block &body = op.getRegion().front();
  Operation *yield = body.getTerminator();
  Type element = op.getType().getElementType();
  setInsertionPointToStart(&body);
  auto choice =
      create<scf::IfOp>(element, body.addArgument(getI1Type(), getLoc()),
                        /*withElseRegion=*/true);
  Block *then = choice.thenBlock();
  then->getOperations().splice(then->end(), body.getOperations(),
                               std::next(choice->getIterator()),
                               yield->getIterator());
  setInsertionPointToEnd(then);
  create<scf::YieldOp>(yield->getOperands());
  setInsertionPointToEnd(choice.elseBlock());
  create<scf::YieldOp>(
      create<arith::ConstantOp>(getZeroAttr(element)).getResult());
  yield->setOperands(choice.getResults());
}

static void retype(Operation *op, const Extents &extents) {
  SmallVector<Value> values(op->getResults());
  for (Region &region : op->getRegions())
    llvm::append_range(values, region.getArguments());
  for (Value tile : llvm::make_filter_range(values, isTile)) {
    auto [rows, columns] = pad(getTileShape(tile.getType()), extents);
    tile.setType(cast<RankedTensorType>(tile.getType()).clone({rows, columns}));
  }
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    constant.setValueAttr(
        cast<SplatElementsAttr>(constant.getValue())
            .resizeSplat(cast<ShapedType>(constant.getType())));
}

/// `shapes` are those that the op's tiles had.
static void grow(Operation *op, ArrayRef<Position> shapes,
                 const Extents &extents) {
  retype(op, extents);
  Masker masker(op, shapes.front(), extents);
  if (auto load = dyn_cast<TileLoadOp>(op))
    load.getMemrefMutable().set(masker.cut(load.getWindow()));
  else if (auto store = dyn_cast<TileStoreOp>(op))
    store.getMemrefMutable().set(masker.cut(store.getWindow()));
  else if (auto reduce = dyn_cast<TileReduceOp>(op))
    masker.fill(reduce.getSourceMutable(), getNeutral(reduce));
  else if (auto map = dyn_cast<TileMapOp>(op))
    masker.mask(map);
  else if (isa<TileDotOp>(op))
    for (int operand : {0, 1})
      Masker(op, shapes[operand], extents)
          .fill(op->getOpOperand(operand),
                Builder(op).getZeroAttr(
                    getTileElementType(op->getOperand(operand).getType())));
}

/// Folding leaves constants and splats outside, where other kernels share them.
static bool bringInside(Value tile, Operation *kernel) {
  if (kernel->isAncestor(tile.getParentBlock()->getParentOp()))
    return true;
  Operation *source = tile.getDefiningOp();
  if (!isa_and_nonnull<arith::ConstantOp, tensor::SplatOp>(source))
    return false;
  Operation *copy = OpBuilder(kernel->getRegion(0)).clone(*source);
  replaceAllUsesInRegionWith(tile, copy->getResult(0), kernel->getRegion(0));
  return true;
}

void nv::padTiles(Operation *kernel) {
  if (chooseExtents(findTileOps(kernel)).empty())
    return;
  for (Operation *op : findTileOps(kernel))
    for (OpOperand &operand : op->getOpOperands())
      if (isTile(operand.get()) && !bringInside(operand.get(), kernel))
        return;
  SmallVector<Operation *> ops = findTileOps(kernel);
  Extents extents = chooseExtents(ops);
  auto shapes = llvm::map_to_vector(ops, [](Operation *op) {
    return llvm::map_to_vector(
        getTiles(op), [](Value tile) { return getTileShape(tile.getType()); });
  });
  for (auto [op, own] : llvm::zip(ops, shapes))
    if (llvm::any_of(
            own, [&](Position shape) { return shape != pad(shape, extents); }))
      grow(op, own, extents);
}
