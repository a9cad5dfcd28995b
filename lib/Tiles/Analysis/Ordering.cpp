// Where a team must wait for itself, and where a wgmma need not be waited for.

#include "../Transforms/Stages.h"
#include "Buffers.h"
#include "mlir-nvgpu/Analysis/Kernels.h"
#include "mlir-nvgpu/Analysis/MemoryAccess.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::nv;

bool nv::usesMBarriers(Value ring) {
  return cast<RingType>(ring.getType()).getEngine() == CopyEngine::TMA ||
         !llvm::all_equal(llvm::map_range(
             llvm::make_filter_range(
                 ring.getUsers(),
                 [](Operation *user) { return !isa<RingPrefetchOp>(user); }),
             [](Operation *user) { return Team::of(user).op; }));
}

/// Turns `wait, fill, dot, release` into `wait, dot, release the slot before,
/// fill`, so that the tensor cores never run dry.
static TileDotOp overlap(scf::ForOp loop) {
  SmallVector<Operation *> steps;
  for (Operation &op : *loop.getBody())
    if (!isMemoryEffectFree(&op))
      steps.push_back(&op);
  if (steps.size() < 3)
    return {};
  auto wait = dyn_cast<RingWaitOp>(steps.front());
  auto dot = dyn_cast<TileDotOp>(steps.end()[-2]);
  auto release = dyn_cast<RingReleaseOp>(steps.back());
  auto fills = ArrayRef(steps).drop_front().drop_back(2);
  if (!wait || !dot || !release || dot.getUnit() != DotUnit::WGMMA)
    return {};
  TypedValue<RingType> ring = wait.getRing();
  auto sums = dyn_cast<BlockArgument>(dot.getC());
  if (release.getRing() != ring || ring.getType().getStages() < 2 ||
      !usesMBarriers(ring) ||
      getSharedRoot(dot.getA()).getDefiningOp() != wait ||
      getSharedRoot(dot.getB()).getDefiningOp() != wait || !sums ||
      sums.getOwner() != loop.getBody() || !sums.hasOneUse() ||
      !dot->hasOneUse() || loop.getTiedLoopYieldedValue(sums)->get() != dot ||
      !llvm::all_of(fills, [&](Operation *op) {
        return isa<RingFillOp>(op) && op->getOperand(0) == ring;
      }))
    return {};

  ImplicitLocOpBuilder builder(release.getLoc(), release);
  auto compare = [&](arith::CmpIPredicate predicate, Value bound) {
    return arith::CmpIOp::create(builder, predicate, loop.getLowerBound(),
                                 bound);
  };
  Value isLater = compare(arith::CmpIPredicate::ne, loop.getInductionVar());
  OpBuilder(scf::IfOp::create(builder, isLater).thenYield()).clone(*release);
  for (Operation *fill : fills)
    fill->moveBefore(release);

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
  release->moveBefore(yield);
  return dot;
}

DenseSet<Operation *> nv::overlapDots(Operation *kernel) {
  DenseSet<Operation *> dots;
  kernel->walk([&](scf::ForOp loop) {
    if (TileDotOp dot = overlap(loop))
      dots.insert(dot);
  });
  return dots;
}

/// Whether a slot may have been released since the team's last `ring.wait`,
/// which is a barrier.
static bool followsRelease(RingFillOp fill) {
  auto releases = [&](Operation *op) {
    return llvm::any_of(fill.getRing().getUsers(), [&](Operation *user) {
      return isa<RingReleaseOp>(user) && op->isAncestor(user);
    });
  };
  Operation *team = Team::of(fill).op;
  for (Operation *inner = fill; inner != team; inner = inner->getParentOp()) {
    for (Operation *op = inner; (op = op->getPrevNode());) {
      if (releases(op))
        return true;
      if (isa<RingWaitOp>(op) && op->getOperand(0) == fill.getRing())
        return false;
    }
    Operation *outer = inner->getParentOp();
    if (outer != team && isa<LoopLikeOpInterface>(outer) && releases(outer))
      return true;
  }
  return false;
}

namespace {
struct Access {
  Operation *op;
  Window window;
  /// Null for a map, which may reach any element.
  Type tile;
  bool writes;
};
} // namespace

static std::pair<Value, int64_t> splitConstant(Value index) {
  if (std::optional<int64_t> constant = getConstantIntValue(index))
    return {Value(), *constant};
  if (auto sum = index.getDefiningOp<arith::AddIOp>())
    if (std::optional<int64_t> constant = getConstantIntValue(sum.getRhs()))
      return {sum.getLhs(), *constant};
  return {index, 0};
}

/// Whether no element goes to different threads in the two.
static bool needNoOrder(const Access &a, Access b, const Team &team) {
  // Such buffers are either one or apart.
  if (mayBeSameView(a.window.memref, b.window.memref, getEnclosingKernel(a.op)))
    b.window.memref = a.window.memref;
  if (!a.tile || !b.tile || a.window.memref != b.window.memref ||
      a.window.dims != b.window.dims)
    return false;
  Position shape = getTileShape(a.tile), other = getTileShape(b.tile);
  for (int axis : {0, 1}) {
    int64_t dim = a.window.dims[axis];
    if (dim < 0)
      continue;
    auto [baseOfA, first] = splitConstant(a.window.indices[dim]);
    auto [baseOfB, second] = splitConstant(b.window.indices[dim]);
    if (baseOfA == baseOfB &&
        (first + shape[axis] <= second || second + other[axis] <= first))
      return true;
  }
  return a.window == b.window && a.tile == b.tile &&
         getLayout(a.tile).getHeldShape(shape).getArea() * team.getThreads() ==
             shape.getArea();
}

static bool shareLoop(Operation *a, Operation *b, const Team &team) {
  while ((a = a->getParentOp()) != team.op)
    if (isa<LoopLikeOpInterface>(a) && a->isAncestor(b))
      return true;
  return false;
}

DenseSet<Operation *> nv::findOrderedAccesses(Operation *kernel) {
  DenseSet<Operation *> ordered;
  SmallVector<Access> accesses;
  kernel->walk([&](Operation *op) {
    if (auto load = dyn_cast<TileLoadOp>(op))
      accesses.push_back({op, load.getWindow(), load.getType(), false});
    if (auto store = dyn_cast<TileStoreOp>(op); store && !store.getTma())
      accesses.push_back(
          {op, store.getWindow(), store.getTile().getType(), true});
    if (auto map = op->getParentOfType<TileMapOp>())
      for (Value operand : op->getOperands())
        if (auto memref = dyn_cast<TypedValue<MemRefType>>(operand);
            memref && !isMemoryEffectFree(op))
          accesses.push_back(
              {map, {memref, {}, std::nullopt}, Type(), !onlyReads(op)});
    if (auto fill = dyn_cast<RingFillOp>(op);
        fill && !usesMBarriers(fill.getRing()) && followsRelease(fill))
      ordered.insert(op);
  });
  for (const Access &access : accesses) {
    Team team = Team::of(access.op);
    for (const Access &other : accesses)
      if ((access.writes || other.writes) &&
          mayBeOneBuffer(access.window.memref, other.window.memref, kernel) &&
          Team::of(other.op).op == team.op &&
          (shareLoop(access.op, other.op, team) ||
           (&other < &access && !needNoOrder(access, other, team))))
        ordered.insert(access.op);
  }
  return ordered;
}
