// Keeps tiles out of memory. Two buffers are distinct if their roots are, as
// the host has asserted.

#include "Structured.h"
#include "mlir-nvgpu/Analysis/MemoryAccess.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/LoopInvariantCodeMotionUtils.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::nv;

/// The loads and stores in `op` of the buffer that `store` writes.
static SmallVector<Operation *> findAccesses(Operation *op, TileStoreOp store) {
  SmallVector<Operation *> found;
  op->walk([&](Operation *access) {
    if (isa<TileLoadOp, TileStoreOp>(access) &&
        getRoot(access->getOperand(isa<TileStoreOp>(access))) ==
            getRoot(store.getMemref()))
      found.push_back(access);
  });
  return found;
}

/// Makes the loop carry the sums of its dot, in their own type.
static void hoistSums(RewriterBase &rewriter, scf::ForOp loop) {
  for (TileStoreOp store : loop.getOps<TileStoreOp>()) {
    SmallVector<Operation *> accesses = findAccesses(loop, store);
    auto load = dyn_cast<TileLoadOp>(accesses.front());
    if (accesses.size() != 2 || !load || store.getReduce() ||
        load->getParentOp() != loop || !load->hasOneUse() ||
        !(load.getWindow() == store.getWindow()) ||
        load.getType() != store.getTile().getType() ||
        !llvm::all_of(load->getOperands(), [&](Value value) {
          return loop.isDefinedOutsideOfLoop(value);
        }))
      continue;
    SmallVector<Operation *> before{load}, after{store};
    Operation *widen = *load->user_begin(),
              *narrow = store.getTile().getDefiningOp();
    if (isa<arith::ExtFOp, arith::ExtSIOp>(widen) &&
        isa_and_nonnull<arith::TruncFOp, arith::TruncIOp>(narrow) &&
        narrow->hasOneUse() && narrow->getParentOp() == loop &&
        widen->getParentOp() == loop &&
        narrow->getOperand(0).getType() == widen->getResultTypes()[0]) {
      before.push_back(widen);
      after.push_back(narrow);
    }
    for (Operation *op : before)
      rewriter.moveOpBefore(op, loop);
    OpOperand &last = after.back()->getOpOperand(0);
    auto carrying = *loop.replaceWithAdditionalYields(
        rewriter, before.back()->getResults(),
        /*replaceInitOperandUsesInLoop=*/true,
        [&](OpBuilder &, Location, ArrayRef<BlockArgument>) {
          return SmallVector<Value>{last.get()};
        });
    last.set(carrying->getResults().back());
    for (Operation *op : after)
      rewriter.moveOpAfter(op, carrying);
    return;
  }
}

/// Past its memref's edge a forwarded tile holds no zeros, which a product
/// needs.
static bool feedsProduct(Value tile) {
  return llvm::any_of(tile.getUses(), [](OpOperand &use) {
    Operation *user = use.getOwner();
    return isa<TileDotOp>(user)
               ? use.getOperandNumber() < 2
               : isa<CastOpInterface>(user) && feedsProduct(user->getResult(0));
  });
}

/// Gives later loads the stored tile, and drops the store if none is left to
/// see it.
static void forward(RewriterBase &rewriter, TileStoreOp store) {
  Window window = store.getWindow(), flipped = window;
  std::reverse(flipped.dims.begin(), flipped.dims.end());
  Shape shape = getTileShape(store.getTile().getType());
  auto coincides = [&](auto access, bool flips) {
    return access.getWindow() == (flips ? flipped : window) &&
           getTileShape(access.getTile().getType()) ==
               (flips ? Shape(llvm::reverse(shape)) : shape);
  };
  for (Operation &op : llvm::make_early_inc_range(llvm::make_range(
           ++store->getIterator(), store->getBlock()->end()))) {
    if (findAccesses(&op, store).empty())
      continue;
    if (auto later = dyn_cast<TileStoreOp>(op);
        later && !later.getReduce() &&
        (coincides(later, false) || coincides(later, true)))
      return rewriter.eraseOp(store);
    auto load = dyn_cast<TileLoadOp>(op);
    if (!load || feedsProduct(load) ||
        !(coincides(load, false) || coincides(load, true)))
      return;
    Value tile = store.getTile();
    rewriter.setInsertionPoint(load);
    if (!coincides(load, false))
      tile = TileTransposeOp::create(rewriter, load.getLoc(), load.getType(),
                                     tile);
    rewriter.replaceOp(load, tile);
  }
}

static void dropIfUnread(RewriterBase &rewriter, Value buffer) {
  if (!isa_and_nonnull<memref::AllocOp, gpu::AllocOp>(buffer.getDefiningOp()))
    return;
  SmallVector<Operation *> users = getAllUsers(buffer);
  if (!llvm::all_of(
          users,
          llvm::IsaPred<TileStoreOp, memref::SubViewOp, memref::CastOp,
                        memref::DimOp, memref::DeallocOp, gpu::DeallocOp>))
    return;
  bool isMeasured = llvm::any_of(users, [](Operation *user) {
    return isa<memref::DimOp>(user) && !user->use_empty();
  });
  users.push_back(buffer.getDefiningOp());
  for (Operation *user : users)
    if (!isMeasured || isa<TileStoreOp>(user))
      rewriter.eraseOp(user);
}

void nv::keepTilesInRegisters(RewriterBase &rewriter, Operation *kernel) {
  auto tidy = [&] {
    (void)runRegionDCE(rewriter, kernel->getRegions());
    kernel->walk([](scf::ForOp loop) { moveLoopInvariantCode(loop); });
    DominanceInfo dominance;
    eliminateCommonSubExpressions(rewriter, dominance, kernel);
  };
  tidy();
  kernel->walk([&](scf::ForOp loop) { hoistSums(rewriter, loop); });
  SetVector<Value> buffers;
  SmallVector<TileStoreOp> stores;
  kernel->walk([&](TileStoreOp store) {
    buffers.insert(getRoot(store.getMemref()));
    if (!store.getReduce())
      stores.push_back(store);
  });
  for (TileStoreOp store : stores)
    forward(rewriter, store);
  tidy();
  for (Value buffer : buffers)
    dropIfUnread(rewriter, buffer);
  tidy();
}
