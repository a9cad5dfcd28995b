#include "Binaries.h"

#include "../Conversion/CommonToLLVM.h"
#include "Toolkit.h"
#include "mlir-nvgpu/Conversion/NVGPUToNVVM.h"
#include "mlir-nvgpu/Pipelines/Pipelines.h"
#include "mlir-nvgpu/Transforms/RecordedTarget.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/GPUCommon/GPUCommonPass.h"
#include "mlir/Conversion/MathToLibm/MathToLibm.h"

using namespace mlir;
using namespace mlir::nv;
using gpu::CompilationTarget;

/// Upstream's runtime puts a tensor map in global memory, and passes its
/// address.
static void takeTensorMapsByAddress(LLVM::LLVMFuncOp kernel) {
  for (unsigned i = 0; i < kernel.getNumArguments(); ++i)
    if (kernel.removeArgAttr(i, NVVM::NVVMDialect::getGridConstantAttrName()))
      for (StringRef name : {LLVM::LLVMDialect::getByValAttrName(),
                             LLVM::LLVMDialect::getAlignAttrName()})
        kernel.removeArgAttr(i, name);
}

namespace {
struct EmbedBinaries : PassWrapper<EmbedBinaries, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(EmbedBinaries)
  explicit EmbedBinaries(BinaryOptions options) : options(std::move(options)) {}
  StringRef getName() const override { return "EmbedBinaries"; }
  StringRef getArgument() const override { return "nvgpu-embed-binaries"; }

  std::optional<std::string> compile(gpu::GPUModuleOp kernels, StringRef chip) {
    std::optional<std::string> text = translateKernels(
        kernels,
        options.format == CompilationTarget::Offload ? Output::Bitcode
                                                     : Output::PTX,
        findInToolkit("nvvm/libdevice/libdevice.10.bc"), /*hasLines=*/false);
    if (!text || options.format == CompilationTarget::Offload ||
        options.format == CompilationTarget::Assembly)
      return text;
    return assemble(kernels.getLoc(), *text, chip, options.ptxasLevel,
                    options.ptxasFlags,
                    options.format == CompilationTarget::Fatbin);
  }

  void runOnOperation() override {
    for (auto kernels :
         llvm::to_vector(getOperation().getOps<gpu::GPUModuleOp>())) {
      llvm::for_each(kernels.getOps<LLVM::LLVMFuncOp>(),
                     takeTensorMapsByAddress);
      NVVM::NVVMTargetAttr target = getRecordedTarget(kernels);
      std::optional<std::string> code = compile(kernels, target.getChip());
      if (!code)
        return signalPassFailure();
      OpBuilder builder(kernels);
      // The driver assembles PTX at this level.
      DictionaryAttr properties =
          builder.getDictionaryAttr(builder.getNamedAttr(
              "O", builder.getI32IntegerAttr(options.ptxasLevel)));
      Attribute object = gpu::ObjectAttr::get(
          target, options.format, builder.getStringAttr(*code), properties);
      gpu::BinaryOp::create(builder, kernels.getLoc(), kernels.getName(),
                            Attribute(), ArrayRef(object));
      kernels.erase();
    }
  }

  BinaryOptions options;
};

struct UseBarePointers : PassWrapper<UseBarePointers, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(UseBarePointers)
  StringRef getName() const override { return "UseBarePointers"; }
  StringRef getArgument() const override { return "nvgpu-use-bare-pointers"; }

  void runOnOperation() override {
    for (auto kernels : getOperation().getOps<gpu::GPUModuleOp>()) {
      kernels->setAttr(kBarePointersAttribute, UnitAttr::get(&getContext()));
      for (auto function : kernels.getOps<FunctionOpInterface>())
        for (Type type : function.getArgumentTypes())
          if (auto memref = dyn_cast<BaseMemRefType>(type);
              memref && !LLVMTypeConverter::canConvertToBarePtr(memref)) {
            emitError(function.getLoc())
                << "a bare pointer cannot stand for " << type
                << ", as it has no sizes or strides; make them static, or drop "
                   "kernel-bare-ptr-calling-convention";
            return signalPassFailure();
          }
    }
  }
};

struct ConvertHostForRunner
    : PassWrapper<ConvertHostForRunner, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ConvertHostForRunner)
  ConvertHostForRunner(bool isHostBare, bool areKernelsBare)
      : isHostBare(isHostBare), areKernelsBare(areKernelsBare) {}
  StringRef getName() const override { return "ConvertHostForRunner"; }
  StringRef getArgument() const override {
    return "nvgpu-convert-host-for-runner";
  }

  void runOnOperation() override {
    MLIRContext *context = &getContext();
    WalkResult walk = getOperation().walk([](gpu::AllocOp op) -> WalkResult {
      if (op.getAsyncToken() || op.getHostShared())
        return success();
      return op.emitOpError("must be async or host_shared for upstream's CUDA "
                            "runtime; nvgpu-run and nv.compile take any");
    });
    if (walk.wasInterrupted())
      return signalPassFailure();

    LowerToLLVMOptions options(context);
    options.useBarePtrCallConv = isHostBare;
    LLVMTypeConverter converter(context, options);
    addNVGPUTypeConversions(converter);
    RewritePatternSet patterns(context);
    populateTensorMapCreationPattern(converter, patterns);
    populateMathToLibmConversionPatterns(patterns, /*benefit=*/0);
    populateGpuToLLVMConversionPatterns(converter, patterns, areKernelsBare);
    cf::populateAssertToLLVMConversionPattern(converter, patterns);
    ConversionTarget target(*context);
    target.addLegalDialect<LLVM::LLVMDialect>();
    target.addLegalOp<UnrealizedConversionCastOp, gpu::BinaryOp>();
    target.addDynamicallyLegalOp<gpu::LaunchFuncOp>(
        [&](Operation *op) { return converter.isLegal(op); });
    if (failed(convertAllToLLVM(getOperation(), converter, std::move(patterns),
                                target, "for upstream's CUDA runtime")))
      signalPassFailure();
  }

  bool isHostBare, areKernelsBare;
};
} // namespace

std::unique_ptr<Pass> nv::createEmbedBinaries(BinaryOptions options) {
  return std::make_unique<EmbedBinaries>(std::move(options));
}

std::unique_ptr<Pass> nv::createUseBarePointers() {
  return std::make_unique<UseBarePointers>();
}

std::unique_ptr<Pass> nv::createConvertHostForRunner(bool isHostBare,
                                                     bool areKernelsBare) {
  return std::make_unique<ConvertHostForRunner>(isHostBare, areKernelsBare);
}
