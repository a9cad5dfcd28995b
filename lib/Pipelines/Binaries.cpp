#include "Binaries.h"

#include "Toolkit.h"
#include "mlir-nvgpu/Pipelines/Pipelines.h"
#include "mlir-nvgpu/Transforms/RecordedTarget.h"
#include "mlir/IR/BuiltinOps.h"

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

} // namespace

std::unique_ptr<Pass> nv::createEmbedBinaries(BinaryOptions options) {
  return std::make_unique<EmbedBinaries>(std::move(options));
}
