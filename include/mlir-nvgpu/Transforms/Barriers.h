#ifndef MLIR_NVGPU_TRANSFORMS_BARRIERS_H
#define MLIR_NVGPU_TRANSFORMS_BARRIERS_H

#include "mlir-nvgpu/Analysis/MemoryAccess.h"

namespace mlir::nv {

/// Adds the barriers and fences for the hazards between those pairs of accesses
/// to shared memory that `isOfInterest`.
LogicalResult
insertBarriers(Operation *kernel,
               function_ref<bool(const MemoryAccess &, const MemoryAccess &)>
                   isOfInterest);

} // namespace mlir::nv

#endif
