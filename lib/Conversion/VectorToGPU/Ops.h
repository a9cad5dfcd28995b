// The ops of a chain, each kind in the one form that the conversion needs.

#ifndef MLIR_NVGPU_LIB_CONVERSION_VECTORTOGPU_OPS_H
#define MLIR_NVGPU_LIB_CONVERSION_VECTORTOGPU_OPS_H

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::nv {

/// In place of a dimension: nothing changes along it.
constexpr int kNoDim = -1;
using DimPair = std::array<int, 2>;

inline ArrayRef<int64_t> getSizes(Value vector) {
  return cast<VectorType>(vector.getType()).getShape();
}
inline int findDim(ArrayRef<int> dims, int dim) {
  const int *found = llvm::find(dims, dim);
  return dim == kNoDim || found == dims.end() ? kNoDim : found - dims.begin();
}

/// A vector that only rearranges another: a transpose, a slice, a broadcast, a
/// change of unit dimensions, or the result of a `vector.mask`.
struct View {
  static std::optional<View> get(Value value);

  Value source;
  /// For each dimension of the source: the view's that runs along it, and where
  /// that starts.
  SmallVector<int> dims = {};
  SmallVector<int64_t> offsets = {};
};

/// A vector with a `part` in place of some of the elements of a `base`, as
/// unrolling leaves it. The part has the last dimensions.
struct Insertion {
  static std::optional<Insertion> get(Value value);

  int getShift() const { return getSizes(base).size() - getSizes(part).size(); }

  Value part, base;
  SmallVector<int64_t> offsets = {};
};

/// One of the values that an `scf.for` or an `scf.if` carries.
struct Slot {
  /// Of a result, or of a loop's argument.
  static std::optional<Slot> get(Value value);
  /// The one that an operand of a loop or of a yield goes to.
  static std::optional<Slot> fedBy(OpOperand &use);

  /// The result, and then a loop's argument.
  SmallVector<Value, 2> getValues() const;
  /// A loop's first and next value, or what the two branches yield.
  std::array<OpOperand *, 2> getSources() const;

  Operation *op;
  unsigned index;
};

/// A `vector.transfer_read`, `transfer_write`, `load` or `store`.
struct Transfer {
  static std::optional<Transfer> get(Operation *op);

  /// The dimension of the vector that one of the mask runs along.
  int getMaskedDim(int maskDim) const;

  Operation *op;
  Value vector, base;
  ValueRange indices;
  /// For each dimension of the vector, that of `base`, and whether the op
  /// promises to stay inside it.
  SmallVector<int> dims = {};
  SmallVector<bool> isInBounds = {};
  Value mask = {}, padding = {};
};

/// A `vector.contract` as matrix products: one of its iterators runs along the
/// rows, one along the columns and one along K. The rest are unrolled.
struct Product {
  explicit Product(vector::ContractionOp op);

  /// The dimensions of the result that are best taken as rows and columns.
  DimPair getMatrixDims() const;

  vector::ContractionOp op;
  /// The iterator of each dimension of the two inputs and of the accumulator.
  std::array<SmallVector<int>, 3> iterators;
  SmallVector<int64_t> sizes;
  SmallVector<int> reductions;
  int k = kNoDim;
};

/// An arith or math op on vectors, with one result.
bool isElementwise(Operation *op);

/// The mask of the `vector.mask` around `op`, or null.
Value getEnclosingMask(Operation *op);

/// How many elements are set along each dimension, if a mask is a box.
std::optional<SmallVector<OpFoldResult>> getBox(Value mask);

/// The scalar that all elements of a vector equal, or null.
OpFoldResult getSplat(Value vector);

} // namespace mlir::nv

#endif
