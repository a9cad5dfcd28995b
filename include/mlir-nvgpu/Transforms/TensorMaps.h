#ifndef MLIR_NVGPU_TRANSFORMS_TENSORMAPS_H
#define MLIR_NVGPU_TRANSFORMS_TENSORMAPS_H

#include "mlir/IR/Builders.h"

namespace mlir::nv {

/// Has the host check that TMA reaches all of `memref`. A tensor map allows
/// twice as much as its signed coordinates do.
void assertReachable(ImplicitLocOpBuilder &host, Value memref);

} // namespace mlir::nv

#endif
