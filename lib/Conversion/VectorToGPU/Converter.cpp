// Converting a chain, or undoing the attempt.

#include "Converter.h"

#include "mlir-nvgpu/Analysis/Kernels.h"
#include "mlir-nvgpu/Analysis/MemoryAccess.h"
#include "mlir-nvgpu/Dialect/NVGPU.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

using namespace mlir;
using namespace mlir::nv;

Converter::Converter(Operation *kernel, ConverterOptions options)
    : kernel(kernel), options(options), uniformity(kernel),
      b(kernel->getLoc(), kernel->getContext()) {
  b.setListener(this);
}

Diagnostic &Converter::block(Operation *op) {
  // Only the first reason is shown.
  if (reasons.size() > 1)
    reasons.pop_back();
  return reasons.emplace_back(op->getLoc(), DiagnosticSeverity::Remark)
         << "'" << op->getName() << "' ";
}

Value Converter::createStandIn(Type type) {
  return UnrealizedConversionCastOp::create(b, type, ValueRange()).getResult(0);
}

void Converter::checkReached(Operation *op) {
  if (Operation *branch = uniformity.findDivergence(op))
    (block(op) << "must be reached by all 32 lanes of a warp together")
            .attachNote(branch->getLoc())
        << "they may take different ways here";
}

void Converter::checkTogether(Operation *op) {
  checkReached(op);
  if (std::optional<Transfer> transfer = Transfer::get(op))
    checkTransfer(*transfer);
  SmallVector<Value> operands(op->getOperands());
  if (Value mask = getEnclosingMask(op))
    operands.push_back(mask);
  for (Value operand : operands)
    if ((!isa<VectorType>(operand.getType()) || getBox(operand)) &&
        uniformity.variesInWarp(operand))
      block(op) << "must get the same operands in all 32 lanes of a warp, but "
                << "its " << operand.getType() << " may depend on the thread's "
                << "number; compute it from gpu.subgroup_id, or pass it "
                   "through gpu.shuffle idx";
}

void Converter::check(const Chain &chain) {
  Operation *first = chain.seeds.front();
  auto isLaunch = [](gpu::LaunchOp) { return WalkResult::interrupt(); };
  if (!isa<gpu::LaunchOp>(kernel) && kernel->walk(isLaunch).wasInterrupted())
    block(first) << "is in host code; move it into the gpu.launch";
  if (int64_t threads = countThreads(kernel); threads % kWarpSize)
    block(first) << "would be run by whole warps of 32 threads, but the block "
                 << "has " << threads;
  for (Operation *seed : chain.seeds) {
    auto op = dyn_cast<vector::ContractionOp>(seed);
    if (!op)
      continue;
    if (op.getKind() != vector::CombiningKind::ADD)
      block(op) << "combines with " << stringifyEnum(op.getKind())
                << ", but tensor cores only add";
    else if (!isa<VectorType>(op.getType()))
      block(op) << "gives a scalar, but tensor cores give matrices";
    else if (!getArithmetic(op))
      (block(op) << "multiplies " << op.getLhsType().getElementType()
                 << " into " << getElementTypeOrSelf(op.getType())
                 << ", for which there is no instruction")
              .attachNote()
          << describeInstructions();
    else if (Value mask = getEnclosingMask(op); mask && !getBox(mask))
      block(op) << "has a mask that is not a box; make it with "
                   "vector.create_mask or vector.constant_mask";
  }
  for (Operation *op : chain.blockers) {
    Operation *carrier =
        op->hasTrait<OpTrait::IsTerminator>() ? op->getParentOp() : op;
    if (isa<RegionBranchOpInterface>(carrier) || isa<BranchOpInterface>(op))
      block(op) << "passes a product on, which only scf.for and scf.if can; "
                   "for affine loops, run lower-affine first";
    else
      block(op) << "needs a whole vector in each thread, but a product is "
                   "spread over the warp; write the vector to memory, and read "
                   "back what this op needs";
  }
}

