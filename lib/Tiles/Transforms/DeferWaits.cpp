// A wgmma runs in the background until the first op that needs it done. What
// stands between the two overlaps with it:
//
//   scores = dot(q, k)         start
//   sums = dot(p, v, sums)     start
//   release(keys)              wait for all but one
//   p = softmax(scores)        runs beside the second product
//   release(values)            wait for all

#include "Stages.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::nv;

static bool isWgmma(Operation *op) {
  auto dot = dyn_cast<TileDotOp>(op);
  return dot && dot.getUnit() == DotUnit::WGMMA;
}

/// ptxas serialises every wgmma of a kernel if one runs across a call, and it
/// makes calls of the exact divisions and roots.
static bool mayCall(Operation *op) {
  using namespace arith;
  if (auto flags = dyn_cast<ArithFastMathInterface>(op);
      flags && flags.getFastMathFlagsAttr() &&
      bitEnumContainsAll(flags.getFastMathFlagsAttr().getValue(),
                         FastMathFlags::afn))
    return false;
  if (isa<DivSIOp, DivUIOp, FloorDivSIOp, CeilDivSIOp, CeilDivUIOp, RemSIOp,
          RemUIOp>(op))
    return !op->getOperand(1).getDefiningOp<ConstantOp>();
  if (isa<math::MathDialect>(op->getDialect()))
    return !isa<math::AbsFOp, math::CopySignOp, math::ExpOp, math::Exp2Op,
                math::FmaOp>(op);
  return isa<DivFOp, RemFOp>(op) ||
         !llvm::is_contained(
             {"affine", "arith", "memref", "nvgpu", "scf", "tensor", "vector"},
             op->getName().getDialectNamespace());
}

static bool mustWait(Operation *outer, TileDotOp dot) {
  auto readsRing = [&](Value ring) {
    return llvm::any_of(dot->getOperands(), [&](Value tile) {
      auto wait = getSharedRoot(tile).getDefiningOp<RingWaitOp>();
      return wait && wait.getRing() == ring;
    });
  };
  WalkResult walk = outer->walk([&](Operation *op) -> WalkResult {
    return failure(llvm::is_contained(op->getOperands(), dot.getD()) ||
                   (isa<RingReleaseOp>(op) && readsRing(op->getOperand(0))) ||
                   (isWgmma(op) && op != outer) || isa<RoleOp>(op) ||
                   mayCall(op));
  });
  return walk.wasInterrupted() || outer->hasTrait<OpTrait::IsTerminator>();
}

/// Whether `next` only adds to the result of `dot`, from the same slot. The
/// tensor core runs the two in order, and the wait of `next` serves both.
static bool continues(Operation *next, TileDotOp dot) {
  Operation *slot = getSharedRoot(dot.getB()).getDefiningOp();
  return isWgmma(next) && dot->hasOneUse() && next->getOperand(2) == dot &&
         llvm::all_of(
             ValueRange{dot.getA(), next->getOperand(0), next->getOperand(1)},
             [&](Value tile) {
               return getSharedRoot(tile).getDefiningOp() == slot;
             });
}

DenseMap<Operation *, DeferredWait> nv::deferWaits(Operation *kernel) {
  DenseMap<Operation *, DeferredWait> waits;
  kernel->walk([&](TileDotOp dot) {
    if (!isWgmma(dot))
      return;
    DeferredWait wait{dot->getNextNode(), 0};
    bool overlaps = false;
    for (; !mustWait(wait.before, dot);
         wait.before = wait.before->getNextNode()) {
      wait.pending += isWgmma(wait.before);
      overlaps |= !wait.before->hasTrait<OpTrait::ConstantLike>();
    }
    wait.isChained = continues(wait.before, dot);
    if (overlaps || wait.isChained)
      waits[dot] = wait;
  });
  return waits;
}
