#include "mlir-nvgpu/Analysis/LaneIndexing.h"

#include "LaneRules.h"
#include "mlir-nvgpu/Analysis/Kernels.h"
#include "mlir-nvgpu/Hardware/Targets.h"
#include "mlir/Analysis/DataFlow/ConstantPropagationAnalysis.h"
#include "mlir/Analysis/DataFlow/SparseAnalysis.h"
#include "mlir/Analysis/DataFlow/Utils.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::nv;

namespace {
/// Empty until the analysis reaches the value.
struct State {
  static State join(const State &a, const State &b) {
    return a.facts && b.facts ? State{a.facts->join(*b.facts)}
           : a.facts          ? a
                              : b;
  }
  bool operator==(const State &other) const { return facts == other.facts; }
  void print(raw_ostream &stream) const {
    facts.value_or(LaneFacts()).print(stream);
  }

  std::optional<LaneFacts> facts;
};

struct Lattice : dataflow::Lattice<State> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Lattice)
  using dataflow::Lattice<State>::Lattice;
};
} // namespace

/// The values that choose the way through `op`'s regions, if they are known.
static std::optional<SmallVector<Value>> getControl(Operation *op) {
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return {{loop.getLowerBound(), loop.getUpperBound(), loop.getStep()}};
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    return {{loop.getConditionOp().getCondition()}};
  if (auto loop = dyn_cast<affine::AffineForOp>(op))
    return SmallVector<Value>(loop.getControlOperands());
  if (isa<scf::IfOp, scf::IndexSwitchOp, scf::ExecuteRegionOp,
          affine::AffineIfOp, memref::AllocaScopeOp>(op))
    return SmallVector<Value>(op->getOperands());
  return std::nullopt;
}

/// Records the facts of a host's value and of those that it comes from, so that
/// a launch is analysed without the rest of its function.
static LaneFacts recordHostValue(DataFlowSolver &solver, Value value,
                                 int depth = 0) {
  constexpr int kMaxDepth = 256;
  auto *lattice = solver.getOrCreateState<Lattice>(value);
  if (lattice->getValue().facts)
    return *lattice->getValue().facts;
  auto record = [&](ValueRange operands) {
    return llvm::map_to_vector(operands, [&](Value operand) {
      return recordHostValue(solver, operand, depth + 1);
    });
  };
  Operation *op = value.getDefiningOp(),
            *owner = value.getParentBlock()->getParentOp();
  LaneFacts facts;
  if (depth < kMaxDepth && op && op->getNumRegions() == 0)
    facts = evaluateResult(op, record(op->getOperands()));
  else if (depth < kMaxDepth && isa<scf::ForOp, affine::AffineForOp>(owner) &&
           value == owner->getRegion(0).getArgument(0))
    facts = evaluateCounter(owner, record(*getControl(owner)));
  facts.constancy = LaneFacts::kUnbounded;
  (void)lattice->join(State{facts});

  Attribute constant;
  (void)solver
      .getOrCreateState<dataflow::Lattice<dataflow::ConstantValue>>(value)
      ->join(matchPattern(value, m_Constant(&constant))
                 ? dataflow::ConstantValue(constant, op->getDialect())
                 : dataflow::ConstantValue::getUnknownConstant());
  return facts;
}

namespace {
class Analysis : public dataflow::SparseForwardDataFlowAnalysis<Lattice> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Analysis)
  Analysis(DataFlowSolver &solver, const DenseSet<Operation *> &kernels)
      : SparseForwardDataFlowAnalysis(solver), kernels(kernels) {}

  LogicalResult initialize(Operation *top) override {
    top->walk([&](gpu::LaunchOp launch) {
      hosts.insert(getEnclosingKernel(launch));
    });
    if (failed(SparseForwardDataFlowAnalysis::initialize(top)))
      return failure();
    top->walk([&](Operation *op) { limitToControl(op); });
    return success();
  }

  LogicalResult visit(ProgramPoint *point) override {
    if (!point->isBlockStart())
      limitToControl(point->getPrevOp());
    return SparseForwardDataFlowAnalysis::visit(point);
  }

  LogicalResult visitOperation(Operation *op,
                               ArrayRef<const Lattice *> operands,
                               ArrayRef<Lattice *> results) override {
    SmallVector<LaneFacts> in;
    for (const Lattice *operand : operands) {
      if (!operand->getValue().facts)
        return success();
      in.push_back(*operand->getValue().facts);
    }
    for (Lattice *result : results)
      include(result->getAnchor(), evaluateResult(op, in));
    return success();
  }

  void visitNonControlFlowArguments(Operation *op,
                                    const RegionSuccessor &successor,
                                    ArrayRef<Lattice *> arguments,
                                    unsigned firstIndex) override {
    if (!isa<scf::ForOp, affine::AffineForOp>(op) || successor.isParent())
      return SparseForwardDataFlowAnalysis::visitNonControlFlowArguments(
          op, successor, arguments, firstIndex);
    Value counter = *cast<LoopLikeOpInterface>(op).getSingleInductionVar();
    SmallVector<LaneFacts> in;
    for (Value operand : SmallVector<Value>(*getControl(op))) {
      auto facts =
          read(getProgramPointBefore(counter.getParentBlock()), operand);
      if (!facts)
        return;
      in.push_back(*facts);
    }
    include(counter, evaluateCounter(op, in));
  }

  void setToEntryState(Lattice *lattice) override {
    include(lattice->getAnchor(), getEntryFacts(lattice->getAnchor(), kernels));
  }

