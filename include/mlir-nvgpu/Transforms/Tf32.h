// tf32x3, on vectors or on tiles.

#ifndef MLIR_NVGPU_TRANSFORMS_TF32_H
#define MLIR_NVGPU_TRANSFORMS_TF32_H

#include "mlir/IR/Builders.h"

namespace mlir::nv {

struct Tf32Parts {
  Value big, small;
};

Tf32Parts splitForTf32(ImplicitLocOpBuilder &builder, Value x);

/// `c` plus a sum of products of parts, which are halves of their operands.
Value addTf32Products(ImplicitLocOpBuilder &builder, Value sum, Value c);

/// `c` plus each `a * b`, from a `multiply` that computes `a * b + c` in tf32.
Value multiplyInThree(ImplicitLocOpBuilder &builder, ArrayRef<Tf32Parts> as,
                      ArrayRef<Tf32Parts> bs, Value c,
                      function_ref<Value(Value, Value, Value)> multiply);

} // namespace mlir::nv

#endif
