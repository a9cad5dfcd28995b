#include "LaneRules.h"

#include "mlir-nvgpu/Analysis/Kernels.h"
#include "mlir-nvgpu/Dialect/NVGPU.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::nv;

static LaneFacts getThreadId(Operation *kernel, gpu::Dimension axis) {
  auto size = getBlockSize(kernel);
  if (!size)
    return {};
  if ((*size)[int(axis)] == 1)
    return LaneFacts::ofConstant(0);
  int64_t run = LaneFacts::ofConstant((*size)[0]).divisibility;
  return axis == gpu::Dimension::x ? LaneFacts{run, run, 1}
                                   : LaneFacts{1, 1, run};
}

static LaneFacts getBlockDim(Operation *kernel, gpu::Dimension axis) {
  auto size = getBlockSize(kernel);
  return size ? LaneFacts::ofConstant((*size)[int(axis)])
              : LaneFacts::uniform();
}

static LaneFacts evaluate(AffineExpr expr, unsigned dims,
                          ArrayRef<LaneFacts> in) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return LaneFacts::ofConstant(constant.getValue());
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return in[dim.getPosition()];
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
    return in[dims + symbol.getPosition()];
  auto binary = cast<AffineBinaryOpExpr>(expr);
  LaneFacts a = evaluate(binary.getLHS(), dims, in),
            b = evaluate(binary.getRHS(), dims, in);
  if (expr.getKind() == AffineExprKind::Add)
    return a.plus(b);
  if (expr.getKind() == AffineExprKind::Mul)
    return a.times(b);
  auto divisor = dyn_cast<AffineConstantExpr>(binary.getRHS());
  if (!divisor || divisor.getValue() <= 0 ||
      expr.getKind() == AffineExprKind::CeilDiv)
    return {1, 1, std::min(a.constancy, b.constancy)};
  return expr.getKind() == AffineExprKind::Mod ? a.modulo(divisor.getValue())
                                               : a.over(divisor.getValue());
}

/// Of a value that is one of a map's results, not always the same one.
static LaneFacts evaluateAny(AffineMap map, ArrayRef<LaneFacts> in) {
  LaneFacts facts = evaluate(map.getResult(0), map.getNumDims(), in);
  for (AffineExpr expr : map.getResults().drop_front()) {
    LaneFacts other = evaluate(expr, map.getNumDims(), in);
    facts = {1, std::min(facts.getDivisor(), other.getDivisor()),
             std::min(facts.constancy, other.constancy)};
  }
  return facts;
}

static std::optional<LaneFacts> evaluateBinary(Operation *op, LaneFacts a,
                                               LaneFacts b) {
  using namespace arith;
  int64_t constancy = std::min(a.constancy, b.constancy);
  int64_t k = getConstantIntValue(op->getOperand(1)).value_or(-1);
  bool isShift = k >= 0 && k < 31;
  if (isa<AddIOp>(op))
    return a.plus(b);
  if (isa<SubIOp>(op))
    return a.minus(b);
  if (isa<MulIOp>(op))
    return k == 1 ? a : a.times(b);
  if (isa<ShLIOp>(op))
    return a.times(isShift ? LaneFacts::ofConstant(1 << k)
                           : LaneFacts{1, 1, b.constancy});
  if (isa<ShRUIOp, ShRSIOp>(op) && isShift)
    return a.over(1 << k);
  if (isa<DivUIOp, FloorDivSIOp>(op) && k > 0)
    return a.over(k);
  // A signed quotient rounds negative runs the other way.
  if (isa<DivSIOp>(op) && k > 0)
    return LaneFacts{1, a.over(k).getDivisor(), constancy};
  if (isa<RemUIOp>(op) && k > 0)
    return a.modulo(k);
  if (isa<AndIOp>(op) && k > 0 && k < INT32_MAX && llvm::isMask_64(k))
    return a.modulo(k + 1);
  if (isa<AndIOp>(op))
    return LaneFacts{1, std::max(a.getDivisor(), b.getDivisor()), constancy};
  if (isa<RemUIOp, RemSIOp, OrIOp, XOrIOp, MinSIOp, MinUIOp, MaxSIOp, MaxUIOp>(
          op))
    return LaneFacts{1, std::min(a.getDivisor(), b.getDivisor()), constancy};
  if (auto compare = dyn_cast<CmpIOp>(op);
      compare && llvm::is_contained({CmpIPredicate::slt, CmpIPredicate::ult,
                                     CmpIPredicate::sge, CmpIPredicate::uge},
                                    compare.getPredicate()))
    return a.below(b);
  return std::nullopt;
}

