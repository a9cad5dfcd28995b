// Lets a TMA store pass through the slot that its residual came in, so that it
// needs no shared memory of its own. The slot's tile must be
//  1. of a TMA ring: only its release waits until the store has read the slot;
//  2. read by this team alone, and not multicast, as the store overwrites it;
//  3. read once, and in the layout of the store, so that a warp overwrites only
//     what it has read itself;
//  4. arranged along the destination's rows, as TMA does not transpose;
//  5. still held at the store, and released later in the same block.

#include "Stages.h"

using namespace mlir;
using namespace mlir::nv;

/// Rules 1 and 2.
static bool isPrivate(TypedValue<RingType> ring) {
  SetVector<Operation *> readers;
  bool skips = false;
  for (Operation *user : ring.getUsers()) {
    if (auto fill = dyn_cast<RingFillOp>(user);
        fill && !fill.getMulticast().empty())
      return false;
    skips |= isa<RingSkipOp>(user);
    if (isa<RingWaitOp>(user))
      readers.insert(Team::of(user).op);
  }
  return ring.getType().getEngine() == CopyEngine::TMA &&
         (skips || readers.size() == 1);
}

/// Whether `store` can pass through the tile that `read` reads.
static bool isSpare(TileReadOp read, TileStoreOp store) {
  TypedValue<SharedTileType> slot = read.getShared();
  auto wait = slot.getDefiningOp<RingWaitOp>();
  if (!wait || !slot.hasOneUse() || wait->getBlock() != store->getBlock() ||
      read.getType() != store.getTile().getType() ||
      slot.getType().getColumnMajor() == store.getWindow().getMinorAxis() ||
      !isPrivate(wait.getRing()))
    return false;
  Operation *op = wait;
  while (op && !releases(op, wait.getRing()))
    op = op->getNextNode();
  return op && store->isBeforeInBlock(op);
}

void nv::stageStoresInSlots(Operation *kernel) {
  // The lowering trusts these, so only those stay that are proved here.
  kernel->walk([](TileStageOp stage) {
    stage.replaceAllUsesWith(stage.getSource());
    stage.erase();
  });
  kernel->walk([](TileStoreOp store) {
    if (!store.getTma())
      return;
    for (Operation *op = store; (op = op->getPrevNode());)
      if (auto read = dyn_cast<TileReadOp>(op); read && isSpare(read, store)) {
        OpBuilder builder(store);
        return store.getTileMutable().set(TileStageOp::create(
            builder, store.getLoc(), store.getTile(), read.getShared()));
      }
  });
}
