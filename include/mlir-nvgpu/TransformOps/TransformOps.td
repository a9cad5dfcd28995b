#ifndef MLIR_NVGPU_TRANSFORM_OPS_TD
#define MLIR_NVGPU_TRANSFORM_OPS_TD

include "mlir/Dialect/Transform/IR/TransformDialect.td"
include "mlir/Dialect/Transform/Interfaces/TransformInterfaces.td"

def NVGPUToNVVMPatternsOp
    : Op<Transform_Dialect, "apply_conversion_patterns.nvgpu.nvgpu_to_nvvm",
        [DeclareOpInterfaceMethods<ConversionPatternDescriptorOpInterface, ["verifyTypeConverter"]>]> {
  let summary = "Adds the patterns of `convert-nvgpu-to-nvvm`";
  let description = "The conversion must use an LLVM type converter.";
  let assemblyFormat = "attr-dict";
}

#endif
