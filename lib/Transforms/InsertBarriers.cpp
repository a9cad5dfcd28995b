// Places block barriers.
//
// A walk through the kernel carries the accesses since the last barrier. The
// first access that conflicts with one of them gets a barrier before it, as far
// out of its loops and branches as still separates the two, and the walk starts
// again. At the end, barriers that later ones made needless are taken out.

#include "mlir-nvgpu/Analysis/Kernels.h"
#include "mlir-nvgpu/Analysis/Overlap.h"
#include "mlir-nvgpu/Dialect/NVGPU.h"
#include "mlir-nvgpu/Passes.h"
#include "mlir-nvgpu/Transforms/Barriers.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

#include <map>
#include <set>

namespace mlir::nv {
#define GEN_PASS_DEF_INSERTBARRIERS
#include "mlir-nvgpu/Passes.h.inc"
} // namespace mlir::nv

using namespace mlir;
using namespace mlir::nv;

namespace {
/// An access that other threads cannot yet rely on.
struct Pending {
  auto getKey() const {
    return std::tuple(access, since, distance.loop, distance.iterations,
                      isInFlight, isFenced);
  }
  bool operator<(const Pending &other) const {
    return getKey() < other.getKey();
  }

  size_t access;
  /// Where it was made, or where it was waited for, by its number in the
  /// kernel.
  size_t since;
  Distance distance = {};
  /// Only a wait ends such an access; a barrier does nothing to it.
  bool isInFlight = false;
  bool isFenced = false;
};
using State = std::set<Pending>;

class BarrierPlacer {
public:
  using Filter = function_ref<bool(const MemoryAccess &, const MemoryAccess &)>;

  BarrierPlacer(Operation *kernel, Filter isOfInterest);
  void run();

private:
  /// The op that needs a barrier before it next, if any.
  Operation *findHazard();
  void walk(Block &block, State &state);
  void walkRegions(Operation *op, State &state);
  void visit(Operation *op, State &state);
  void passBarrier(Operation *before, State &state);
  bool conflicts(const Pending &earlier, size_t later);
  void report(const Pending &earlier, Operation *later);
  const Footprint &getFootprint(size_t access);

  Operation *kernel;
  Filter isOfInterest;
  LaneIndexing lanes;
  SmallVector<Operation *> ops;
  DenseMap<Operation *, size_t> numbers;
  SmallVector<MemoryAccess> accesses;
  DenseMap<Operation *, SmallVector<size_t>> accessesOf;
  std::map<size_t, Footprint> footprints;
  std::map<std::tuple<size_t, size_t, Operation *, int64_t>, bool> verdicts;

  /// The ops that get a barrier, or a proxy fence, before them.
  SetVector<Operation *> barriers, fences;
  /// What reaches the top of each loop. A turn of an outer loop goes on from
  /// there, or the time would be exponential in the depth.
  std::map<Operation *, State> entries;
  Operation *hazard = nullptr;
  llvm::MapVector<Operation *, Operation *> unorderable;
};
} // namespace

BarrierPlacer::BarrierPlacer(Operation *kernel, Filter isOfInterest)
    : kernel(kernel), isOfInterest(isOfInterest), lanes(kernel) {
  kernel->getRegion(0).walk([&](Operation *op) {
    numbers[op] = ops.size();
    ops.push_back(op);
    SmallVector<MemoryAccess> own;
    collectAccesses(op, own);
    for (MemoryAccess &access : own)
      if (access.isShared) {
        accessesOf[op].push_back(accesses.size());
        accesses.push_back(std::move(access));
      }
  });
}

const Footprint &BarrierPlacer::getFootprint(size_t access) {
  return footprints
      .try_emplace(access, accesses[access], &kernel->getRegion(0).front())
      .first->second;
}

