// One view of the four ops that move a register tile to or from a memref.

#ifndef MLIR_NVGPU_LIB_TILES_ANALYSIS_ACCESSES_H
#define MLIR_NVGPU_LIB_TILES_ANALYSIS_ACCESSES_H

#include "mlir-nvgpu/Dialect/NVGPU.h"

namespace mlir::nv {

struct TileAccess {
  /// Empty unless `op` is a load, a store, a gather or a scatter.
  static std::optional<TileAccess> of(Operation *op);

  bool isIndirect() const { return !offsets.empty() || mask; }
  bool hasOffsets(int64_t dim) const {
    return llvm::is_contained(offsetDims, dim);
  }
  /// Whether neighbours along the window's minor axis lie side by side.
  bool isContiguous() const {
    return window.getStride(window.getMinorAxis()) == 1;
  }

  Operation *op;
  Window window;
  Value tile;
  bool writes;
  std::optional<AtomicKind> reduction = {};
  SmallVector<Value> offsets = {};
  ArrayRef<int64_t> offsetDims = {};
  Value mask = {};
};

} // namespace mlir::nv

#endif
