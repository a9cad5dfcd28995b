// The nvgpu dialect. Its C++ namespace is `mlir::nv`, because upstream's
// `mlir::nvgpu` is linked into the same library.

#ifndef MLIR_NVGPU_DIALECT_NVGPU_H
#define MLIR_NVGPU_DIALECT_NVGPU_H

#include "mlir-nvgpu/Dialect/Types.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace mlir::nv {

/// Marks the ops that a team runs together.
template <typename Op>
struct TileLevel : OpTrait::TraitBase<Op, TileLevel> {};

/// Where a tile lies in a memref.
struct Window {
  Window(TypedValue<MemRefType> memref, ValueRange indices,
         std::optional<ArrayRef<int64_t>> dims);

  /// The stride along an axis of the tile: dynamic, or 0 if it has no
  /// dimension.
  int64_t getStride(int axis) const;
  /// The axis of the tile that is most likely contiguous in memory.
  int getMinorAxis() const;
  bool operator==(const Window &other) const {
    return memref == other.memref && indices == other.indices &&
           dims == other.dims;
  }

  TypedValue<MemRefType> memref;
  SmallVector<Value> indices;
  /// The dimension that each axis of the tile runs along, or -1.
  std::array<int64_t, 2> dims;
};

} // namespace mlir::nv

#include "mlir-nvgpu/Dialect/Interfaces.h.inc"

#define GET_OP_CLASSES
#include "mlir-nvgpu/Dialect/Ops.h.inc"

#endif
