#ifndef MLIR_NVGPU_LIB_DIALECT_BYTECODE_H
#define MLIR_NVGPU_LIB_DIALECT_BYTECODE_H

#include "mlir/IR/MLIRContext.h"

namespace mlir::nv {

/// Lets the ops that have more attributes than they have upstream, or had in
/// release 0.1, read the bytecode from there.
void setBytecodeReaders(MLIRContext *context);

} // namespace mlir::nv

#endif
