// What the conversions of kernels and of host code have in common.

#ifndef MLIR_NVGPU_LIB_CONVERSION_COMMONTOLLVM_H
#define MLIR_NVGPU_LIB_CONVERSION_COMMONTOLLVM_H

#include "Emitter.h"

namespace mlir::nv {

class Emitter;

/// On a gpu.module whose functions take each memref as one pointer.
constexpr StringLiteral kBarePointersAttribute = "nvgpu.bare_pointers";

/// Adds the patterns of arith, cf, func, index, math, memref, ub and vector to
/// `patterns`, and converts all of `root`. An op that stays is an error at its
/// line, which says that it cannot run in `where`.
LogicalResult convertAllToLLVM(Operation *root, LLVMTypeConverter &converter,
                               RewritePatternSet patterns,
                               const ConversionTarget &target, StringRef where);

/// Lowers a kernel's shared buffers to variables.
void addKernelAllocationLowerings(const LLVMTypeConverter &converter,
                                  RewritePatternSet &patterns);

/// Replaces an op by a branch, taken unless `condition` holds, to the code that
/// `stop` emits, which must not return.
LogicalResult replaceWithCheck(Emitter &emitter, Value condition,
                               function_ref<void()> stop);

} // namespace mlir::nv

#endif
