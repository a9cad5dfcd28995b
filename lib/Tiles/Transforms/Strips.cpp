#include "mlir-nvgpu/Tiles/Strips.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::nv;

Strip Strip::within(Type tile) const {
  Strip part = *this;
  for (int axis : shape.getAxes())
    if (getTileShape(tile)[axis] == 1) {
      part.shape[axis] = 1;
      part.corner[axis] = Builder(tile.getContext()).getIndexAttr(0);
    }
  return part;
}

Type Strip::of(Type tile) const {
  if (auto shared = dyn_cast<SharedTileType>(tile))
    return shared.withShape(shape);
  return RankedTensorType::get(shape, getTileElementType(tile),
                               getLayoutAttr(tile));
}

bool nv::worksOnStrips(Operation *op) {
  if (auto transpose = dyn_cast<TileTransposeOp>(op))
    return transpose.getSourceAxes() == Coords{1, 0} &&
           transpose.getType().getRank() == 2;
  return op->getNumResults() == 1 &&
         (op->hasTrait<OpTrait::Elementwise>() ||
          isa<TileLoadOp, TileReadOp, TileStageOp, TileBroadcastOp,
              TileConvertLayoutOp, TileIotaOp, arith::ConstantOp,
              tensor::SplatOp>(op));
}

SmallVector<Value> StripBuilder::moveCorner(Location loc, Window window,
                                            const Strip &strip) {
  for (auto [dim, start] : llvm::zip(window.dims, strip.corner))
    if (!isZeroInteger(start))
      window.indices[dim] = arith::AddIOp::create(
          builder, loc, window.indices[dim],
          getValueOrCreateConstantIndexOp(builder, loc, start));
  return window.indices;
}

Value StripBuilder::repeat(Operation *op, const Strip &strip) {
  Location loc = op->getLoc();
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    if (!isa<TensorType, SharedTileType>(operand.getType()))
      return operand;
    return get(operand, isa<TileTransposeOp>(op) ? strip.transposed() : strip);
  });
  if (auto load = dyn_cast<TileLoadOp>(op))
    llvm::copy(moveCorner(loc, load.getWindow(), strip), operands.begin() + 1);
  Operation *copy = builder.clone(*op);
  copy->setOperands(operands);
  auto type = cast<RankedTensorType>(strip.of(op->getResultTypes()[0]));
  Value result = copy->getResult(0);
  result.setType(type);
  if (auto constant = dyn_cast<arith::ConstantOp>(copy))
    constant.setValueAttr(
        cast<SplatElementsAttr>(constant.getValue()).resizeSplat(type));
  for (OpFoldResult start : strip.corner) {
    if (!isa<TileIotaOp>(op) || isZeroInteger(start))
      continue;
    Value first = getValueOrCreateCastToIndexLike(
        builder, loc, type.getElementType(),
        getValueOrCreateConstantIndexOp(builder, loc, start));
    result = arith::AddIOp::create(
        builder, loc, result,
        tensor::SplatOp::create(builder, loc, first, type));
  }
  return result;
}

Value StripBuilder::get(Value tile, Strip strip) {
  strip = strip.within(tile.getType());
  std::vector<const void *> key{tile.getAsOpaquePointer(),
                                strip.of(tile.getType()).getAsOpaquePointer()};
  for (OpFoldResult start : strip.corner)
    key.push_back(start.getOpaqueValue());
  if (Value known = made[key])
    return known;
  Value result = slice(tile, strip);
  if (!result)
    result = repeat(tile.getDefiningOp(), strip);
  return made[key] = result;
}

void StripBuilder::store(ArrayRef<TileStoreOp> stores, ArrayRef<Strip> strips) {
  SmallVector<Value> tiles;
  for (auto [store, strip] : llvm::zip_equal(stores, strips))
    tiles.push_back(get(TileStoreOp(store).getTile(), strip));
  for (auto [whole, strip, tile] : llvm::zip(stores, strips, tiles)) {
    TileStoreOp store = whole;
    SmallVector<Value> indices =
        moveCorner(store.getLoc(), store.getWindow(), strip);
    auto copy = cast<TileStoreOp>(builder.clone(*store));
    copy.getTileMutable().set(tile);
    copy.getIndicesMutable().assign(indices);
  }
}
