// How far each axis of each tile is rounded up.
//
// A layout spreads only the even part of a size over the threads, so a row of
// 1,000 would keep 8 threads busy, and one of 1,023 a single one. Tensor cores
// take multiples of their instruction, and copy engines whole chunks.
//
// An op *ties* the axes that must stay equal, such as the rows of A and of C.
// Tied axes are padded together, in registers and in shared memory.

#ifndef MLIR_NVGPU_LIB_TILES_ANALYSIS_PADDING_H
#define MLIR_NVGPU_LIB_TILES_ANALYSIS_PADDING_H

#include "Team.h"
#include "llvm/ADT/IntEqClasses.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::nv {

class Padding {
public:
  explicit Padding(ArrayRef<Operation *> ops);

  /// Whether any of the ops could need padding, which is quick to tell.
  static bool isWorthFinding(ArrayRef<Operation *> ops);

  /// Of a register tile, a shared tile, or tile `number` of a ring.
  Shape getUnpadded(Value tile, unsigned number = 0) const;
  Shape getPadded(Value tile, unsigned number = 0) const;
  bool isEmpty() const;

  /// Whether an axis that the product needs padded is tied to one that cannot
  /// be.
  bool isStuck(TileDotOp dot) const;

private:
  /// What tied axes have in common.
  struct Axis {
    int64_t size, padded = size, multiple = 1;
    bool isFixed = false, isAtTensorCores = false;
    /// Whether padding would cost more than spreading it saves.
    bool isCostly = false;
  };

  unsigned add(Value tile);
  Axis &get(Value tile, int axis) {
    unsigned number = add(tile) + axis;
    return axes[ties.findLeader(number)];
  }
  void tie(Value tile, int axis, Value other, int otherAxis);
  void tie(Value tile, Value other, unsigned otherNumber = 0);
  void fix(Value tile);
  void require(Value tile, int axis, int64_t multiple);

  void addRules(Operation *op);
  void addShapeRules(Operation *op);
  void addRules(TileDotOp dot);
  void addRules(RingFillOp fill);

  Shape get(Value tile, unsigned number, int64_t Axis::*size) const;
  int64_t getShare(const Axis &axis);
  int64_t countSharedBytes() const;
  void spreadOverThreads(Axis &axis);

  /// Each tile's first entry in `axes`. A ring has two for each of its tiles.
  llvm::MapVector<Value, unsigned> firstAxes;
  SmallVector<Axis> axes;
  llvm::IntEqClasses ties;
};

} // namespace mlir::nv

#endif
