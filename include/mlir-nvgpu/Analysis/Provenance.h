// Which memory a memref, a tensor map or a pointer stands for, through views,
// choices and loops.

#ifndef MLIR_NVGPU_ANALYSIS_PROVENANCE_H
#define MLIR_NVGPU_ANALYSIS_PROVENANCE_H

#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::nv {

/// The values of its own function that `value` is directly made from, or may
/// be. An allocation and an argument have none.
SmallVector<Value> getMemorySources(Value value);
/// The same, and what any call or launch passes in, or a callee returns.
SmallVector<Value> getMemorySourcesAcrossCalls(Value value);

/// `values`, and all that `getSources` leads to from them.
SetVector<Value> traceMemory(
    ArrayRef<Value> values,
    function_ref<SmallVector<Value>(Value)> getSources = getMemorySources);

/// The `func.call` and `gpu.launch_func` ops of `function`.
SmallVector<Operation *> findCallers(Operation *function);
/// What one of those passes as the arguments.
ValueRange getPassed(Operation *caller);

/// The operands through which `op` says that it writes.
SmallVector<Value, 1> getWrittenOperands(Operation *op);

/// Whether `root` is a global that nothing may write.
bool isConstantBuffer(Value root);

/// Null unless `value` is an argument of a function.
FunctionOpInterface getFunctionOfArgument(Value value);

} // namespace mlir::nv

#endif
