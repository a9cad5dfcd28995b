#ifndef MLIR_NVGPU_TRANSFORMS_RECORDEDTARGET_H
#define MLIR_NVGPU_TRANSFORMS_RECORDEDTARGET_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace mlir::nv {

/// The chip and PTX version that `nvgpu-check-target` put on `module`; null,
/// after an error, if that pass has not run.
NVVM::NVVMTargetAttr getRecordedTarget(gpu::GPUModuleOp module);
/// The same for the module round `op`, where it is no error to have none.
NVVM::NVVMTargetAttr findRecordedTarget(Operation *op);

} // namespace mlir::nv

#endif
