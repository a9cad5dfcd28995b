#ifndef MLIR_NVGPU_PASSES_TD
#define MLIR_NVGPU_PASSES_TD

include "mlir-nvgpu/Tiles/Passes.td"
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

def OptimizeSharedMemory : Pass<"nvgpu-optimize-shared-memory"> {
  let summary = "Swizzle shared buffers so that 8 rows of a column of 16 bytes use all banks";
  let description = [{
    Applies to `memref.alloc` buffers and workgroup attributions whose rows are a multiple of 32
    bytes, through any subviews. A buffer with a use that is not an access within one 16-byte
    chunk is skipped, with a remark.
  }];
  let dependentDialects = ["arith::ArithDialect"];
}

def InsertBarriers : Pass<"nvgpu-insert-barriers"> {
  let summary = "Add the block barriers that a kernel's accesses to shared memory need";
  let description = [{
    Orders each access after those of other threads that come before it in the program, through
    branches and loops, and adds the proxy fences that TMA and wgmma need. No barrier that it adds
    could be dropped. No block barrier can go in a region that only some threads run, so an
    `scf.if` with a hazard inside is split in two, and any other such hazard is an error. One with
    the region's own barrier or mbarrier between its accesses is left to that, with a remark.
    If a helper has a hazard inside, the pass inlines it when run on a module, and else refuses it.
  }];
  let dependentDialects = ["gpu::GPUDialect", "NVGPUDialect"];
}

def ReuseSharedMemory : Pass<"nvgpu-reuse-shared-memory"> {
  let summary = "Let shared buffers whose lifetimes do not overlap use the same bytes";
  let description = [{
    Packs a kernel's static `memref.alloc` buffers into one, with the waits and barriers that the
    hand-over needs. Lifetimes are counted in the ops at the top level of the kernel. A
    `gpu.launch` that has no dynamic shared memory gets the buffer as that, which lifts the 48 KiB
    limit on static memory.
  }];
  let dependentDialects = ["arith::ArithDialect", "gpu::GPUDialect", "NVGPUDialect"];
}

def ShortenLiveRanges : Pass<"nvgpu-shorten-live-ranges"> {
  let summary = "Move computations and shared loads down to their first use where that frees registers";
  let description = [{
    An op stays in its block, and a load never passes a write or a barrier. Loads from global
    memory stay where they are, so that their latency remains hidden.
  }];
}

def ChooseF32Precision : Pass<"nvgpu-choose-f32-precision"> {
  let summary = "Run each f32 mma.sync that has no tf32Enabled as tf32x3, or as tf32";
  let description = [{
    `tf32x3` splits each operand into two tf32 parts, issues three products, and adds their sum to
    the accumulator with ordinary f32 adds. It is about as accurate as f32.
  }];
  let options = [Option<"precision", "precision", "std::string", [{"tf32x3"}], "tf32x3 or tf32">];
  let dependentDialects = ["arith::ArithDialect", "math::MathDialect"];
}

def EraseSchedule : Pass<"nvgpu-erase-schedule", "ModuleOp"> {
  let summary = "Erase the transform ops, and the nested modules that held nothing else";
}

def DescribeLaneIndexing : Pass<"nvgpu-describe-lane-indexing"> {
  let summary = "Remark on the contiguity, divisibility and constancy of each integer result";
}

def LowerCollectiveOps : Pass<"nvgpu-lower-collective-ops", "gpu::GPUModuleOp"> {
  let summary = "Share each linalg op of a kernel out among the block's threads, between barriers";
  let dependentDialects = [
    "affine::AffineDialect", "arith::ArithDialect", "memref::MemRefDialect", "scf::SCFDialect"];
}

def GatherDeviceCode : Pass<"nvgpu-gather-device-code", "ModuleOp"> {
  let summary = "Outline each gpu.launch, and gather all device code in one gpu.module";
  let dependentDialects = [
    "arith::ArithDialect", "cf::ControlFlowDialect", "gpu::GPUDialect", "memref::MemRefDialect",
    "scf::SCFDialect", "vector::VectorDialect"];
}

def CheckTarget : Pass<"nvgpu-check-target", "ModuleOp"> {
  let summary = "Refuse kernels that the chip cannot run, and record what the others need";
  let options = [Option<"arch", "arch", "std::string", [{"sm_90a"}], "The chip">];
  let dependentDialects = LoweredDialects;
}

def PlaceSharedMemory : Pass<"nvgpu-place-shared-memory", "ModuleOp"> {
  let summary = "Align the shared variables of converted kernels, and check that they fit";
}

def SimplifyForLLVM : Pass<"nvgpu-simplify-for-llvm"> {
  let summary = "Rewrite vector, memref, arith and gpu ops into those that convert to LLVM";
  let dependentDialects = [
    "affine::AffineDialect", "arith::ArithDialect", "gpu::GPUDialect", "math::MathDialect",
    "memref::MemRefDialect", "scf::SCFDialect", "ub::UBDialect", "vector::VectorDialect"];
}

def ConvertKernelsToLLVM : Pass<"nvgpu-convert-kernels-to-llvm", "gpu::GPUModuleOp"> {
  let summary = "Convert all that is in a gpu.module to the NVVM and LLVM dialects";
  let dependentDialects = LoweredDialects # ["memref::MemRefDialect"];
}

def ConvertHostToLLVM : Pass<"nvgpu-convert-host-to-llvm", "ModuleOp"> {
  let summary = "Convert host code to the LLVM dialect, with calls to the Python runtime";
  let dependentDialects = LoweredDialects # ["memref::MemRefDialect", "vector::VectorDialect"];
}

#endif
