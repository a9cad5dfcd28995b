#ifndef MLIR_NVGPU_TRANSFORMS_INLINING_H
#define MLIR_NVGPU_TRANSFORMS_INLINING_H

#include "mlir/IR/SymbolTable.h"

namespace mlir::nv {

/// Inlines the calls in `kernel`, as far as the callees allow. Each call then
/// has its own shared buffers, and the analyses see all of the kernel.
void inlineCalls(Operation *kernel, SymbolTable &symbols);

} // namespace mlir::nv

#endif
