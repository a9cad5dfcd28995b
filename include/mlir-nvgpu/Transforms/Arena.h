#ifndef MLIR_NVGPU_TRANSFORMS_ARENA_H
#define MLIR_NVGPU_TRANSFORMS_ARENA_H

#include "mlir/IR/Builders.h"

namespace mlir::nv {

/// A byte buffer in shared memory: the launch's dynamic one, if that is free.
Value createArena(OpBuilder &builder, Operation *kernel, int64_t bytes,
                  int64_t alignment);

} // namespace mlir::nv

#endif
