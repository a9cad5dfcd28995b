// Where the elements of a tile live: in which warp, lane and register, or at
// which byte of swizzled shared memory.
//
// A layout is linear over bits. Each bit of the register, lane and warp number
// has a basis, the position that this bit alone selects, and the bases of the
// set bits combine by XOR. The accumulator of mma m16n8 is
//
//   register bits: (0,1) (8,0)
//   lane bits:     (0,2) (0,4) (1,0) (2,0) (4,0)
//
// so register 3 of lane 5 holds (0,1) ^ (8,0) ^ (0,2) ^ (1,0) = row 9, column
// 3. The bases span one block. Further registers repeat the block, first along
// the columns and then along the rows, any whole number of times.

#ifndef MLIR_NVGPU_HARDWARE_LAYOUT_H
#define MLIR_NVGPU_HARDWARE_LAYOUT_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

namespace mlir::nv {

constexpr int kLaneBits = 5;
constexpr int kWarpSize = 1 << kLaneBits;
constexpr int kWarpgroupWarps = 4;
constexpr int kWarpgroupSize = kWarpSize * kWarpgroupWarps;

/// A place in a matrix, a step between places, or a shape.
struct Position {
  int64_t row = 0;
  int64_t column = 0;

  /// Axis 0 counts rows, and axis 1 columns.
  static Position along(int axis, int64_t distance) {
    return axis ? Position{0, distance} : Position{distance, 0};
  }
  int64_t &operator[](int axis) { return axis ? column : row; }
  int64_t operator[](int axis) const { return axis ? column : row; }
  int64_t getArea() const { return row * column; }
  bool isZero() const { return !row && !column; }
  Position transposedIf(bool flip) const {
    return flip ? Position{column, row} : *this;
  }
  Position operator+(Position b) const {
    return {row + b.row, column + b.column};
  }
  Position operator-(Position b) const {
    return {row - b.row, column - b.column};
  }
  Position operator&(Position b) const {
    return {row & b.row, column & b.column};
  }
  bool operator==(Position b) const { return (*this - b).isZero(); }
  bool operator!=(Position b) const { return !(*this == b); }
  bool operator<(Position b) const {
    return std::pair(row, column) < std::pair(b.row, b.column);
  }
};

inline llvm::hash_code hash_value(Position position) {
  return llvm::hash_combine(position.row, position.column);
}

class Layout {
public:
  using Bases = llvm::SmallVector<Position, 8>;

  Layout(Bases elementBases, Bases threadBases);

  /// The fragment of A or of an accumulator: four lanes share a row, each with
  /// `run` neighbouring elements of it. `rows` is 8, 16, or whole warpgroup
  /// slabs of 64.
  static Layout rowFragment(int64_t rows, int64_t columns, int run);

  /// Rows of `width` bytes under the swizzle of that width. The elements are
  /// the bytes of memory in address order. The hardware's `unit` is 16.
  static Layout swizzle(int width, int unit = 16);

  Layout transposed() const;

  /// This layout with its block repeated to fill `rows` x `columns`.
  Layout repeatedTo(int64_t rows, int64_t columns) const;

  Position getShape() const;
  int64_t getElementsPerThread() const;
  int getNumThreads() const { return 1 << threadBases.size(); }
  Position locate(int64_t element, int thread = 0) const;

  /// A thread's elements in the order of their positions, row by row.
  llvm::SmallVector<int64_t> getRowMajorElements() const;

  llvm::ArrayRef<Position> getElementBases() const { return elementBases; }
  /// The five lane bits, then the warp bits.
  llvm::ArrayRef<Position> getThreadBases() const { return threadBases; }

private:
  Bases elementBases;
  Bases threadBases;
  Position block;
  Position repeats{1, 1};
};

} // namespace mlir::nv

#endif
