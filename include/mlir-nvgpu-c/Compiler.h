// The C API of the compiler, for the Python bindings and nvgpu-opt.

#ifndef MLIR_NVGPU_C_COMPILER_H
#define MLIR_NVGPU_C_COMPILER_H

#include "mlir-c/IR.h"

#ifdef __cplusplus
extern "C" {
#endif

MLIR_CAPI_EXPORTED void nvgpuRegisterDialects(MlirDialectRegistry registry);
MLIR_CAPI_EXPORTED void nvgpuRegisterPasses(void);
MLIR_CAPI_EXPORTED int nvgpuOptMain(int argc, char **argv);

/// Compiles a lowered gpu.module to PTX, or to LLVM IR, and passes on the text.
MLIR_CAPI_EXPORTED MlirLogicalResult
nvgpuTranslateKernels(MlirOperation module, bool toPtx, MlirStringRef libdevice,
                      MlirStringCallback callback, void *userData);

/// The tables of instructions, as JSON.
MLIR_CAPI_EXPORTED void nvgpuDescribeInstructions(bool withFragments,
                                                  MlirStringCallback callback,
                                                  void *userData);

/// Passes on each chip's name and the shared bytes that a block may use.
MLIR_CAPI_EXPORTED void nvgpuForEachTarget(void (*callback)(MlirStringRef,
                                                            int64_t, void *),
                                           void *userData);

/// The driver's code for an element type, or -1 if TMA cannot move it.
MLIR_CAPI_EXPORTED int nvgpuGetTensorMapDataType(MlirType element);

#ifdef __cplusplus
}
#endif

#endif
