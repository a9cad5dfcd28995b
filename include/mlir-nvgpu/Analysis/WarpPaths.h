// Which of some ops each warp of a kernel comes to, and in what order.

#ifndef MLIR_NVGPU_ANALYSIS_WARPPATHS_H
#define MLIR_NVGPU_ANALYSIS_WARPPATHS_H

#include "mlir/IR/SymbolTable.h"

namespace mlir::nv {

struct Visit {
  bool isCertain() const { return conditions.empty(); }
  bool operator==(const Visit &other) const {
    return op == other.op && conditions == other.conditions;
  }

  Operation *op;
  /// The regions on the way to `op` in which data, or a loop's trips, decide
  /// what runs.
  SmallVector<Region *> conditions;
};
using WarpPath = SmallVector<Visit>;

/// For each warp of `kernel`, whose block size is a constant, those of `ops`
/// that its first lane may run. A branch on the thread's number is followed.
/// Of the other branches and loops, the regions in `entered` count as taken.
SmallVector<WarpPath> findWarpPaths(Operation *kernel,
                                    ArrayRef<Operation *> ops,
                                    SymbolTable &symbols,
                                    ArrayRef<Region *> entered = {});

} // namespace mlir::nv

#endif
