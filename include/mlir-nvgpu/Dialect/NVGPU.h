// The nvgpu dialect. Its C++ namespace is `mlir::nv`, because upstream's
// `mlir::nvgpu` is linked into the same library.

#ifndef MLIR_NVGPU_DIALECT_NVGPU_H
#define MLIR_NVGPU_DIALECT_NVGPU_H

#include "mlir-nvgpu/Dialect/Types.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "mlir-nvgpu/Dialect/Interfaces.h.inc"

#define GET_OP_CLASSES
#include "mlir-nvgpu/Dialect/Ops.h.inc"

#endif
