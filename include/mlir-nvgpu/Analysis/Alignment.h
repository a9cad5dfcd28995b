// Proves the alignment of addresses.

#ifndef MLIR_NVGPU_ANALYSIS_ALIGNMENT_H
#define MLIR_NVGPU_ANALYSIS_ALIGNMENT_H

#include "mlir-nvgpu/Analysis/LaneIndexing.h"
#include "mlir/IR/PatternMatch.h"

namespace mlir::nv {

/// What a kernel takes for granted of a memref that it is given.
constexpr int64_t kArgumentAlignment = 16;

/// On an argument, where each call checks it, or on the view of a repacked
/// copy.
constexpr StringLiteral kAlignedRowsAttr = "nvgpu.aligned_rows";

/// Whether `memref` has that promise: it has a unit stride, and its address,
/// its size along that stride and its other strides are positive multiples of
/// 16 bytes.
bool hasAlignedRows(Value memref);

/// Whether `memref` is of an argument with `nvgpu.odd_rows`: a hint that its
/// rows start anywhere, and are worth the code that realigns them.
bool hasOddRows(Value memref);

class AlignmentAnalysis {
public:
  /// The facts are those that hold at `user`.
  AlignmentAnalysis(const LaneIndexing &lanes, Operation *user)
      : lanes(lanes), user(user) {}

  /// A power of two that divides the address, in bytes.
  int64_t getAlignment(Value memref, ArrayRef<OpFoldResult> indices = {});
  /// The same for a step along a dimension.
  int64_t getStrideAlignment(Value memref, int64_t dim);

  /// The kernel arguments whose alignment the answers so far rest on.
  llvm::SmallSetVector<Value, 2> assumed;

private:
  int64_t getStartAlignment(Value memref);
  /// Empty if `memref` is not a view.
  std::optional<int64_t> getViewAlignment(Value memref);
  int64_t getSizeDivisor(Value memref, int64_t dim);

  const LaneIndexing &lanes;
  Operation *user;
};

/// States an argument's alignment at the top of its kernel, where the launch
/// finds and checks it.
void assumeAligned(RewriterBase &rewriter, Operation *kernel, Value argument);

} // namespace mlir::nv

#endif
