// Keeps host code inside its buffers: each access lies in its memref, and each
// view that the host accesses lies in the memref that it is taken from.

#ifndef MLIR_NVGPU_CONVERSION_HOSTBOUNDS_H
#define MLIR_NVGPU_CONVERSION_HOSTBOUNDS_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::nv {

/// On the `cf.assert` of such a check, whose failure is an error of its own
/// kind.
constexpr StringLiteral kBoundsCheckAttr = "nvgpu.bounds_check";

/// Runs before `nvgpu-simplify-for-llvm`, which turns views into arithmetic.
std::unique_ptr<Pass> createGuardHostViews();

/// Runs after it, when all accesses are to elements or to vectors of one axis.
void guardAccesses(ModuleOp module);

} // namespace mlir::nv

#endif
