// Two of upstream's pattern sets match nvgpu ops by name, and would treat ours
// as their own classes. These stand in for them.

#ifndef MLIR_NVGPU_TRANSFORMS_MEMREFALIASES_H
#define MLIR_NVGPU_TRANSFORMS_MEMREFALIASES_H

#include "mlir/IR/PatternMatch.h"

namespace mlir::nv {

void addAliasFolding(RewritePatternSet &patterns);
void addAddressExtraction(RewritePatternSet &patterns);

} // namespace mlir::nv

#endif
