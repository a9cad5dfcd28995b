// `gpu-lower-to-nvvm-pipeline` ends as upstream's does, in a gpu.binary.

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

} // namespace mlir::nv

#endif
