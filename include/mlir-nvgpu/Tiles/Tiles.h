// The way from tile ops to the ops of each thread.

#ifndef MLIR_NVGPU_TILES_TILES_H
#define MLIR_NVGPU_TILES_TILES_H

#include "mlir-nvgpu/Hardware/Instructions.h"
#include "mlir/IR/Operation.h"

namespace mlir::nv {

/// On the `scf.if` of a role whose first region whole warpgroups enter.
constexpr StringLiteral kWarpgroupsAttr = "nvgpu.whole_warpgroups";

/// `kernel` is a `gpu.launch` or a function.
LogicalResult chooseLayouts(Operation *kernel, bool report = false);
LogicalResult lowerTiles(Operation *kernel);
/// The same, as if all of the body were in an `each_warp` that whole warps
/// reach.
LogicalResult lowerTilesPerWarp(Operation *kernel);

} // namespace mlir::nv

#endif
