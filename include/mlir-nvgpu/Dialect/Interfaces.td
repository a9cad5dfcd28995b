#ifndef MLIR_NVGPU_INTERFACES_TD
#define MLIR_NVGPU_INTERFACES_TD

include "mlir/IR/OpBase.td"

def DeviceOpInterface : OpInterface<"DeviceOpInterface"> {
  let cppNamespace = "::mlir::nv";
  let description = "An op that runs in a kernel, on the chips that have its instructions.";
  let methods = [
    InterfaceMethod<"The oldest chip and PTX version that can run this op.",
                    "::mlir::nv::Requirement", "getRequirement">
  ];
}

def TileLevel : NativeOpTrait<"TileLevel"> {
  let cppNamespace = "::mlir::nv";
}

#endif
