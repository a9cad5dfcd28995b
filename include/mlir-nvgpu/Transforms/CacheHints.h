#ifndef MLIR_NVGPU_TRANSFORMS_CACHEHINTS_H
#define MLIR_NVGPU_TRANSFORMS_CACHEHINTS_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/StringRef.h"

namespace mlir::nv {

/// On a load or a store: one of PTX's eviction priorities for L1.
constexpr StringLiteral kCacheAttr = "nvgpu.cache";
constexpr StringLiteral kCacheHints[] = {"evict_first", "evict_last",
                                         "no_allocate"};

} // namespace mlir::nv

#endif