/// Whether equal operands give equal results in any two threads.
static bool isSameInAllThreads(Operation *op) {
  if (isa<memref::AllocaOp, memref::AllocOp>(op))
    return isSharedSpace(
        cast<MemRefType>(op->getResultTypes()[0]).getMemorySpace());
  if (isa<gpu::BlockIdOp, gpu::GridDimOp, gpu::ClusterIdOp, gpu::ClusterDimOp,
          gpu::ClusterBlockIdOp, gpu::ClusterDimBlocksOp,
          gpu::DynamicSharedMemoryOp, MBarrierCreateOp, LocateTileOp>(op))
    return true;
  return op->getNumRegions() == 0 && !hasEffect<MemoryEffects::Write>(op) &&
         llvm::is_contained(
             {"affine", "arith", "index", "math", "memref", "ub", "vector"},
             op->getName().getDialectNamespace());
}

LaneFacts nv::evaluateResult(Operation *op, ArrayRef<LaneFacts> in) {
  if (auto constant = getConstantIntValue(op->getResult(0)))
    return LaneFacts::ofConstant(*constant);
  if (auto id = dyn_cast<gpu::ThreadIdOp>(op))
    return getThreadId(getEnclosingKernel(op), id.getDimension());
  if (auto dim = dyn_cast<gpu::BlockDimOp>(op))
    return getBlockDim(getEnclosingKernel(op), dim.getDimension());
  if (isa<TileItemOp>(op))
    return op->getParentOfType<EachWarpOp>() ? LaneFacts{1, 1, kWarpSize}
                                             : LaneFacts::uniform();
  if (isa<gpu::LaneIdOp>(op))
    return {kWarpSize, kWarpSize, 1};
  if (isa<gpu::SubgroupIdOp>(op))
    return {1, 1, kWarpSize};
  if (isa<affine::AffineApplyOp, affine::AffineMinOp, affine::AffineMaxOp>(op))
    return evaluateAny(op->getAttrOfType<AffineMapAttr>("map").getValue(), in);
  if (op->getResult(0).getType().isIntOrIndex()) {
    if (isa<arith::SelectOp>(op))
      return in[1].join(in[2]).within(in[0].constancy);
    // Only a run that starts on a multiple of its length cannot wrap round.
    if (isa<arith::IndexCastOp, arith::IndexCastUIOp, arith::ExtSIOp,
            arith::ExtUIOp, arith::TruncIOp>(op)) {
      Type type = op->getResult(0).getType();
      int64_t run = std::min(in[0].contiguity, in[0].divisibility);
      if (!type.isIndex() && type.getIntOrFloatBitWidth() < 16)
        run = 1;
      return {run, in[0].getDivisor(run), in[0].constancy};
    }
    if (in.size() == 2)
      if (std::optional<LaneFacts> facts = evaluateBinary(op, in[0], in[1]))
        return *facts;
  }
  LaneFacts facts = isSameInAllThreads(op) ? LaneFacts::uniform() : LaneFacts();
  for (LaneFacts operand : in)
    facts.constancy = std::min(facts.constancy, operand.constancy);
  return facts;
}

LaneFacts nv::evaluateCounter(Operation *loop, ArrayRef<LaneFacts> control) {
  auto affineLoop = dyn_cast<affine::AffineForOp>(loop);
  LaneFacts first = affineLoop
                        ? evaluateAny(affineLoop.getLowerBoundMap(), control)
                        : control[0];
  LaneFacts step = affineLoop ? LaneFacts::ofConstant(affineLoop.getStepAsInt())
                              : control[2];
  return first.plus(step.times(LaneFacts::uniform()));
}

LaneFacts nv::getEntryFacts(Value value, const DenseSet<Operation *> &kernels) {
  auto argument = dyn_cast<BlockArgument>(value);
  Operation *owner = value.getParentBlock()->getParentOp();
  if (!argument || !argument.getOwner()->isEntryBlock() ||
      !kernels.contains(owner))
    return {};
  if (auto memref = dyn_cast<MemRefType>(value.getType());
      memref && !isSharedSpace(memref.getMemorySpace()) &&
      !isGlobalSpace(memref.getMemorySpace()))
    return {};
  if (auto launch = dyn_cast<gpu::LaunchOp>(owner)) {
    if (llvm::is_contained(launch.getPrivateAttributions(), value))
      return {};
    gpu::KernelDim3 ids = launch.getThreadIds(), sizes = launch.getBlockSize();
    for (auto [axis, id, size] :
         {std::tuple(gpu::Dimension::x, ids.x, sizes.x),
          std::tuple(gpu::Dimension::y, ids.y, sizes.y),
          std::tuple(gpu::Dimension::z, ids.z, sizes.z)})
      if (value == id || value == size)
        return value == id ? getThreadId(owner, axis)
                           : getBlockDim(owner, axis);
  }
  if (auto function = dyn_cast<gpu::GPUFuncOp>(owner);
      function && llvm::is_contained(function.getPrivateAttributions(), value))
    return {};
  return LaneFacts::uniform();
}
