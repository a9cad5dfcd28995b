#ifndef MLIR_NVGPU_CONVERSION_PASSES_H
#define MLIR_NVGPU_CONVERSION_PASSES_H

#include "mlir/Pass/Pass.h"

namespace mlir::nv {

#define GEN_PASS_DECL
#include "mlir-nvgpu/Conversion/Passes.h.inc"

#define GEN_PASS_REGISTRATION
#include "mlir-nvgpu/Conversion/Passes.h.inc"

/// Has kernels take a memref as one pointer.
std::unique_ptr<Pass> createUseBarePointers();

/// Lowers host code to calls of upstream's CUDA runtime.
std::unique_ptr<Pass> createConvertHostForRunner(bool isHostBare,
                                                 bool areKernelsBare);

} // namespace mlir::nv

#endif
