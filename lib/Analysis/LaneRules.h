// The `LaneFacts` of one value, given those of what it is made from.

#ifndef MLIR_NVGPU_LIB_ANALYSIS_LANERULES_H
#define MLIR_NVGPU_LIB_ANALYSIS_LANERULES_H

#include "mlir-nvgpu/Analysis/LaneFacts.h"
#include "mlir/IR/Operation.h"

namespace mlir::nv {

LaneFacts evaluateResult(Operation *op, ArrayRef<LaneFacts> in);

/// Of the counter of an `scf.for` or an `affine.for`, given its bounds and
/// step.
LaneFacts evaluateCounter(Operation *loop, ArrayRef<LaneFacts> control);

/// Of a value that nothing flows into, such as an argument of one of the
/// `kernels`.
LaneFacts getEntryFacts(Value value, const DenseSet<Operation *> &kernels);

} // namespace mlir::nv

#endif
