#ifndef MLIR_NVGPU_LIB_PIPELINES_FOLDING_H
#define MLIR_NVGPU_LIB_PIPELINES_FOLDING_H

#include "mlir/Pass/Pass.h"

namespace mlir::nv {

/// One sweep of `canonicalize`, in linear time.
std::unique_ptr<Pass> createFolding();

} // namespace mlir::nv

#endif
