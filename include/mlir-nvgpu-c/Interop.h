// MLIR's conversions between Python capsules and C handles, for the objects of
// `mlir_nvgpu.ir`. Include it before any other header of MLIR's Python API.

#ifndef MLIR_NVGPU_C_INTEROP_H
#define MLIR_NVGPU_C_INTEROP_H

#define MLIR_PYTHON_PACKAGE_PREFIX mlir_nvgpu.
#include "mlir-c/Bindings/Python/Interop.h"

#endif
