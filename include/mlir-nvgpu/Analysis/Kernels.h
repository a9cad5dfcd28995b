// Kernels, in any of their forms.

#ifndef MLIR_NVGPU_ANALYSIS_KERNELS_H
#define MLIR_NVGPU_ANALYSIS_KERNELS_H

#include "mlir/IR/Builders.h"

namespace mlir::nv {

/// The `gpu.launch` or the function whose body holds `op`.
Operation *getEnclosingKernel(Operation *op);

/// Whether all threads of a block start at the top of `op`: it is a launch, a
/// kernel, or a function that holds no launch and that nothing calls.
bool isKernel(Operation *op);

/// The kernels in `root`, itself included.
SmallVector<Operation *> findKernels(Operation *root);

std::optional<std::array<int64_t, 3>> getBlockSize(Operation *kernel);
/// Zero unless it is a constant.
int64_t countThreads(Operation *kernel);
/// Empty unless the kernel is a launch with clusters of a constant size.
std::optional<std::array<int64_t, 3>> getClusterSize(Operation *kernel);

/// Whether `value` is one of a kernel's own shared buffers.
bool isWorkgroupAttribution(Value value);

/// The thread's number in its block, and the number of threads.
Value createThreadNumber(OpBuilder &builder, Location loc);
Value createThreadCount(OpBuilder &builder, Location loc);

} // namespace mlir::nv

#endif
