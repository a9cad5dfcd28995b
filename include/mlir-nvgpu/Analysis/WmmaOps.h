// Tells the gpu.subgroup_mma ops from others.

#ifndef MLIR_NVGPU_ANALYSIS_WMMAOPS_H
#define MLIR_NVGPU_ANALYSIS_WMMAOPS_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace mlir::nv {

inline bool isWmmaOp(Operation *op) {
  return op->getName().getStringRef().starts_with("gpu.subgroup_mma_");
}

/// Whether a whole warp must run `op` together.
inline bool isWmmaCollective(Operation *op) {
  return isa<gpu::SubgroupMmaComputeOp, gpu::SubgroupMmaLoadMatrixOp,
             gpu::SubgroupMmaStoreMatrixOp>(op);
}

} // namespace mlir::nv

#endif