bool BarrierPlacer::conflicts(const Pending &earlier, size_t later) {
  const MemoryAccess &a = accesses[earlier.access], &b = accesses[later];
  if (earlier.isInFlight || (!a.isWrite && !b.isWrite))
    return false;
  // The order makes no difference among like atomics whose results are unused,
  // or among initialisations of mbarriers.
  if (a.op->getName() == b.op->getName() &&
      isa<memref::AtomicRMWOp, MBarrierInitOp>(a.op) && a.op->use_empty() &&
      b.op->use_empty() && a.op->getAttr("kind") == b.op->getAttr("kind"))
    return false;
  auto [verdict, isNew] =
      verdicts.try_emplace({earlier.access, later, earlier.distance.loop,
                            earlier.distance.iterations});
  if (isNew)
    verdict->second =
        mayAlias(a, b) && isOfInterest(a, b) &&
        !areIndicesApart(a, b, &lanes, earlier.distance) &&
        getFootprint(earlier.access).mayMeetAcrossThreads(getFootprint(later));
  return verdict->second;
}

void BarrierPlacer::report(const Pending &earlier, Operation *later) {
  Operation *source = ops[earlier.since], *place = later;
  while (!lanes.isReachedTogether(place) ||
         !place->getParentOp()->isProperAncestor(source))
    place = place->getParentOp();
  // Unless the way from one to the other leaves `place`, no barrier lies on it.
  Operation *loop = earlier.distance.loop;
  if (place->isAncestor(source) && (!loop || place->isAncestor(loop))) {
    // The thread that initialises an mbarrier may use it at once.
    if (!isa<MBarrierInitOp>(source))
      unorderable.try_emplace(later, source);
  } else if (!hazard && !barriers.contains(place)) {
    hazard = place;
  }
}

void BarrierPlacer::passBarrier(Operation *before, State &state) {
  for (auto pending = state.begin(); pending != state.end();) {
    const MemoryAccess &earlier = accesses[pending->access];
    if (pending->isInFlight) {
      ++pending;
      continue;
    }
    if (earlier.isWrite && !earlier.usesAsyncProxy() && !pending->isFenced &&
        llvm::any_of(accesses, [&](auto &later) {
          return later.usesAsyncProxy() && mayAlias(earlier, later) &&
                 isOfInterest(earlier, later);
        }))
      fences.insert(before);
    pending = state.erase(pending);
  }
}

void BarrierPlacer::visit(Operation *op, State &state) {
  if (isa<gpu::BarrierOp>(op))
    return passBarrier(op, state);
  auto update = [&](auto change) {
    State next;
    for (Pending pending : state)
      change(pending, next);
    state = std::move(next);
  };
  if (isa<FenceProxyAsyncOp>(op))
    return update([](Pending pending, State &next) {
      pending.isFenced = !pending.isInFlight;
      next.insert(pending);
    });
  auto wait = [&] {
    // Each thread that waits on an mbarrier sees all that it counts.
    if (std::optional<AsyncWait> wait = getAsyncWait(op);
        wait &&
        (wait->kind != MemoryAccess::MBarrier || !lanes.isReachedTogether(op)))
      update([&](Pending pending, State &next) {
        bool ends = pending.isInFlight &&
                    accesses[pending.access].completion == wait->kind;
        if (!ends || !wait->isForAll)
          next.insert(pending);
        if (ends)
          next.insert({pending.access, numbers[op], pending.distance});
      });
  };
  // A store of an accumulator waits first; a wgmma waits after it has started.
  if (!isa<WarpgroupMmaOp>(op))
    wait();
  ArrayRef<size_t> own = accessesOf[op];
  for (size_t access : own)
    for (const Pending &earlier : state)
      if (conflicts(earlier, access))
        report(earlier, op);
  for (size_t access : own)
    state.insert({access,
                  numbers[op],
                  {},
                  accesses[access].completion != MemoryAccess::Immediate});
  if (isa<WarpgroupMmaOp>(op))
    wait();
}

static State crossBackEdge(const State &state, Operation *loop) {
  State next;
  for (Pending pending : state) {
    Distance &distance = pending.distance;
    if (distance.loop == loop)
      distance.iterations = 0;
    else if (!distance.loop || loop->isAncestor(distance.loop))
      distance = {loop, 1};
    else if (!distance.loop->isAncestor(loop))
      distance = {loop, 0};
    next.insert(pending);
  }
  return next;
}

