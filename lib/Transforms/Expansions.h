// Rewrites of ops that upstream converts to LLVM wrongly, or not at all.

#ifndef MLIR_NVGPU_LIB_TRANSFORMS_EXPANSIONS_H
#define MLIR_NVGPU_LIB_TRANSFORMS_EXPANSIONS_H

#include "mlir/IR/PatternMatch.h"

namespace mlir::nv {

void addFloatExpansions(RewritePatternSet &patterns);
void addGpuExpansions(RewritePatternSet &patterns);

void addTileOrderExpansion(RewritePatternSet &patterns);

} // namespace mlir::nv

#endif
