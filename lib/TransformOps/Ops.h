#ifndef MLIR_NVGPU_LIB_TRANSFORMOPS_OPS_H
#define MLIR_NVGPU_LIB_TRANSFORMOPS_OPS_H

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Transform/IR/TransformAttrs.h"
#include "mlir/Dialect/Transform/IR/TransformDialect.h"
#include "mlir/Dialect/Transform/Interfaces/TransformInterfaces.h"

#define GET_OP_CLASSES
#include "mlir-nvgpu/TransformOps/TransformOps.h.inc"

#endif
