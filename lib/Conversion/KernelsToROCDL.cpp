// Converts everything in a gpu.module for an RDNA3 chip, in waves of 32.

#include "CommonToLLVM.h"
#include "mlir-nvgpu/Conversion/Passes.h"
#include "mlir-nvgpu/Conversion/WMMA.h"
#include "mlir/Conversion/AMDGPUToROCDL/AMDGPUToROCDL.h"
#include "mlir/Conversion/GPUToROCDL/GPUToROCDLPass.h"
#include "mlir/Dialect/AMDGPU/IR/AMDGPUDialect.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::nv {
#define GEN_PASS_DEF_CONVERTKERNELSTOROCDL
#include "mlir-nvgpu/Conversion/Passes.h.inc"
} // namespace mlir::nv

using namespace mlir;
using namespace mlir::nv;

constexpr unsigned kPrivateSpace = 5;

/// There is no runtime here to print the message, so the kernel only traps.
static LogicalResult lowerAssert(cf::AssertOp, cf::AssertOp::Adaptor adaptor,
                                 Emitter &emitter) {
  return replaceWithCheck(emitter, adaptor.getArg(),
                          [&] { emitter.create<LLVM::Trap>(); });
}

static LogicalResult checkOp(Operation *op, StringRef chip) {
  StringRef dialect = op->getName().getDialectNamespace();
  if (dialect == "nvvm" || dialect == "nvgpu")
    return op->emitOpError()
           << "is for NVIDIA's chips, but the target is " << chip
           << ", whose matrix ops are gpu.subgroup_mma_*; "
              "convert-vector-to-gpu emits those without use-nvgpu";
  return success();
}

/// The stack has an address space of its own.
static void moveToStack(LLVM::AllocaOp buffer) {
  Type type = buffer.getType();
  if (buffer.getType().getAddressSpace() == kPrivateSpace)
    return;
  OpBuilder builder(buffer->getContext());
  builder.setInsertionPointAfter(buffer);
  buffer.getResult().setType(
      builder.getType<LLVM::LLVMPointerType>(kPrivateSpace));
  auto generic =
      LLVM::AddrSpaceCastOp::create(builder, buffer.getLoc(), type, buffer);
  buffer.getResult().replaceAllUsesExcept(generic, generic);
}

static void finishFunction(LLVM::LLVMFuncOp function, StringRef chip) {
  if (function.isExternal())
    return;
  MLIRContext *context = function.getContext();
  function.setTargetCpu(chip);
  function.setTargetFeaturesAttr(
      LLVM::TargetFeaturesAttr::get(context, StringRef("+wavefrontsize32")));
  function.setConvergent(true);
  function.walk(moveToStack);

  auto *rocdl = context->getLoadedDialect<ROCDL::ROCDLDialect>();
  if (!rocdl->getKernelAttrHelper().isAttrPresent(function))
    return;
  // The back end's default allows only 256 threads.
  std::string threads = "1," + std::to_string(kMaxBlockThreads);
  if (auto size =
          function->getAttrOfType<DenseI32ArrayAttr>("gpu.known_block_size")) {
    rocdl->getReqdWorkGroupSizeAttrHelper().setAttr(function, size);
    threads = std::to_string(size[0] * size[1] * size[2]);
    threads += "," + threads;
  }
  rocdl->getFlatWorkGroupSizeAttrHelper().setAttr(
      function, StringAttr::get(context, threads));
}

namespace {
struct ConvertKernelsToROCDL
    : nv::impl::ConvertKernelsToROCDLBase<ConvertKernelsToROCDL> {
  using Base::Base;

  void runOnOperation() override {
    gpu::GPUModuleOp module = getOperation();
    auto check = [&](Operation *op) -> WalkResult {
      return checkOp(op, chipset);
    };
    if (failed(checkRdna3(module.getLoc(), chipset)) ||
        module.walk(check).wasInterrupted())
      return signalPassFailure();

    amdgpu::Chipset chip = *amdgpu::Chipset::parse(chipset);
    LLVMTypeConverter converter(&getContext());
    amdgpu::populateCommonGPUTypeAndAttributeConversions(converter);
    RewritePatternSet patterns(&getContext());
    addLowerings(converter, patterns, lowerAssert);
    addKernelAllocationLowerings(converter, patterns);
    populateAMDGPUToROCDLConversionPatterns(converter, patterns, chip);
    populateGpuToROCDLConversionPatterns(converter, patterns,
                                         gpu::amd::Runtime::HIP, chip);
    ConversionTarget target(getContext());
    configureGpuToROCDLConversionLegality(target);
    if (failed(convertAllToLLVM(module, converter, std::move(patterns), target,
                                "in a kernel for " + chipset)))
      return signalPassFailure();

    for (auto function : module.getOps<LLVM::LLVMFuncOp>())
      finishFunction(function, chipset);
    module->setAttr(kAmdChipAttribute, StringAttr::get(&getContext(), chipset));
  }
};
} // namespace
