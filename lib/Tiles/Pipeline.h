// The order of the stages, and how one of them runs on its own.

#ifndef MLIR_NVGPU_LIB_TILES_PIPELINE_H
#define MLIR_NVGPU_LIB_TILES_PIPELINE_H

#include "mlir/IR/Operation.h"

namespace mlir::nv {

/// Runs the stage of the pass called `name`, after those of `chooseLayouts`
/// that come before it. They give it the IR that it expects, and leave as it is
/// what has been through them.
LogicalResult runStage(Operation *kernel, StringRef name);

} // namespace mlir::nv

#endif
