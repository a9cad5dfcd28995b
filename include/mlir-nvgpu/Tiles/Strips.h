// Computes a strip of a tile from strips of what the tile is computed from.

#ifndef MLIR_NVGPU_TILES_STRIPS_H
#define MLIR_NVGPU_TILES_STRIPS_H

#include "mlir-nvgpu/Dialect/NVGPU.h"
#include <map>

namespace mlir::nv {

struct Strip {
  /// The part of `tile` that is broadcast to this strip.
  Strip within(Type tile) const;
  /// Of a matrix.
  Strip transposed() const {
    return {shape.transposedIf(true), {corner[1], corner[0]}};
  }
  /// The type of this strip of a register tile or a shared tile.
  Type of(Type tile) const;

  Shape shape;
  SmallVector<OpFoldResult, 2> corner;
};

/// Whether `StripBuilder` can repeat `op` on a strip.
bool worksOnStrips(Operation *op);

class StripBuilder {
public:
  /// Gives the strip of a tile that is not to be computed again, or else null.
  using Slicer = function_ref<Value(Value, const Strip &)>;

  StripBuilder(OpBuilder &builder, Slicer slice)
      : builder(builder), slice(slice) {}

  Value get(Value tile, Strip strip);
  /// Stores a strip of each, after all their loads.
  void store(ArrayRef<TileStoreOp> stores, ArrayRef<Strip> strips);

private:
  SmallVector<Value> moveCorner(Location loc, Window window,
                                const Strip &strip);
  Value repeat(Operation *op, const Strip &strip);

  OpBuilder &builder;
  Slicer slice;
  /// By the tile, and the type and the corner of its strip.
  std::map<std::vector<const void *>, Value> made;
};

} // namespace mlir::nv

#endif
