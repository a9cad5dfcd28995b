#ifndef MLIR_NVGPU_LIB_TILES_BUFFERS_H
#define MLIR_NVGPU_LIB_TILES_BUFFERS_H

#include "mlir-nvgpu/Analysis/MemoryAccess.h"

namespace mlir::nv {

/// Whether a kernel may reach one buffer through both. What it is given, and
/// what it allocates, are distinct; what it chooses at run time may be any.
inline bool mayBeOneBuffer(Value a, Value b, Operation *kernel) {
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

} // namespace mlir::nv

#endif
