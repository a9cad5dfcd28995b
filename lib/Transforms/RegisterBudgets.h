#ifndef MLIR_NVGPU_LIB_TRANSFORMS_REGISTERBUDGETS_H
#define MLIR_NVGPU_LIB_TRANSFORMS_REGISTERBUDGETS_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace mlir::nv {

/// Whether `op` is a `setmaxnreg`, of nvgpu or of NVVM.
bool changesBudget(Operation *op);

/// Records the budget that `kernel` starts with, for ptxas and the emulator.
/// Refuses those of its `changes` that are undefined or would wait forever.
LogicalResult budgetRegisters(gpu::GPUFuncOp kernel,
                              ArrayRef<Operation *> changes,
                              SymbolTable &symbols);

} // namespace mlir::nv

#endif
