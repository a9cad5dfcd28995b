// A chain is a set of contractions with all that is computed from them. Once
// they are spread over a warp, no thread has those values whole, so a chain
// converts as a whole or not at all. What only feeds it is no part of it: a
// read or a constant that two chains share does not tie them together.

#ifndef MLIR_NVGPU_LIB_CONVERSION_VECTORTOGPU_CHAINS_H
#define MLIR_NVGPU_LIB_CONVERSION_VECTORTOGPU_CHAINS_H

#include "Ops.h"

namespace mlir::nv {

/// The op that a value comes from, and which of the value's dimensions are that
/// op's rows and columns.
struct Lineage {
  Operation *seed;
  DimPair dims;
  /// The rows and columns of the parts that the value is put together from.
  std::array<int64_t, 2> grain = {INT64_MAX, INT64_MAX};
};

struct Chain {
  SmallVector<Operation *> seeds, writes;
  /// The ops that need one of its values whole.
  SmallVector<Operation *> blockers;
  llvm::MapVector<Value, Lineage> values;
};

/// The chains that start at `seeds`, which are contractions, or elementwise ops
/// on matrices.
SmallVector<Chain, 0> findChains(ArrayRef<Operation *> seeds);

/// A new value for an `scf.for` or an `scf.if` to carry. `values` stand in for
/// its `Slot::getValues` until the op is rebuilt.
struct NewSlot {
  Operation *op;
  SmallVector<Value, 2> values;
  std::array<Value, 2> sources;
};

/// The vectors among `roots`, and those behind them, that only they and the
/// `writes` use.
SetVector<Value> findDeadVectors(ArrayRef<Value> roots,
                                 const SetVector<Operation *> &writes);

/// Erases the `writes` and the `dead` values, and adds the `slots`.
void replaceChains(const SetVector<Operation *> &writes,
                   const SetVector<Value> &dead, ArrayRef<NewSlot> slots);

} // namespace mlir::nv

#endif
