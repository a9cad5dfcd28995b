#ifndef MLIR_NVGPU_LIB_TILES_LOWERING_CURSOR_H
#define MLIR_NVGPU_LIB_TILES_LOWERING_CURSOR_H

#include "TeamBuilder.h"

namespace mlir::nv {

/// Whether a tile of `shape` needs no test along a dimension of its memref.
bool isKnownInside(const Window &window, const Shape &shape, int64_t dim);

/// The thread's elements of a window, with the tests that keep them inside.
class Cursor {
public:
  /// Thread 0 is at the window's corner, and each digit adds its step.
  Cursor(TeamBuilder &builder, const Window &window, const Shape &shape,
         ArrayRef<Digit> threads, Value predicate = {});

  Address getAddress(const Coords &element);
  /// Null if it is known to be.
  Value isInside(const Coords &element);

private:
  struct Place {
    Value index, isInside;
  };
  Place getPlace(int axis, int64_t distance);

  TeamBuilder &builder;
  Window window;
  Value predicate;
  /// The distances that are inside; null along an axis that needs no test.
  SmallVector<std::pair<Value, Value>, 2> ranges;
  std::map<std::pair<int, int64_t>, Place> places;
};

} // namespace mlir::nv

#endif
