#ifndef MLIR_NVGPU_LIB_CONVERSION_HOSTGUARDS_H
#define MLIR_NVGPU_LIB_CONVERSION_HOSTGUARDS_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::nv {

/// Adds assertions before the host ops that would otherwise end the process on
/// a bad value, and refuses buffers that would overflow its stack.
LogicalResult guardHostCode(ModuleOp module);

} // namespace mlir::nv

#endif
