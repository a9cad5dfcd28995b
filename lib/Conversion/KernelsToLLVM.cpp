// Converts everything in a gpu.module in one go, so that values of our types
// flow through calls and branches like any other.

#include "CommonToLLVM.h"
#include "mlir-nvgpu/Conversion/NVGPUToNVVM.h"
#include "mlir-nvgpu/Passes.h"
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::nv {
#define GEN_PASS_DEF_CONVERTKERNELSTOLLVM
#include "mlir-nvgpu/Passes.h.inc"
} // namespace mlir::nv

using namespace mlir;
using namespace mlir::nv;

/// The numbers that a kernel's tensor maps have among its converted parameters.
static SmallVector<unsigned>
findTensorMaps(gpu::GPUFuncOp kernel, const LLVMTypeConverter &converter) {
  TypeConverter::SignatureConversion signature(kernel.getNumArguments());
  SmallVector<unsigned> numbers;
  if (!converter.convertFunctionSignature(kernel.getFunctionType(), false,
                                          false, signature))
    return numbers;
  for (auto [i, type] : llvm::enumerate(kernel.getArgumentTypes()))
    if (isa<TensorMapDescriptorType>(type))
      numbers.push_back(signature.getInputMapping(i)->inputNo);
  return numbers;
}

static void finishKernel(LLVM::LLVMFuncOp kernel, ArrayRef<unsigned> maps) {
  Builder builder(kernel);
  // A grid constant is read in place, with no copy per launch or per thread.
  for (unsigned map : maps) {
    kernel.setArgAttr(map, LLVM::LLVMDialect::getByValAttrName(),
                      TypeAttr::get(LLVM::LLVMArrayType::get(
                          builder.getI8Type(), kTensorMapBytes)));
    kernel.setArgAttr(map, LLVM::LLVMDialect::getAlignAttrName(),
                      builder.getI64IntegerAttr(kTensorMapAlignment));
    kernel.setArgAttr(map, NVVM::NVVMDialect::getGridConstantAttrName(),
                      builder.getUnitAttr());
  }
  // The code relies on a known block size, so the driver must insist on it.
  if (Attribute size = kernel->getAttr("gpu.known_block_size")) {
    kernel->removeAttr(NVVM::NVVMDialect::getMaxntidAttrName());
    kernel->setAttr(NVVM::NVVMDialect::getReqntidAttrName(), size);
  }
}

static LogicalResult checkCallees(gpu::GPUModuleOp module) {
  SymbolTable symbols(module);
  WalkResult walk = module.walk([&](LLVM::CallOp call) {
    StringRef name = call.getCallee().value_or("");
    auto callee = symbols.lookup<LLVM::LLVMFuncOp>(name);
    if (!callee || !callee.isExternal() || name.starts_with("__nv_") ||
        name == "vprintf" || name == "__assertfail")
      return WalkResult::advance();
    emitError(call.getLoc())
        << "this needs '" << name << "', which has no body on the GPU";
    return WalkResult::interrupt();
  });
  return failure(walk.wasInterrupted());
}

/// Gives inline PTX to the NVVM ops that have no intrinsic.
static LogicalResult spellOutPtx(gpu::GPUModuleOp module) {
  SmallVector<Operation *> ops;
  module.walk([&](NVVM::BasicPtxBuilderInterface op) {
    if (!op.hasIntrinsic())
      ops.push_back(op);
  });
  RewritePatternSet patterns(module.getContext());
  populateNVVMToLLVMConversionPatterns(patterns);
  ConversionTarget target(*module.getContext());
  target.addLegalDialect<LLVM::LLVMDialect>();
  return ops.empty() ? success()
                     : applyPartialConversion(ops, target, std::move(patterns));
}

namespace {
struct ConvertKernelsToLLVM
    : nv::impl::ConvertKernelsToLLVMBase<ConvertKernelsToLLVM> {
  void runOnOperation() override {
    gpu::GPUModuleOp module = getOperation();
    LowerToLLVMOptions options(&getContext());
    options.useBarePtrCallConv =
        bool(module->removeAttr(kBarePointersAttribute));
    LLVMTypeConverter converter(&getContext(), options);
    configureGpuToNVVMTypeConverter(converter);
    addNVGPUTypeConversions(converter);

    SmallVector<std::pair<StringAttr, SmallVector<unsigned>>> kernels;
    for (auto function : module.getOps<gpu::GPUFuncOp>())
      if (function.isKernel())
        kernels.emplace_back(function.getNameAttr(),
                             findTensorMaps(function, converter));

    RewritePatternSet patterns(&getContext());
    populateNVGPUToNVVMPatterns(converter, patterns);
    addKernelAllocationLowerings(converter, patterns);
    // The benefit prefers libdevice to LLVM intrinsics that NVPTX lacks.
    populateGpuToNVVMConversionPatterns(converter, patterns, /*benefit=*/5);
    populateGpuSubgroupReduceOpLoweringPattern(converter, patterns);
    ConversionTarget target(getContext());
    configureGpuToNVVMConversionLegality(target);
    planWgmmaWaits(module);
    if (failed(convertAllToLLVM(module, converter, std::move(patterns), target,
                                "in a kernel")) ||
        failed(spellOutPtx(module)) || failed(checkCallees(module)))
      return signalPassFailure();

    SymbolTable symbols(module);
    for (auto &[name, maps] : kernels)
      finishKernel(symbols.lookup<LLVM::LLVMFuncOp>(name), maps);
  }
};
} // namespace
