#ifndef MLIR_NVGPU_LIB_TILES_ANALYSIS_BUFFERS_H
#define MLIR_NVGPU_LIB_TILES_ANALYSIS_BUFFERS_H

#include "mlir-nvgpu/Analysis/MemoryAccess.h"

namespace mlir::nv {

/// Whether a kernel may reach one buffer through both. What it is given, and
/// what it allocates, are distinct; what it chooses at run time may be any.
inline bool mayHaveOneRoot(Value a, Value b, Operation *kernel) {
  auto isChosen = [&](Value root) {
    Operation *source = root.getDefiningOp();
    if (!source)
      return kernel->isProperAncestor(root.getParentBlock()->getParentOp());
    return kernel->isProperAncestor(source) &&
           (source->getNumRegions() ||
            llvm::any_of(source->getOperandTypes(),
                         llvm::IsaPred<BaseMemRefType>));
  };
  a = getRoot(a), b = getRoot(b);
  return a == b || isChosen(a) || isChosen(b);
}

/// Whether the host may give one and the same view as these two buffers.
bool mayBeSameView(Value a, Value b, Operation *kernel);

/// Whether a team's accesses through the two must keep their order.
inline bool mayBeOneBuffer(Value a, Value b, Operation *kernel) {
  return mayHaveOneRoot(a, b, kernel) ||
         mayBeSameView(getRoot(a), getRoot(b), kernel);
}

/// Whether any op of `kernel` may write the buffer behind `memref`.
bool isWritten(Value memref, Operation *kernel);

/// Has each launch of `kernel` require what the functions above assume: that no
/// buffer that it writes overlaps another, unless they are the same view.
void requireSeparateBuffers(Operation *kernel);

} // namespace mlir::nv

#endif
