#ifndef MLIR_NVGPU_BASE_TD
#define MLIR_NVGPU_BASE_TD

include "mlir-nvgpu/Dialect/Interfaces.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def NVGPU_Dialect : Dialect {
  let name = "nvgpu";
  let cppNamespace = "::mlir::nv";
  let description = [{
    The tensor-core, copy and barrier instructions of NVIDIA GPUs, on memrefs and vectors.

    An op acts for one thread unless its description says that a warp or a warpgroup (four
    warps, starting at a multiple of 128 threads) runs it together. Shared memory is spelled
    `3` or `#gpu.address_space<workgroup>`. For a lane `l` of a warp, `g = l / 4` and `t = l % 4`.

    The `tile` and `ring` ops are a level above the others. A *team* runs each of them together,
    with the same operands: the block, the warps of a `role`, or one warp in an `each_warp`.
    [Tiles](tiles.md) describes that level.
  }];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

class NVGPU_Op<string mnemonic, list<Trait> traits = []> : Op<NVGPU_Dialect, mnemonic, traits>;

// A device op whose target depends on its types, and which defines `getRequirement` itself.
class NVGPU_TypedDeviceOp<string mnemonic, list<Trait> traits = []>
    : NVGPU_Op<mnemonic, traits # [DeclareOpInterfaceMethods<DeviceOpInterface>]>;

// A device op that needs one `Feature` of Targets.h. It sets `details` in place of `description`.
class NVGPU_DeviceOp<string mnemonic, string feature, list<Trait> traits = [],
                     string ptxVersion = "kBasePtxVersion">
    : NVGPU_Op<mnemonic, traits # [DeviceOpInterface]> {
  string details = ?;
  let description = details # !if(!eq(feature, "Base"), "",
                                  "\n    Needs the feature " # feature # ".\n");
  let extraClassDeclaration =
      "Requirement getRequirement() { return {Feature::" # feature # ", " # ptxVersion # "}; }";
}

class NVGPU_Enum<string name, string summary, list<I32EnumAttrCase> cases>
    : I32EnumAttr<name, summary, cases> {
  let cppNamespace = "::mlir::nv";
  let genSpecializedAttr = 0;
}

#endif
