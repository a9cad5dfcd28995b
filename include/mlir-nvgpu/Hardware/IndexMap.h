// Where the elements of a *view* lie in its *base*: the tile of which it is a
// reshape, a transpose, a slice or a broadcast.
//
// Such an op moves no data if each thread holds the same elements of both
// tiles. Its layouts then have the same digits, with the steps carried through
// this map. Rotary embeddings take `x[:, 1::2]` of rows of 64, of which each
// thread has 8 neighbours:
//
//   x             threads (0,8) (0,16) (0,32) (1,0) ...
//   x[:, 1::2]    threads (0,4) (0,8)  (0,16) (1,0) ...
//
// So the slice is every second register. A thread bit with the step (0,1) has
// no such image, as half of the threads would hold nothing of the slice.

#ifndef MLIR_NVGPU_HARDWARE_INDEXMAP_H
#define MLIR_NVGPU_HARDWARE_INDEXMAP_H

#include "mlir-nvgpu/Hardware/Layout.h"

#include <optional>

namespace mlir::nv {

class IndexMap {
public:
  /// Both have the same elements in row-major order.
  static IndexMap reshape(Shape base, Shape view);
  /// Axis `i` of the view is axis `order[i]` of the base.
  static IndexMap transpose(Shape base, llvm::ArrayRef<int64_t> order);
  static IndexMap slice(Shape base, Shape view, Coords corner, Coords strides);
  static IndexMap broadcast(Shape base, Shape view);

  const Shape &getBase() const { return base; }
  const Shape &getView() const { return view; }

  /// The place in the base of a place in the view.
  Coords locate(const Coords &place) const;
  /// The axis of the base that an axis of the view is the whole of, if any.
  std::optional<int> findSameAxis(int axis) const;

  /// The digits with which the same threads hold the same elements of the
  /// other tile, if there are any. It is `padded` to that shape.
  std::optional<Digits> toBase(llvm::ArrayRef<Digit> threads,
                               const Shape &padded) const;
  std::optional<Digits> toView(llvm::ArrayRef<Digit> threads,
                               const Shape &padded) const;

private:
  IndexMap(Shape base, Shape view)
      : base(std::move(base)), view(std::move(view)) {}

  bool isReshape() const { return order.empty(); }
  std::optional<Coords> stepInBase(const Digit &digit) const;
  std::optional<Coords> stepInView(const Digit &digit) const;

  Shape base, view;
  /// By the axes of the view. All are empty for a reshape.
  Coords order, corner, strides;
};

} // namespace mlir::nv

#endif
