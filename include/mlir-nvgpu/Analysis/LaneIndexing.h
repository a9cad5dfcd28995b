// Finds the `LaneFacts` of every value in a function.

#ifndef MLIR_NVGPU_ANALYSIS_LANEINDEXING_H
#define MLIR_NVGPU_ANALYSIS_LANEINDEXING_H

#include "mlir-nvgpu/Analysis/LaneFacts.h"
#include "mlir/Analysis/DataFlowFramework.h"
#include "mlir/IR/OpDefinition.h"

namespace mlir::nv {

class LaneIndexing {
public:
  /// Analyses the function that holds `op`, or all those in it.
  /// Unless it `readsCallers`, which a pass on one function must not do, it
  /// takes a `func.func` for a helper, whose arguments may differ between
  /// threads.
  explicit LaneIndexing(Operation *op, bool readsCallers = true);

  /// Nothing is known of a value that was made after the analysis.
  LaneFacts get(OpFoldResult value) const;

  /// Whether each group of `threads` takes the same way through `op`'s regions.
  bool hasUniformControl(Operation *op, int64_t threads = 1024) const;
  /// Whether either all threads of a block reach `op`, or none.
  bool isReachedTogether(Operation *op) const;
  /// Whether they also all give it the same operands.
  bool isCollective(Operation *op) const;

private:
  DenseSet<Operation *> kernels;
  DataFlowSolver solver;
};

} // namespace mlir::nv

#endif
