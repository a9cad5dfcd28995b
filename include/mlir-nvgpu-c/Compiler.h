// The C API of the compiler.

#ifndef MLIR_NVGPU_C_COMPILER_H
#define MLIR_NVGPU_C_COMPILER_H

#include "mlir-c/IR.h"

#ifdef __cplusplus
extern "C" {
#endif

/// Adds nvgpu and the upstream dialects. Python's contexts already have them.
MLIR_CAPI_EXPORTED void nvgpuRegisterDialects(MlirDialectRegistry registry);

/// Lets pipelines name the passes of nvgpu-opt. Later calls do nothing.
MLIR_CAPI_EXPORTED void nvgpuRegisterPasses(void);

/// The `main` of nvgpu-opt.
MLIR_CAPI_EXPORTED int nvgpuOptMain(int argc, char **argv);

/// The offset of the first bracket in MLIR text that is nested too deep to
/// parse safely, with a message passed on for it, or else -1.
MLIR_CAPI_EXPORTED intptr_t nvgpuFindDeepNesting(MlirStringRef text,
                                                 MlirStringCallback callback,
                                                 void *userData);

/// Compiles a lowered gpu.module to PTX, or to LLVM IR, and passes on the text.
MLIR_CAPI_EXPORTED MlirLogicalResult
nvgpuTranslateKernels(MlirOperation module, bool toPtx, MlirStringRef libdevice,
                      MlirStringCallback callback, void *userData);

/// The driver's code for an element type, or -1 if TMA cannot move it.
MLIR_CAPI_EXPORTED int nvgpuGetTensorMapDataType(MlirType element);

#ifdef __cplusplus
}
#endif

#endif
