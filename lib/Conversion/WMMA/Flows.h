// Groups the fragments that stand for one another, through loops, branches,
// calls and elementwise ops. NVIDIA's fragments are opaque, so all ops on a
// group must name the same instruction and the same layout.

#ifndef MLIR_NVGPU_LIB_CONVERSION_WMMA_FLOWS_H
#define MLIR_NVGPU_LIB_CONVERSION_WMMA_FLOWS_H

#include "Fragments.h"
#include "llvm/ADT/EquivalenceClasses.h"

namespace mlir::nv {

class FragmentFlows {
public:
  explicit FragmentFlows(ModuleOp module);

  /// The same value for all fragments of a group.
  Value getLeader(Value fragment) {
    return groups.getOrInsertLeaderValue(fragment);
  }

private:
  void join(ValueRange from, ValueRange to);
  void follow(Operation *op);

  llvm::EquivalenceClasses<Value> groups;
  SymbolTableCollection symbols;
};

} // namespace mlir::nv

#endif
