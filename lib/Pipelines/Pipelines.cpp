// The one way down: outline the kernels, then lower them or the host code.

#include "mlir-nvgpu/Pipelines/Pipelines.h"

#include "mlir-nvgpu/Conversion/Passes.h"
#include "mlir-nvgpu/Passes.h"
#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::nv;

namespace {
struct KernelOptions : PassPipelineOptions<KernelOptions> {
  Option<std::string> arch{*this, "arch", llvm::cl::desc("The chip"),
                           llvm::cl::init("sm_90a")};
};
} // namespace

static void addOutlining(OpPassManager &passes) {
  // Folding first lets computed constants sink into the kernels too.
  passes.addPass(createCanonicalizerPass());
  passes.addPass(createLowerTiles());
  passes.addPass(createGatherDeviceCode());
  passes.addPass(createCanonicalizerPass());
}

static void addSimplification(OpPassManager &passes) {
  passes.addPass(createLowerAffinePass());
  passes.addPass(createSimplifyForLLVM());
  passes.addPass(createLowerAffinePass());
  passes.addPass(createSCFToControlFlowPass());
}

static void addAmdLowering(OpPassManager &passes, const std::string &chip) {
  passes.addPass(createConvertWmmaToAMDGPU({chip}));
  OpPassManager &kernels = passes.nest<gpu::GPUModuleOp>();
  kernels.addPass(createLowerCollectiveOps());
  addSimplification(kernels);
  kernels.addPass(createConvertKernelsToROCDL({chip}));
}

static void addKernelLowering(OpPassManager &passes,
                              const KernelOptions &options) {
  if (StringRef(options.arch).starts_with("gfx"))
    return addAmdLowering(passes, options.arch);
  passes.addPass(createCheckTarget({options.arch}));
  passes.addPass(createConvertWmmaToNVVM({options.arch}));
  OpPassManager &kernels = passes.nest<gpu::GPUModuleOp>();
  kernels.addPass(createLowerCollectiveOps());
  addSimplification(kernels);

  kernels.addPass(createConvertKernelsToLLVM());
  kernels.addPass(createConvertNVVMToLLVMPass());
  passes.addPass(createPlaceSharedMemory());
}

static void addHostLowering(OpPassManager &passes) {
  passes.addPass(createConvertLinalgToLoopsPass());
  addSimplification(passes);
  passes.addPass(createConvertHostToLLVM());
}

/// The names under which upstream's tests know two of our passes.
static void registerAliases() {
  struct PrecisionOptions : PassPipelineOptions<PrecisionOptions> {
    Option<std::string> precision{*this, "precision",
                                  llvm::cl::desc("tf32x3 or tf32"),
                                  llvm::cl::init("tf32x3")};
  };
  PassPipelineRegistration<PrecisionOptions>(
      "test-nvgpu-mmasync-f32-to-tf32-patterns",
      "Same as nvgpu-choose-f32-precision",
      [](OpPassManager &passes, const PrecisionOptions &options) {
        passes.addPass(createChooseF32Precision({options.precision}));
      });
  PassPipelineRegistration<>(
      "test-transform-dialect-erase-schedule", "Same as nvgpu-erase-schedule",
      [](OpPassManager &passes) { passes.addPass(createEraseSchedule()); });
}

void nv::registerPipelines() {
  registerAliases();
  PassPipelineRegistration<>("nvgpu-outline-kernels",
                             "Separate device code from host code",
                             addOutlining);
  PassPipelineRegistration<KernelOptions>(
      "nvgpu-lower-kernels",
      "Lower each gpu.module to NVVM or ROCDL for one chip", addKernelLowering);
  PassPipelineRegistration<>("nvgpu-lower-host",
                             "Lower outlined host code to the LLVM dialect",
                             addHostLowering);
}
