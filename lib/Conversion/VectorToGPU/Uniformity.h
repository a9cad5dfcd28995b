// Each thread runs a vector op for itself. A warp can share the work only if
// all of its lanes run the op together, on the same operands.

#ifndef MLIR_NVGPU_LIB_CONVERSION_VECTORTOGPU_UNIFORMITY_H
#define MLIR_NVGPU_LIB_CONVERSION_VECTORTOGPU_UNIFORMITY_H

#include "mlir-nvgpu/Analysis/LaneIndexing.h"

namespace mlir::nv {

class Uniformity {
public:
  explicit Uniformity(Operation *kernel);

  /// Whether `value` may differ between lanes. A function's arguments are its
  /// callers' concern.
  bool variesInWarp(Value value);

  /// A branch or loop around `op` that may split the warp, or null.
  Operation *findDivergence(Operation *op);

  const LaneIndexing lanes;

private:
  bool isLaneNumber(Value value) const;

  Operation *kernel;
  bool knowsBlockSize;
  DenseSet<Value> uniform;
};

} // namespace mlir::nv

#endif
