// Keeps the tensor cores busy from one trip of a main loop to the next. Each
// trip starts its wgmma before it waits for that of the trip before:
//
//   for {                      if (the loop runs) {
//     a, b = ring.wait           for {
//     ring.fill                    a, b = ring.wait
//     c = dot a, b, c     =>       c = dot async a, b, c
//     ring.release                 dot_wait pending 1
//   }                              if (not the first trip) ring.release
//                                  ring.fill
//                                }
//                                c = dot_wait pending 0 for c
//                                ring.release
//                              }
//
// A loop qualifies if
//  1. it has no other effects than these, in this order: any other might touch
//     what the product in flight still uses;
//  2. they are all on one ring, and the product reads only the trip's slot,
//     which is thus all that has to be kept for one more trip;
//  3. the ring has two stages or more, as the loop now holds two slots;
//  4. the ring has mbarriers. With team barriers, nothing would keep the fill
//     behind the other warpgroups' products of the slot that it overwrites;
//  5. only the next trip's product uses the accumulator: a register that is
//     read or copied in flight makes ptxas serialise every wgmma.

#include "Stages.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::nv;

namespace {
struct MainLoop {
  scf::ForOp loop;
  SmallVector<Operation *> fills;
  TileDotOp dot;
  RingReleaseOp release;
};
} // namespace

/// Rule 5.
static bool onlyAccumulates(TileDotOp dot, scf::ForOp loop) {
  auto carried = dyn_cast<BlockArgument>(Value(dot.getC()));
  return carried && carried.getOwner() == loop.getBody() &&
         carried.hasOneUse() && dot->hasOneUse() &&
         loop.getTiedLoopYieldedValue(carried)->get() == dot;
}

static std::optional<MainLoop> match(scf::ForOp loop) {
  SmallVector<Operation *> steps;
  for (Operation &op : *loop.getBody())
    if (!isMemoryEffectFree(&op))
      steps.push_back(&op);
  // Rule 1.
  if (steps.size() < 3 || !isa<RingWaitOp>(steps.front()) ||
      !isWgmma(steps.end()[-2]) || !isa<RingReleaseOp>(steps.back()))
    return std::nullopt;
  MainLoop found{
      loop, llvm::to_vector(ArrayRef(steps).drop_front().drop_back(2)),
      cast<TileDotOp>(steps.end()[-2]), cast<RingReleaseOp>(steps.back())};
  auto wait = cast<RingWaitOp>(steps.front());
  TypedValue<RingType> ring = wait.getRing();
  // Rule 2.
  auto fillsRing = [&](Operation *op) {
    return isa<RingFillOp>(op) && op->getOperand(0) == ring;
  };
  if (found.release.getRing() != ring ||
      !llvm::all_of(found.fills, fillsRing) ||
      getSharedRoot(found.dot.getA()).getDefiningOp() != wait ||
      getSharedRoot(found.dot.getB()).getDefiningOp() != wait)
    return std::nullopt;
  // Rules 3 to 5.
  if (ring.getType().getStages() < 2 || !usesMBarriers(ring) ||
      found.dot.getIsAsync() || !onlyAccumulates(found.dot, loop))
    return std::nullopt;
  return found;
}

static void rewrite(MainLoop main) {
  scf::ForOp loop = main.loop;
  ImplicitLocOpBuilder builder(main.release.getLoc(), main.release);
  auto compare = [&](arith::CmpIPredicate predicate, Value bound) {
    return arith::CmpIOp::create(builder, predicate, loop.getLowerBound(),
                                 bound);
  };
  main.dot.setIsAsync(true);
  OpBuilder afterDot(main.dot->getNextNode());
  TileDotWaitOp::create(afterDot, main.dot.getLoc(), Type(), Value(), 1);
  Value isLater = compare(arith::CmpIPredicate::ne, loop.getInductionVar());
  OpBuilder(scf::IfOp::create(builder, isLater).thenYield())
      .clone(*main.release);
  for (Operation *fill : main.fills)
    fill->moveBefore(main.release);

  // ptxas serialises all wgmma if the way round the loop joins it before the
  // wait.
  builder.setInsertionPoint(loop);
  auto runs = scf::IfOp::create(builder, loop.getResultTypes(),
                                compare(loop.getUnsignedCmp()
                                            ? arith::CmpIPredicate::ult
                                            : arith::CmpIPredicate::slt,
                                        loop.getUpperBound()),
                                /*withElseRegion=*/true);
  loop->replaceAllUsesWith(runs);
  builder.setInsertionPointToStart(runs.elseBlock());
  scf::YieldOp::create(builder, loop.getInitArgs());
  builder.setInsertionPointToStart(runs.thenBlock());
  Operation *yield = scf::YieldOp::create(builder, loop.getResults());
  loop->moveBefore(yield);
  builder.setInsertionPoint(yield);
  builder.setLoc(main.dot.getLoc());
  waitForProduct(builder, getCarried(main.dot.getC()), 0);
  main.release->moveBefore(yield);
}

void nv::pipelineDots(Operation *kernel) {
  kernel->walk([](scf::ForOp loop) {
    if (std::optional<MainLoop> main = match(loop))
      rewrite(*main);
  });
}
