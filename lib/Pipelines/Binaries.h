// The passes with which `gpu-lower-to-nvvm-pipeline` ends as upstream's does:
// in a gpu.binary, and in host code that calls upstream's CUDA runtime.

#ifndef MLIR_NVGPU_LIB_PIPELINES_BINARIES_H
#define MLIR_NVGPU_LIB_PIPELINES_BINARIES_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Pass/Pass.h"

namespace mlir::nv {

struct BinaryOptions {
  gpu::CompilationTarget format;
  int ptxasLevel;
  std::string ptxasFlags;
};

/// Replaces each lowered gpu.module with a gpu.binary.
std::unique_ptr<Pass> createEmbedBinaries(BinaryOptions options);

/// Has kernels take a memref as one pointer.
std::unique_ptr<Pass> createUseBarePointers();

std::unique_ptr<Pass> createConvertHostForRunner(bool isHostBare,
                                                 bool areKernelsBare);

} // namespace mlir::nv

#endif
