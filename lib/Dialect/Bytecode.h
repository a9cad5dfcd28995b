#ifndef MLIR_NVGPU_LIB_DIALECT_BYTECODE_H
#define MLIR_NVGPU_LIB_DIALECT_BYTECODE_H

#include "mlir/IR/MLIRContext.h"

namespace mlir::nv {

/// Lets the ops that have more attributes than upstream's read its bytecode.
void setBytecodeReaders(MLIRContext *context);

} // namespace mlir::nv

#endif