void BarrierPlacer::walkRegions(Operation *op, State &state) {
  if (!isa<LoopLikeOpInterface>(op)) {
    bool isSkippable =
        !isa<scf::IfOp, scf::IndexSwitchOp, scf::ExecuteRegionOp>(op) ||
        op->getRegions().back().empty();
    State before = std::exchange(state, isSkippable ? state : State());
    for (Region &region : op->getRegions()) {
      State taken = before;
      for (Block &block : region)
        walk(block, taken);
      state.merge(taken);
    }
    return;
  }
  auto trips = cast<LoopLikeOpInterface>(op).getStaticTripCount();
  bool runsBody = isa<scf::WhileOp>(op) || (trips && !trips->isZero());
  State &entry = entries[op];
  entry.insert(state.begin(), state.end());
  if (runsBody)
    state.clear();
  for (size_t size = -1; std::exchange(size, entry.size()) != entry.size();) {
    State turn = entry;
    for (Region &region : op->getRegions()) {
      walk(region.front(), turn);
      if (region.getRegionNumber() == 0)
        state.insert(turn.begin(), turn.end());
    }
    entry.merge(crossBackEdge(turn, op));
  }
}

void BarrierPlacer::walk(Block &block, State &state) {
  for (Operation &op : block) {
    if (barriers.contains(&op))
      passBarrier(&op, state);
    visit(&op, state);
    if (op.getNumRegions())
      walkRegions(&op, state);
  }
}

Operation *BarrierPlacer::findHazard() {
  hazard = nullptr;
  entries.clear();
  fences.clear();
  unorderable.clear();
  State state;
  walk(kernel->getRegion(0).front(), state);
  return hazard;
}

void BarrierPlacer::run() {
  while (Operation *place = findHazard())
    barriers.insert(place);
  for (Operation *place : SmallVector<Operation *>(barriers.getArrayRef())) {
    barriers.remove(place);
    if (findHazard())
      barriers.insert(place);
  }
  findHazard();

  for (auto [later, earlier] : unorderable) {
    InFlightDiagnostic remark = emitRemark(later->getLoc());
    remark << "this access may race, but is in a region that not all threads "
              "may run, "
              "where no block barrier can go";
    remark.attachNote(earlier->getLoc()) << "the other access";
  }
  for (Operation *place : fences) {
    OpBuilder builder(place);
    FenceProxyAsyncOp::create(builder, place->getLoc());
  }
  for (Operation *place : barriers) {
    OpBuilder builder(place);
    gpu::BarrierOp::create(builder, place->getLoc());
  }
}

LogicalResult nv::insertBarriers(Operation *kernel,
                                 BarrierPlacer::Filter isOfInterest) {
  WalkResult walk = kernel->walk([](BranchOpInterface branch) -> WalkResult {
    return branch->emitOpError(
        "is unstructured control flow, through which barriers cannot "
        "be placed; run this pass before lowering scf");
  });
  if (walk.wasInterrupted())
    return failure();
  BarrierPlacer(kernel, isOfInterest).run();
  return success();
}

namespace {
struct InsertBarriers : nv::impl::InsertBarriersBase<InsertBarriers> {
  void runOnOperation() override {
    for (Operation *kernel : findKernels(getOperation())) {
      kernel->walk([](CallOpInterface call) {
        if (llvm::any_of(call->getOperandTypes(), [](Type type) {
              auto memref = dyn_cast<BaseMemRefType>(type);
              return memref && isSharedSpace(memref.getMemorySpace());
            }))
          emitRemark(call.getLoc(),
                     "barriers go around this call, but not inside the "
                     "function; inline it if its own accesses need some");
      });
      if (failed(insertBarriers(kernel, [](auto &, auto &) { return true; })))
        return signalPassFailure();
    }
  }
};
} // namespace
