// Upstream unrolls by any factor, until memory runs out. The linker sends the
// calls of its passes and transform ops here, where a loop that would grow past
// the limit on a kernel is declined.

#include "Limits.h"
#include "mlir/Dialect/Affine/Analysis/LoopAnalysis.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/LoopUtils.h"
#include "mlir/Dialect/SCF/Utils/Utils.h"

using namespace mlir;
using affine::AffineForOp;
using Annotator = function_ref<void(unsigned, Operation *, OpBuilder)>;

static bool fits(Operation *loop, uint64_t copies) {
  uint64_t ops = 0;
  loop->getRegion(0).walk([&](Operation *) { ++ops; });
  if (copies <= 1 || copies <= nv::kMaxKernelOps / ops)
    return true;
  // The passes on affine loops go on to succeed.
  (isa<AffineForOp>(loop) ? emitWarning(loop->getLoc())
                          : emitError(loop->getLoc()))
      << "this loop is not unrolled: it would have " << copies << " copies of "
      << ops << " ops, but the limit is " << nv::kMaxKernelOps
      << " ops; unroll by less";
  return false;
}

/// An affine loop is never copied more often than it runs.
static bool affineFits(AffineForOp loop, uint64_t factor) {
  return fits(
      loop,
      std::min(factor, affine::getConstantTripCount(loop).value_or(factor)));
}

/// Declares `name`, which gets the calls of `upstream`, and `name##Upstream`.
#define WRAP(name, upstream, symbol)                                           \
  decltype(upstream) name asm("__wrap_" symbol),                               \
      name##Upstream asm("__real_" symbol)

WRAP(unroll, loopUnrollByFactor,
     "_ZN4mlir18loopUnrollByFactorENS_3scf5ForOpEmN4llvm12function_refIFvjPNS_"
     "9OperationENS_9OpBuilderEEEE");
FailureOr<UnrolledLoopInfo> unroll(scf::ForOp loop, uint64_t factor,
                                   Annotator annotate) {
  if (!fits(loop, factor))
    return failure();
  return unrollUpstream(loop, factor, annotate);
}

WRAP(jam, loopUnrollJamByFactor,
     "_ZN4mlir21loopUnrollJamByFactorENS_3scf5ForOpEm");
LogicalResult jam(scf::ForOp loop, uint64_t factor) {
  return fits(loop, factor) ? jamUpstream(loop, factor) : failure();
}

WRAP(unrollAffine, affine::loopUnrollByFactor,
     "_ZN4mlir6affine18loopUnrollByFactorENS0_11AffineForOpEmN4llvm12function_"
     "refIFvjPNS_9OperationENS_9OpBuilderEEEEb");
LogicalResult unrollAffine(AffineForOp loop, uint64_t factor,
                           Annotator annotate, bool unrollsRest) {
  return affineFits(loop, factor)
             ? unrollAffineUpstream(loop, factor, annotate, unrollsRest)
             : failure();
}

WRAP(jamAffine, affine::loopUnrollJamByFactor,
     "_ZN4mlir6affine21loopUnrollJamByFactorENS0_11AffineForOpEm");
LogicalResult jamAffine(AffineForOp loop, uint64_t factor) {
  return affineFits(loop, factor) ? jamAffineUpstream(loop, factor) : failure();
}

WRAP(unrollUpTo, affine::loopUnrollUpToFactor,
     "_ZN4mlir6affine20loopUnrollUpToFactorENS0_11AffineForOpEm");
LogicalResult unrollUpTo(AffineForOp loop, uint64_t factor) {
  return affineFits(loop, factor) ? unrollUpToUpstream(loop, factor)
                                  : failure();
}

WRAP(unrollFully, affine::loopUnrollFull,
     "_ZN4mlir6affine14loopUnrollFullENS0_11AffineForOpE");
LogicalResult unrollFully(AffineForOp loop) {
  return fits(loop, affine::getConstantTripCount(loop).value_or(0))
             ? unrollFullyUpstream(loop)
             : failure();
}
