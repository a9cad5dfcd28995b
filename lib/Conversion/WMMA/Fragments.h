// What the lowerings of gpu.subgroup_mma ops have in common: each fragment
// becomes the vector of the elements that one lane holds.

#ifndef MLIR_NVGPU_LIB_CONVERSION_WMMA_FRAGMENTS_H
#define MLIR_NVGPU_LIB_CONVERSION_WMMA_FRAGMENTS_H

#include "mlir-nvgpu/Analysis/WmmaOps.h"
#include "mlir-nvgpu/Conversion/WMMA.h"

namespace mlir::nv {

using FragmentType = gpu::MMAMatrixType;
using ComputeOp = gpu::SubgroupMmaComputeOp;

MmaOperand getRole(FragmentType type);
inline Shape getShape(FragmentType type) {
  return {type.getShape()[0], type.getShape()[1]};
}
inline FragmentType getFragmentType(Value fragment) {
  return cast<FragmentType>(fragment.getType());
}
inline int64_t getElementBytes(FragmentType type) {
  return type.getElementType().getIntOrFloatBitWidth() / 8;
}
/// What the hardware takes the elements for.
Scalar getFragmentScalar(FragmentType type, bool isBf16);

/// A load or a store. The matrix lies in memory as lines of adjacent elements,
/// `lead` apart: its rows, or its columns if `isTransposed`.
struct FragmentAccess {
  static std::optional<FragmentAccess> get(Operation *op);

  /// The number of lines, and the elements in each.
  Shape getLines() const { return getShape(type).transposedIf(isTransposed); }

  Operation *op;
  Value fragment;
  FragmentType type;
  TypedValue<MemRefType> memref;
  ValueRange indices;
  int64_t lead;
  bool isTransposed;
};

/// The first of the chip's instructions that has this fragment, or that does
/// this product; null if there is none.
const WmmaInstruction *findInstruction(StringRef chip, FragmentType type);
const WmmaInstruction *findInstruction(StringRef chip, ComputeOp op);

/// Refuses what is wrong with a WMMA op on this chip.
LogicalResult checkWmmaOp(Operation *op, StringRef chip);
LogicalResult checkAccess(const FragmentAccess &access, StringRef chip);

/// The arith op behind a `gpu.subgroup_mma_elementwise`, on scalars or vectors.
Value createElementwise(ImplicitLocOpBuilder &b, gpu::MMAElementwiseOp kind,
                        Type result, ValueRange operands);

class FragmentLowering {
public:
  virtual ~FragmentLowering() = default;

  /// Checks and lowers all WMMA ops and types in `module`.
  LogicalResult run(ModuleOp module, StringRef chip);

protected:
  /// The i-th element of an accumulator is at `first + i * step` of `size`.
  struct Slots {
    int64_t size, first = 0, step = 1;
  };

  VectorType getHeldType(FragmentType type) const;

  virtual Slots getSlots(FragmentType type) const = 0;
  /// Sees all of the ops, once each has passed `checkWmmaOp`.
  virtual LogicalResult prepare(ModuleOp module, ArrayRef<Operation *> ops) = 0;
  virtual Value load(ImplicitLocOpBuilder &b, const FragmentAccess &access) = 0;
  virtual void store(ImplicitLocOpBuilder &b, const FragmentAccess &access,
                     Value held) = 0;
  virtual Value multiply(ImplicitLocOpBuilder &b, ComputeOp op, Value left,
                         Value right, Value addend) = 0;

private:
  Value lower(ImplicitLocOpBuilder &b, Operation *op, ValueRange held);
  Value lowerElementwise(ImplicitLocOpBuilder &b,
                         gpu::SubgroupMmaElementwiseOp op, ValueRange held);
};

/// The bits of a vector of f16 as bf16, or the reverse.
Value swapHalfFormat(ImplicitLocOpBuilder &b, Value vector);

} // namespace mlir::nv

#endif
