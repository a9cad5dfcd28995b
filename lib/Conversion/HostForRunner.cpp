// Host code, and kernels' arguments, as upstream's CUDA runtime takes them.

#include "CommonToLLVM.h"
#include "mlir-nvgpu/Conversion/NVGPUToNVVM.h"
#include "mlir-nvgpu/Conversion/Passes.h"
#include "mlir-nvgpu/Transforms/Contract.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/GPUCommon/GPUCommonPass.h"
#include "mlir/Conversion/MathToLibm/MathToLibm.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"

using namespace mlir;
using namespace mlir::nv;

/// The runtime handles device memory only on a stream. So a synchronous op gets
/// one of its own, and a wait for it.
static void giveStream(gpu::AsyncOpInterface op) {
  auto allocation = dyn_cast<gpu::AllocOp>(*op);
  if (!isa<gpu::AllocOp, gpu::DeallocOp, gpu::MemcpyOp, gpu::MemsetOp>(*op) ||
      op.getAsyncToken() || !op.getAsyncDependencies().empty() ||
      (allocation && allocation.getHostShared()))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Type token = b.getType<gpu::AsyncTokenType>();
  op.addAsyncDependency(
      gpu::WaitOp::create(b, token, ValueRange()).getAsyncToken());
  SmallVector<Type> types(op->getResultTypes());
  types.push_back(token);
  Operation *async =
      b.create(op.getLoc(), op->getName().getIdentifier(), op->getOperands(),
               types, op->getAttrDictionary().getValue());
  gpu::WaitOp::create(b, Type(), async->getResults().back());
  op->replaceAllUsesWith(async->getResults().drop_back());
  op->erase();
}

namespace {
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
    getOperation().walk(giveStream);
    for (auto function : getOperation().getOps<FunctionOpInterface>())
      assertContract(function);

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

std::unique_ptr<Pass> nv::createUseBarePointers() {
  return std::make_unique<UseBarePointers>();
}

std::unique_ptr<Pass> nv::createConvertHostForRunner(bool isHostBare,
                                                     bool areKernelsBare) {
  return std::make_unique<ConvertHostForRunner>(isHostBare, areKernelsBare);
}
