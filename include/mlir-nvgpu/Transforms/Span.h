#ifndef MLIR_NVGPU_TRANSFORMS_SPAN_H
#define MLIR_NVGPU_TRANSFORMS_SPAN_H

#include "mlir/IR/Builders.h"

namespace mlir::nv {

/// The addresses from a memref's lowest byte to just past its highest.
struct Span {
  /// Whether `memref` is ranked and strided, and its elements' size is known.
  static bool canMeasure(Value memref);

  Span(ImplicitLocOpBuilder &builder, Value memref);

  Value first, end, isEmpty;
  /// The address of element 0, and the strides in bytes.
  SmallVector<Value> placement;
};

/// The bytes from one element to the next, with half a byte as a whole one.
int64_t getElementBytes(Value memref);

} // namespace mlir::nv

#endif
