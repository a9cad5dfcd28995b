// Where a team must wait for itself before it touches memory.

#ifndef MLIR_NVGPU_LIB_TILES_ANALYSIS_ORDERING_H
#define MLIR_NVGPU_LIB_TILES_ANALYSIS_ORDERING_H

#include "SharedUses.h"

namespace mlir::nv {

/// The ops that may meet an earlier access of another thread of their team.
SetVector<Operation *> findOrderedAccesses(Operation *kernel);

} // namespace mlir::nv

#endif
