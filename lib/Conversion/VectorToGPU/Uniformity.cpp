#include "Uniformity.h"

#include "mlir-nvgpu/Analysis/Kernels.h"
#include "mlir-nvgpu/Dialect/NVGPU.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::nv;

Uniformity::Uniformity(Operation *kernel)
    : lanes(kernel, /*readsCallers=*/false), kernel(kernel),
      knowsBlockSize(getBlockSize(kernel)) {}

bool Uniformity::isLaneNumber(Value value) const {
  auto varies = [&](gpu::Dimension axis) {
    return knowsBlockSize || axis == gpu::Dimension::x;
  };
  Operation *op = value.getDefiningOp();
  if (auto launch = dyn_cast<gpu::LaunchOp>(kernel); launch && !op) {
    gpu::KernelDim3 ids = launch.getThreadIds();
    return value == ids.x ||
           (knowsBlockSize && (value == ids.y || value == ids.z));
  }
  if (auto id = dyn_cast_or_null<gpu::ThreadIdOp>(op))
    return varies(id.getDimension());
  if (auto id = dyn_cast_or_null<gpu::GlobalIdOp>(op))
    return varies(id.getDimension());
  return isa_and_nonnull<gpu::LaneIdOp, ElectOp>(op);
}

/// Whether `op` gives all lanes one result, whatever they give it.
static bool isUnanimous(Operation *op) {
  auto shuffle = dyn_cast<gpu::ShuffleOp>(op);
  return isa<gpu::SubgroupBroadcastOp, gpu::AllReduceOp>(op) ||
         (isa<gpu::SubgroupReduceOp>(op) &&
          !cast<gpu::SubgroupReduceOp>(op).getClusterSize()) ||
         (shuffle && shuffle.getMode() == gpu::ShuffleMode::IDX &&
          getConstantIntValue(shuffle.getOffset()));
}

/// Whether `op` may be how a thread finds its warp's number: it drops the low
/// five bits of its operand.
static bool findsWarp(Operation *op) {
  using namespace arith;
  if (auto apply = dyn_cast<affine::AffineApplyOp>(op))
    return apply.getMap()
        .getResult(0)
        .walk([](AffineExpr part) {
          return part.getKind() == AffineExprKind::FloorDiv
                     ? WalkResult::interrupt()
                     : WalkResult::advance();
        })
        .wasInterrupted();
  if (!isa<DivUIOp, DivSIOp, FloorDivSIOp, AndIOp, ShRUIOp, ShRSIOp, CmpIOp>(
          op))
    return false;
  std::optional<int64_t> by = getConstantIntValue(op->getOperand(1));
  if (auto compare = dyn_cast<CmpIOp>(op);
      compare && !llvm::is_contained({CmpIPredicate::slt, CmpIPredicate::ult,
                                      CmpIPredicate::sge, CmpIPredicate::uge},
                                     compare.getPredicate()))
    return false;
  return by &&
         (isa<ShRUIOp, ShRSIOp>(op) ? *by >= kLaneBits : *by % kWarpSize == 0);
}

/// The values that choose the way through `op`'s regions.
static SmallVector<Value> getControl(Operation *op) {
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    return {loop.getConditionOp().getCondition()};
  auto loop = dyn_cast<LoopLikeOpInterface>(op);
  return llvm::to_vector(
      op->getOperands().drop_back(loop ? loop.getInits().size() : 0));
}

bool Uniformity::variesInWarp(Value value) {
  SetVector<Value> behind;
  behind.insert(value);
  for (size_t next = 0; next < behind.size(); ++next) {
    Value source = behind[next];
    if (uniform.contains(source) || lanes.get(source).constancy >= kWarpSize)
      continue;
    if (isLaneNumber(source))
      return true;
    Operation *op = source.getDefiningOp();
    if (op && (isUnanimous(op) || (!knowsBlockSize && findsWarp(op))))
      continue;
    if (!op)
      op = source.getParentBlock()->getParentOp();
    if (!kernel->isProperAncestor(op) &&
        source.getParentBlock()->isEntryBlock())
      continue;
    // Of an op with regions, only what flows into this value, and its control.
    if (auto regions = dyn_cast<RegionBranchOpInterface>(op);
        regions && op != kernel) {
      RegionBranchInverseSuccessorMapping mapping;
      regions.getSuccessorInputOperandMapping(mapping);
      for (OpOperand *operand : mapping.lookup(source))
        behind.insert(operand->get());
      behind.insert_range(getControl(op));
    } else if (source.getDefiningOp()) {
      behind.insert_range(op->getOperands());
    } else {
      for (Block *before : source.getParentBlock()->getPredecessors())
        behind.insert_range(before->back().getOperands());
    }
  }
  uniform.insert_range(behind);
  return false;
}

Operation *Uniformity::findDivergence(Operation *op) {
  auto splits = [&](Operation *branch) {
    return isa<gpu::WarpExecuteOnLane0Op>(branch) ||
           llvm::any_of(getControl(branch),
                        [&](Value value) { return variesInWarp(value); });
  };
  for (; kernel->isProperAncestor(op); op = op->getParentOp()) {
    if (!op->getBlock()->isEntryBlock())
      for (Block &block : *op->getParentRegion())
        if (block.getNumSuccessors() > 1 &&
            variesInWarp(block.back().getOperand(0)))
          return &block.back();
    if (op->getParentOp() != kernel && splits(op->getParentOp()))
      return op->getParentOp();
  }
  return nullptr;
}
