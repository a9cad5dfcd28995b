// Takes the latency of memory out of the code that follows a main loop.

#include "../Analysis/Buffers.h"
#include "Stages.h"
#include "mlir-nvgpu/Analysis/Kernels.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::nv;

/// For addresses, counters and what the epilogue has in flight.
constexpr int64_t kSpareRegisters = 56;

static int64_t countRegisters(Type tile) {
  return llvm::divideCeil(
      getLayout(tile).getHeldShape(getTileShape(tile)).getArea() *
          getRegisterBits(getTileElementType(tile)),
      32);
}

/// What a thread has left during `loop`, or nothing if that runs no wgmma.
static int64_t countFreeRegisters(scf::ForOp loop, Operation *kernel) {
  auto role = dyn_cast<RoleOp>(Team::of(loop).op);
  int64_t free =
      role && role.getRegisters()
          ? *role.getRegisters()
          : std::min<int64_t>(kRegistersPerThread,
                              kRegistersPerBlock /
                                  std::max<int64_t>(countThreads(kernel), 1));
  for (Value carried : llvm::make_filter_range(loop.getResults(), isTile))
    free -= countRegisters(carried.getType());
  int64_t fresh = 0;
  bool hasWgmma = false;
  for (TileDotOp dot : loop.getOps<TileDotOp>()) {
    hasWgmma |= dot.getUnit() == DotUnit::WGMMA;
    if (!isa<BlockArgument>(Value(dot.getC())))
      fresh = std::max(fresh, countRegisters(dot.getType()));
    if (isTile(dot.getA()))
      return 0;
  }
  return hasWgmma ? free - fresh - kSpareRegisters : 0;
}

/// Whether no load from global memory can tell on which side of `op` it is.
static bool hidesNoWrite(Operation *op) {
  return !op->walk([](Operation *inner) -> WalkResult {
              return success(
                  isMemoryEffectFree(inner) ||
                  isa<scf::ForOp, scf::IfOp, TileLoadOp, TileReadOp, TileDotOp,
                      RingFillOp, RingWaitOp, RingReleaseOp, RingSkipOp,
                      NamedBarrierSyncOp, NamedBarrierArriveOp>(inner));
            }).wasInterrupted();
}

static bool isWritten(Value memref, Operation *kernel) {
  return kernel
      ->walk([&](Operation *op) -> WalkResult {
        return success(llvm::none_of(op->getOperands(), [&](Value operand) {
          return isa<MemRefType>(operand.getType()) && !isa<RingFillOp>(op) &&
                 !onlyReads(op) && mayBeOneBuffer(operand, memref, kernel);
        }));
      })
      .wasInterrupted();
}

/// Moves `op` and the pure ops that feed it up before `place`, if they can.
static bool moveUp(Operation *op, Operation *place) {
  for (Value operand : op->getOperands())
    if (Operation *source = operand.getDefiningOp();
        source && source->getBlock() == place->getBlock() &&
        !source->isBeforeInBlock(place) &&
        (source->getNumRegions() || !isMemoryEffectFree(source) ||
         !moveUp(source, place)))
      return false;
  op->moveBefore(place);
  return true;
}

void nv::hoistEpilogueLoads(Operation *kernel) {
  kernel->walk([&](scf::ForOp loop) {
    int64_t free = countFreeRegisters(loop, kernel);
    if (free <= 0 || !hidesNoWrite(loop))
      return;
    // A team that waits for its turn can load meanwhile.
    Operation *place = loop;
    for (Operation *op = loop; (op = op->getPrevNode()) && hidesNoWrite(op);)
      if (isa<scf::IfOp>(op))
        place = op;
    for (Operation *next = loop->getNextNode(); next && hidesNoWrite(next);) {
      auto load =
          dyn_cast<TileLoadOp>(std::exchange(next, next->getNextNode()));
      if (load && llvm::is_contained(load.getType().getShape(), 1) &&
          isGlobalSpace(load.getMemref().getType().getMemorySpace()) &&
          countRegisters(load.getType()) <= free &&
          !isWritten(load.getMemref(), kernel) && moveUp(load, place))
        free -= countRegisters(load.getType());
    }
  });
}

/// Whether each slot of `ring` is read by one team, and written by this block.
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

static bool releases(Operation *op, Value ring) {
  return llvm::any_of(ring.getUsers(), [&](Operation *user) {
    return isa<RingReleaseOp>(user) && op->isAncestor(user);
  });
}

/// Whether the tile that `read` reads is held, and of no more use, at `store`.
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
