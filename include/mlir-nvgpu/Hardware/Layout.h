// Where the elements of a tile live: in which warp, lane and register, or at
// which byte of swizzled shared memory.
//
// A layout maps a thread's number and a register's number to a place in a tile
// of any rank. It writes each number in *digits*, and gives each digit a step:
// how far the place moves when that digit grows by one. Nearly all digits are
// bits, whose steps are powers of two, so the map is linear over bits. This is
// the accumulator of mma m16n8, from the lowest bit:
//
//   threads:    (0,2) (0,4) (1,0) (2,0) (4,0)
//   registers:  (0,1) (8,0)
//
// Lane 5 has bits 0 and 2, and register 3 has both of its bits. So that
// register holds (0,2) + (1,0) + (0,1) + (8,0): row 9, column 3.
//
// Bits reach only powers of two. The odd factor of a size is one digit with a
// larger count, which repeats all that lies below it along its axis. Three
// warpgroups hold 192x176 scores, where 192 = 3 * 64 and 176 = 11 * 16, as
//
//   threads:    (0,2) (0,4) (1,0) (2,0) (4,0) (16,0) (32,0) (64,0)*3
//   registers:  (0,1) (0,8) (0,16)*11 (8,0)
//
// Thread 261 is 2 * 128 + 5, so it starts at 2 * (64,0) + (1,2). Register 47 is
// 44 + 3, where 44 = 2 * 2 * 11 is the place value of the last digit, so it
// adds (8,0) + (0,9), and holds row 137, column 11.
//
// The threads' digits are all that a register tile has to say: its registers
// take what those leave, in row-major order. A digit with no step makes copies,
// as do the threads past the last digit.
//
// Steps that share a bit combine by exclusive or, which only a swizzle needs.
// `IndexMap.h` carries a layout through reshapes, transposes and slices.

#ifndef MLIR_NVGPU_HARDWARE_LAYOUT_H
#define MLIR_NVGPU_HARDWARE_LAYOUT_H

#include "mlir-nvgpu/Hardware/Coords.h"
#include "mlir-nvgpu/Hardware/Targets.h"

namespace mlir::nv {

struct Digit {
  Digit(Coords step = {}, int64_t count = 2)
      : step(std::move(step)), count(count) {}

  bool isBit() const { return count == 2; }
  bool operator==(const Digit &other) const {
    return step == other.step && count == other.count;
  }

  Coords step;
  /// Two, or odd.
  int64_t count;
};

/// From the lowest. Those of a thread are the five bits of its lane, the bits
/// of its warp, and then the *parts*: odd digits that each cut an axis of the
/// tile into equal parts.
using Digits = llvm::SmallVector<Digit, 0>;
/// The steps of bits.
using Steps = llvm::SmallVector<Coords, 0>;

/// How far apart the first and the last number put their elements.
Coords getReach(llvm::ArrayRef<Digit> digits);

class Layout {
public:
  Layout() = default;
  /// The registers start with `registerBits`, and go on in row-major order.
  Layout(Shape shape, Digits threads, llvm::ArrayRef<Coords> registerBits = {});
  static Layout ofBits(Shape shape, llvm::ArrayRef<Coords> threadBits,
                       llvm::ArrayRef<Coords> registerBits = {});

  /// Whether `threads` leave each thread the same share of `shape`.
  static bool fits(const Shape &shape, llvm::ArrayRef<Digit> threads);

  /// The fragment of A or of an accumulator: four lanes share a row, each with
  /// `run` neighbouring elements of it. `rows` is 8, 16, or whole warpgroup
  /// slabs of 64.
  static Layout rowFragment(int64_t rows, int64_t columns, int run);

  /// Rows of `width` bytes under the swizzle of that width. The registers are
  /// the bytes of memory in address order. The hardware's `unit` is 16.
  static Layout swizzle(int width, int unit = kChunkBytes);

  const Shape &getShape() const { return shape; }
  llvm::ArrayRef<Digit> getThreads() const { return threads; }
  llvm::ArrayRef<Digit> getRegisters() const { return registers; }
  Coords locate(int64_t element, int64_t thread = 0) const;

  /// After which the copies start again.
  int64_t getNumThreads() const;
  /// The threads that hold different elements.
  int64_t getNumOwners() const;
  /// Of the threads' bits, without the parts.
  Steps getSteps() const;
  Coords getStep(size_t bit) const;
  /// The sum of those steps.
  Coords getMask() const;
  llvm::ArrayRef<Digit> getParts() const;

  int64_t getElementsPerThread() const;
  /// How many of them lie along each axis.
  Shape getHeldShape() const;
  /// Where the registers of thread 0 lie, and the reverse of that.
  llvm::SmallVector<Coords> getHeldPlaces() const;
  int64_t getRegister(const Coords &place) const;
  /// A thread's registers in the row-major order of their places.
  llvm::SmallVector<int64_t> getRowMajorElements() const;

  /// With rows and columns swapped, and the registers in the same order.
  Layout transposed() const;
  /// The same threads on another shape, which they fit. They hold copies along
  /// its axes of size 1.
  Layout withShape(Shape other) const;
  /// The same shape and parts, with other steps for the threads' bits.
  Layout withSteps(Steps steps) const;
  /// With copies in place of the steps along `axis`.
  Layout without(int axis) const;

  bool operator==(const Layout &other) const {
    return shape == other.shape && threads == other.threads &&
           registers == other.registers;
  }
  bool operator!=(const Layout &other) const { return !(*this == other); }

private:
  Shape shape;
  /// With no copies at the end, so that equal layouts have equal digits.
  Digits threads;
  Digits registers;
};

} // namespace mlir::nv

#endif
