// Decisions about the arithmetic of kernels, which are made on the user's own
// ops, before any lowering copies or merges them.

#ifndef MLIR_NVGPU_TRANSFORMS_ARITHMETIC_H
#define MLIR_NVGPU_TRANSFORMS_ARITHMETIC_H

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Operation.h"

namespace mlir::nv {

/// Turns each `contract` product whose only use is a `contract` sum into a
/// `math.fma`, and takes the flag from the rest, which are then rounded.
void fuseProducts(Operation *root);

/// The type that `op` promises its operand to fit, if any. A promise is a bound
/// from below that never acts, so that analyses and folds need no new case:
///
///   %same = arith.maxsi %value, %lowest {nvgpu.fits = si32} : i64
IntegerType getTypeToFit(Operation *op);

/// Turns each promise about a value that the host knows into an assertion.
void checkIntegersOnHost(Operation *root);

} // namespace mlir::nv

#endif
