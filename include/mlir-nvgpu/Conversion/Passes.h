#ifndef MLIR_NVGPU_CONVERSION_PASSES_H
#define MLIR_NVGPU_CONVERSION_PASSES_H

#include "mlir/Pass/Pass.h"

namespace mlir::nv {

#define GEN_PASS_DECL
#include "mlir-nvgpu/Conversion/Passes.h.inc"

#define GEN_PASS_REGISTRATION
#include "mlir-nvgpu/Conversion/Passes.h.inc"

} // namespace mlir::nv

#endif