bool Converter::convert(const Chain &next, bool isQuiet) {
  chain = &next;
  std::array kept{created.size(), pieces.size(), slots.size(), fences.size()};
  check(next);
  for (Operation *op : next.writes)
    if (!isBlocked())
      convertWrite(op);
  if (!isBlocked()) {
    for (Operation *op : next.writes) {
      writes.insert(op);
      if (getEnclosingMask(op))
        writes.insert(op->getParentOp());
    }
    llvm::append_range(replaced, llvm::make_first_range(next.values));
    return true;
  }

  SmallVector<Operation *> undone = llvm::filter_to_vector(
      created.getArrayRef().drop_front(kept[0]),
      [&](Operation *op) { return !created.contains(op->getParentOp()); });
  for (Operation *op : undone) {
    op->dropAllDefinedValueUses();
    op->erase();
  }
  while (created.size() > kept[0])
    created.pop_back();
  while (pieces.size() > kept[1])
    pieces.pop_back();
  slots.truncate(kept[2]);
  fences.truncate(kept[3]);

  Diagnostic &reason = reasons.front();
  if (reason.getLocation() != next.seeds.front()->getLoc())
    reason.attachNote(next.seeds.front()->getLoc())
        << "so this contraction does not run on tensor cores";
  else
    reason.attachNote() << "so it does not run on tensor cores";
  if (!isQuiet)
    kernel->getContext()->getDiagEngine().emit(std::move(reason));
  reasons.clear();
  return false;
}

void Converter::convertWrite(Operation *op) {
  Transfer transfer = *Transfer::get(op);
  checkTogether(op);
  checkSize(transfer.vector, op, /*padded=*/0);
  if (isBlocked())
    return;
  b.setLoc(op->getLoc());
  b.setInsertionPoint(getEnclosingMask(op) ? op->getParentOp() : op);
  Lineage lineage = chain->values.lookup(transfer.vector);
  ArrayRef<int64_t> sizes = getSizes(transfer.vector);
  Piece piece{SmallVector<int64_t, 4>(sizes.size()), lineage.dims, {1, 1}};
  for (int axis : {0, 1})
    if (piece.dims[axis] != kNoDim)
      piece.shape[axis] =
          std::min(sizes[piece.dims[axis]], lineage.grain[axis]);
  planWrite(transfer.vector, lineage.seed, piece);

  Operation *before = WarpBarrierOp::create(b);
  for (int dim = 0; dim >= 0 && !isBlocked();) {
    write(transfer, piece);
    for (dim = sizes.size(); dim-- > 0; piece.corner[dim] = 0)
      if ((piece.corner[dim] += piece.getExtent(dim)) < sizes[dim])
        break;
  }
  fences.push_back({op, before, WarpBarrierOp::create(b)});
}

/// Each thread used to write the whole vector, and so could rely on its own
/// order of accesses. Now it needs a barrier to see the other lanes' parts.
void Converter::dropNeedlessFences(const SetVector<Value> &dead) {
  SmallVector<MemoryAccess> accesses;
  kernel->walk([&](Operation *op) {
    // Another thread may be rewriting a callee, so it is not read.
    if (isa<CallOpInterface>(op))
      accesses.append({{op, {}, true, true}, {op, {}, false, true}});
    else if (!created.contains(op) && !op->getNumRegions())
      collectAccesses(op, accesses);
  });
  auto mayRepeat = [&](Operation *first, Operation *second) {
    for (; first != kernel; first = first->getParentOp())
      if (!first->getBlock()->isEntryBlock() ||
          (isa<LoopLikeOpInterface>(first) && first->isAncestor(second)))
        return true;
    return false;
  };
  // A caller may touch the same memory.
  bool isHelper = !hasCollectiveStores && !isa<gpu::LaunchOp>(kernel) &&
                  !(isa<gpu::GPUFuncOp>(kernel) && isKernel(kernel));
  for (Fences &fence : fences) {
    auto own = llvm::find_if(accesses, [&](const MemoryAccess &access) {
      return access.op == fence.write;
    });
    bool needsBefore = isHelper, needsAfter = isHelper;
    for (const MemoryAccess &other : accesses) {
      if (writes.contains(other.op) || !mayAlias(*own, other))
        continue;
      bool repeats = mayRepeat(fence.write, other.op);
      bool isConverted = other.op->getNumResults() == 1 &&
                         dead.contains(other.op->getResult(0));
      needsBefore |= !isConverted && (repeats || &other < own);
      needsAfter |= repeats || &other > own;
    }
    for (auto [isNeeded, barrier] :
         {std::pair(needsBefore, fence.before), {needsAfter, fence.after}})
      if (!isNeeded)
        barrier->erase();
  }
}

LogicalResult Converter::finish() {
  SetVector<Value> dead = findDeadVectors(replaced, writes);
  dropNeedlessFences(dead);
  // Folding leaves constants behind.
  SmallVector<Operation *> scalars;
  kernel->walk([&](Operation *op) {
    if (created.contains(op) && !isa<UnrealizedConversionCastOp>(op) &&
        llvm::all_of(op->getResultTypes(),
                     [](Type type) { return type.isIntOrIndex(); }))
      scalars.push_back(op);
  });
  replaceChains(writes, dead, slots);
  for (Operation *op : llvm::reverse(scalars))
    if (!op->getNumRegions() && isOpTriviallyDead(op))
      op->erase();
  return success();
}
