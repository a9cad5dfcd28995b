// What host code may do, and what it tells of the kernels, once all of those
// are in `device`.

#ifndef MLIR_NVGPU_LIB_TRANSFORMS_HOSTSIDE_H
#define MLIR_NVGPU_LIB_TRANSFORMS_HOSTSIDE_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::nv {

/// Refuses a launch of another module's kernel, or with an argument that cannot
/// be passed.
LogicalResult checkLaunches(ModuleOp module, gpu::GPUModuleOp device);

LogicalResult checkNoWmmaOnHost(ModuleOp module);

/// A kernel that every launch gives the same constant block size has that size,
/// and the driver holds later launches to it. Nothing holds them to the size of
/// a grid or a cluster, so a claim about those counts only if it is seen to
/// hold.
void recordLaunchSizes(ModuleOp module, gpu::GPUModuleOp device);

} // namespace mlir::nv

#endif
