// How layouts pass through reshapes, transposes, slices, joins and broadcasts.

#ifndef MLIR_NVGPU_LIB_TILES_ANALYSIS_SHAPEOPS_H
#define MLIR_NVGPU_LIB_TILES_ANALYSIS_SHAPEOPS_H

#include "mlir-nvgpu/Dialect/NVGPU.h"
#include "mlir-nvgpu/Hardware/IndexMap.h"

namespace mlir::nv {

/// Whether each element of the result is one of an operand's. A `cluster_sum`
/// counts, as its layouts are those of a slice.
bool isShapeOp(Operation *op);

/// What joins an operand of such an op to its result.
class ShapeLink {
public:
  explicit ShapeLink(OpOperand &operand);

  /// The digits that need no data to move, if there are any.
  std::optional<Digits> toResult(ArrayRef<Digit> threads) const;
  std::optional<Digits> toOperand(ArrayRef<Digit> threads) const;

  Value operand, result;
  /// The operand of a join is a slice of the result. Any other is the base.
  bool isJoin;
  IndexMap map;
};

/// Whether a shape op has layouts for its operands that move no data, whatever
/// its result's is.
bool takesAnyLayout(Operation *op);
/// Whether it has them for this one.
bool takesLayout(Operation *op, ArrayRef<Digit> threads);
/// Whether its layouts, which are chosen, make it move data between threads.
bool movesData(Operation *op);

} // namespace mlir::nv

#endif
