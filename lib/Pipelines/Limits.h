// Limits on what would overflow the stack, or compile for hours. Each check
// reports the first place past its limit.

#ifndef MLIR_NVGPU_LIB_PIPELINES_LIMITS_H
#define MLIR_NVGPU_LIB_PIPELINES_LIMITS_H

#include "mlir/IR/Operation.h"
#include "llvm/Support/MemoryBufferRef.h"

namespace mlir::nv {

/// The brackets of a text, by which MLIR's parser and the passes recurse.
LogicalResult checkNesting(llvm::MemoryBufferRef text);

/// The ops of each kernel, once its calls are inlined.
LogicalResult checkKernelSizes(Operation *root);

/// The factors of a transform sequence's unrolling.
LogicalResult checkUnrollFactors(Operation *root);

} // namespace mlir::nv

#endif
