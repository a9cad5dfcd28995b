// A shared tile is made of panels of eight rows, so a vector would take eight
// times its bytes. In a ring that threads fill, it lies in rows of 128 bytes.

#include "Stages.h"

using namespace mlir;
using namespace mlir::nv;

static bool isOnlyPutAndRead(RingCreateOp ring, unsigned number) {
  return llvm::all_of(ring->getUsers(), [&](Operation *user) {
    if (auto put = dyn_cast<RingPutOp>(user))
      return !getLayoutAttr(put.getTiles()[number].getType());
    return !isa<RingFillOp>(user) &&
           (!isa<RingWaitOp>(user) ||
            llvm::all_of(user->getResult(number).getUsers(),
                         llvm::IsaPred<TileReadOp>));
  });
}

static void fold(RingCreateOp ring, unsigned number, SharedTileType folded) {
  auto matrix =
      RankedTensorType::get(folded.getShape(), folded.getElementType());
  auto reshape = [](OpBuilder builder, Value tile, Type type) {
    return TileReshapeOp::create(builder, tile.getLoc(), type, tile,
                                 DenseI64ArrayAttr());
  };
  for (Operation *user : ring->getUsers()) {
    if (auto put = dyn_cast<RingPutOp>(user))
      put.getTilesMutable()[number].set(
          reshape(OpBuilder(put), put.getTiles()[number], matrix));
    if (!isa<RingWaitOp>(user))
      continue;
    user->getResult(number).setType(folded);
    for (Operation *read : user->getResult(number).getUsers()) {
      Value tile = read->getResult(0);
      auto vector =
          reshape(OpBuilder(read->getNextNode()), tile, tile.getType());
      tile.replaceAllUsesExcept(vector, vector);
      tile.setType(matrix);
    }
  }
}

void nv::foldVectors(RingCreateOp ring) {
  RingType type = ring.getType();
  SmallVector<SharedTileType> tiles(type.getTiles());
  for (auto [number, tile] : llvm::enumerate(tiles)) {
    int64_t width = kWidestSwizzle / tile.getElementBytes();
    if (tile.isArranged() || tile.getRows() > 1 || tile.getColumns() <= width ||
        tile.getColumns() % width || !isOnlyPutAndRead(ring, number))
      continue;
    tile = tile.withShape({tile.getColumns() / width, width});
    fold(ring, number, tile);
  }
  ring.getRing().setType(RingType::get(type.getContext(), type.getStages(),
                                       type.getEngine(), tiles));
}
