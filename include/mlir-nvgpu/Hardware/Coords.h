#ifndef MLIR_NVGPU_HARDWARE_COORDS_H
#define MLIR_NVGPU_HARDWARE_COORDS_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVector.h"

#include <string>

namespace mlir::nv {

/// A place in a tile of any rank, or a step between places. Axes past the last
/// are zero, so `Coords()` is the origin of every tile.
class Coords : public llvm::SmallVector<int64_t, 4> {
public:
  using SmallVector::SmallVector;

  static Coords along(int axis, int64_t distance);

  int64_t operator[](size_t axis) const {
    return axis < size() ? data()[axis] : 0;
  }
  int64_t &operator[](size_t axis) {
    if (axis >= size())
      resize(axis + 1);
    return data()[axis];
  }
  int getRank() const { return size(); }
  auto getAxes() const { return llvm::seq(getRank()); }
  /// The first axis that is not zero, or else the rank.
  int getAxis() const;
  bool isZero() const { return getAxis() == getRank(); }
  /// A copy that has `value` along `axis`.
  Coords with(int axis, int64_t value) const;

  Coords operator+(const Coords &other) const;
  Coords operator-(const Coords &other) const;
  Coords operator&(const Coords &other) const;
  Coords operator^(const Coords &other) const;
  Coords operator*(int64_t factor) const;
  int64_t dot(const Coords &other) const;
  bool operator==(const Coords &other) const;
  bool operator!=(const Coords &other) const { return !(*this == other); }
  /// In row-major order.
  bool operator<(const Coords &other) const;

  // Of a shape.
  int64_t getNumElements() const;
  Coords getRowMajorStrides() const;
  /// Whether a place that is not negative lies inside it.
  bool contains(const Coords &place) const;
  /// As in "4x8".
  std::string str() const;

  // Of a matrix.
  int64_t row() const { return (*this)[0]; }
  int64_t column() const { return (*this)[1]; }
  int64_t &row() { return (*this)[0]; }
  int64_t &column() { return (*this)[1]; }
  Coords transposedIf(bool flip) const {
    return flip ? Coords{column(), row()} : *this;
  }
};

/// The size of a tile along each of its axes.
using Shape = Coords;

/// The largest power of two that divides `extent`.
inline int64_t getEvenPart(int64_t extent) { return extent & -extent; }

} // namespace mlir::nv

#endif