private:
  std::optional<LaneFacts> read(ProgramPoint *reader, Value value) {
    return getLatticeElementFor(reader, value)->getValue().facts;
  }

  bool isOnHost(Value value) {
    Operation *owner = value.getParentBlock()->getParentOp();
    return hosts.contains(isa<gpu::LaunchOp, FunctionOpInterface>(owner)
                              ? owner
                              : getEnclosingKernel(owner));
  }

  void include(Value value, LaneFacts facts) {
    if (isOnHost(value))
      facts.constancy = LaneFacts::kUnbounded;
    Lattice *lattice = getLatticeElement(value);
    propagateIfChanged(lattice, lattice->join(State{facts}));
  }

  /// Threads that take different ways get their values from different places,
  /// which the framework's joins do not allow for.
  void limitToControl(Operation *op) {
    auto limit = [&](ValueRange values, int64_t threads) {
      for (Value value : values)
        include(value, {threads, LaneFacts::kUnbounded, threads});
    };
    for (Region &region : op->getRegions())
      for (Block &block : llvm::drop_begin(region, !region.empty())) {
        limit(block.getArguments(), 1);
        limit(op->getResults(), 1);
      }
    if (!isa<RegionBranchOpInterface>(op))
      return;
    auto control = getControl(op);
    int64_t threads = control ? LaneFacts::kUnbounded : 1;
    for (Value value : control.value_or(SmallVector<Value>()))
      if (auto facts = read(getProgramPointAfter(op), value))
        threads = std::min(threads, facts->constancy);
    if (threads < kMaxBlockThreads)
      limit(op->getResults(), threads);
  }

  const DenseSet<Operation *> &kernels;
  DenseSet<Operation *> hosts;
};
} // namespace

LaneIndexing::LaneIndexing(Operation *op, bool readsCallers)
    : solver(DataFlowConfig().setInterprocedural(false)) {
  dataflow::loadBaselineAnalyses(solver);
  solver.load<Analysis>(kernels);
  Operation *kernel = isa<gpu::LaunchOp>(op) ? op : getEnclosingKernel(op);
  Operation *top = kernel ? kernel : op;
  if (isa<gpu::LaunchOp>(top)) {
    SetVector<Value> captured(top->operand_begin(), top->operand_end());
    getUsedValuesDefinedAbove(top->getRegions(), captured);
    for (Value value : captured)
      recordHostValue(solver, value);
  }
  top->walk([&](Operation *nested) {
    if ((readsCallers || isa<gpu::LaunchOp, gpu::GPUFuncOp>(nested)) &&
        isKernel(nested))
      kernels.insert(nested);
  });
  (void)solver.initializeAndRun(top);
}

LaneFacts LaneIndexing::get(OpFoldResult value) const {
  if (auto constant = getConstantIntValue(value))
    return LaneFacts::ofConstant(*constant);
  const auto *lattice = solver.lookupState<Lattice>(cast<Value>(value));
  return lattice ? lattice->getValue().facts.value_or(LaneFacts())
                 : LaneFacts();
}

bool LaneIndexing::hasUniformControl(Operation *op, int64_t threads) const {
  auto control = getControl(op);
  return control && llvm::all_of(*control, [&](Value value) {
           return get(value).constancy >= threads;
         });
}

bool LaneIndexing::isReachedTogether(Operation *op) const {
  Operation *kernel = getEnclosingKernel(op);
  for (; op->getBlock()->isEntryBlock(); op = op->getParentOp()) {
    if (op->getParentOp() == kernel)
      return kernels.contains(kernel);
    if (!hasUniformControl(op->getParentOp()))
      return false;
  }
  return false;
}

bool LaneIndexing::isCollective(Operation *op) const {
  SetVector<Value> used(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), used);
  return getEnclosingKernel(op) && isReachedTogether(op) &&
         llvm::all_of(used,
                      [&](Value value) { return get(value).isUniform(); });
}
