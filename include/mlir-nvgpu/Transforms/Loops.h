#ifndef MLIR_NVGPU_TRANSFORMS_LOOPS_H
#define MLIR_NVGPU_TRANSFORMS_LOOPS_H

#include "mlir/IR/PatternMatch.h"

namespace mlir::nv {

/// On an scf.for that neither LLVM nor ptxas is to unroll.
constexpr StringLiteral kRolledAttribute = "nvgpu.rolled";

/// Turns a linalg op into loops. If there is a `worker`, it runs its share of
/// the parallel iterations, as one of `workers`.
LogicalResult lowerToLoops(RewriterBase &rewriter, Operation *structured,
                           Value worker, Value workers);

} // namespace mlir::nv

#endif
