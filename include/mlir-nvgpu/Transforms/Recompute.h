#ifndef MLIR_NVGPU_TRANSFORMS_RECOMPUTE_H
#define MLIR_NVGPU_TRANSFORMS_RECOMPUTE_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::nv {

/// Copies what `value` is computed from inside `scope`; null if that is more
/// than pure scalar ops on what `mapping` has.
Value recompute(OpBuilder &builder, Value value, Operation *scope,
                IRMapping &mapping);
bool recomputeAll(OpBuilder &builder, ValueRange values, Operation *scope,
                  IRMapping &mapping);

} // namespace mlir::nv

#endif
