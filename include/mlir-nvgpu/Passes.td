#ifndef MLIR_NVGPU_PASSES_TD
#define MLIR_NVGPU_PASSES_TD

include "mlir/Pass/PassBase.td"

defvar LoweredDialects = [
  "arith::ArithDialect", "cf::ControlFlowDialect", "LLVM::LLVMDialect", "NVVM::NVVMDialect"];

def ConvertNVGPUToNVVM : Pass<"convert-nvgpu-to-nvvm"> {
  let summary = "Lower nvgpu ops and types to the NVVM and LLVM dialects";
  let dependentDialects = LoweredDialects;
}

def FoldMemRefAliasOps : Pass<"fold-memref-alias-ops"> {
  let summary = "Fold subviews and other aliases into the ops that access them, nvgpu's included";
  let dependentDialects = [
    "affine::AffineDialect", "memref::MemRefDialect", "vector::VectorDialect"];
}

def GatherDeviceCode : Pass<"nvgpu-gather-device-code", "ModuleOp"> {
  let summary = "Outline each gpu.launch, and gather all device code in one gpu.module";
  let dependentDialects = ["cf::ControlFlowDialect", "gpu::GPUDialect"];
}

def CheckTarget : Pass<"nvgpu-check-target", "ModuleOp"> {
  let summary = "Refuse kernels that the chip cannot run, and record what the others need";
  let options = [Option<"arch", "arch", "std::string", [{"sm_90a"}], "The chip">];
  let dependentDialects = ["NVVM::NVVMDialect"];
}

def PlaceSharedMemory : Pass<"nvgpu-place-shared-memory", "ModuleOp"> {
  let summary = "Align the shared variables of converted kernels, and check that they fit";
}

def SimplifyForLLVM : Pass<"nvgpu-simplify-for-llvm"> {
  let summary = "Rewrite vector, memref, arith and gpu ops into those that convert to LLVM";
  let dependentDialects = [
    "affine::AffineDialect", "arith::ArithDialect", "memref::MemRefDialect", "scf::SCFDialect",
    "ub::UBDialect", "vector::VectorDialect"];
}

def ConvertKernelsToLLVM : Pass<"nvgpu-convert-kernels-to-llvm", "gpu::GPUModuleOp"> {
  let summary = "Convert all that is in a gpu.module to the NVVM and LLVM dialects";
  let dependentDialects = LoweredDialects # ["memref::MemRefDialect"];
}

def ConvertHostToLLVM : Pass<"nvgpu-convert-host-to-llvm", "ModuleOp"> {
  let summary = "Convert host code to the LLVM dialect, with calls to the Python runtime";
  let dependentDialects = LoweredDialects;
}

#endif
