// The way from tile ops to the ops of each thread.

#ifndef MLIR_NVGPU_TILES_TILES_H
#define MLIR_NVGPU_TILES_TILES_H

#include "mlir-nvgpu/Hardware/Instructions.h"
#include "mlir/IR/Operation.h"

namespace mlir::nv {

/// `kernel` is a `gpu.launch` or a function.
LogicalResult chooseLayouts(Operation *kernel, bool report = false);
LogicalResult lowerTiles(Operation *kernel);
/// The same, as if all of the body were in an `each_warp` that whole warps
/// reach.
LogicalResult lowerTilesPerWarp(Operation *kernel);

/// The dense `mma.sync` that wastes least on a product of `shape` over `k`, or
/// null. Without `newest`, it is one of sm_80 if there is any.
const MmaInstruction *chooseMmaInstruction(Type a, Type b, Type c,
                                           std::optional<Sm> newest,
                                           Position shape, int64_t k);

} // namespace mlir::nv

#endif
