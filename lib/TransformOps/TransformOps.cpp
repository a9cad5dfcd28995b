#include "mlir-nvgpu/TransformOps/TransformOps.h"

#include "Ops.h"
#include "mlir-nvgpu/Conversion/NVGPUToNVVM.h"
#include "mlir-nvgpu/Dialect/Types.h"
#include "mlir-nvgpu/Transforms/Transforms.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/TransformOps/MemRefTransformOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#define GET_OP_CLASSES
#include "mlir-nvgpu/TransformOps/TransformOps.cpp.inc"

using namespace mlir;
using namespace mlir::nv;

void transform::ApplyNVGPUToNVVMConversionPatternsOp::populatePatterns(
    TypeConverter &typeConverter, RewritePatternSet &patterns) {
  auto &converter = static_cast<LLVMTypeConverter &>(typeConverter);
  addNVGPUTypeConversions(converter);
  populateNVGPUToNVVMPatterns(converter, patterns);
}

LogicalResult
transform::ApplyNVGPUToNVVMConversionPatternsOp::verifyTypeConverter(
    transform::TypeConverterBuilderOpInterface builder) {
  if (builder.getTypeConverterType() == "LLVMTypeConverter")
    return success();
  return emitOpError() << "lowers to LLVM types, which a "
                       << builder.getTypeConverterType() << " cannot give";
}

DiagnosedSilenceableFailure
transform::CreateAsyncGroupsOp::apply(TransformRewriter &rewriter,
                                      TransformResults &results,
                                      TransformState &state) {
  auto targets = llvm::to_vector(state.getPayloadOps(getTarget()));
  for (Operation *target : targets)
    for (const Refusal &refusal :
         createAsyncGroups(rewriter, target, getBypassL1()))
      mlir::emitRemark(refusal.loc, refusal.reason);
  results.set(cast<OpResult>(getResult()), targets);
  return DiagnosedSilenceableFailure::success();
}

DiagnosedSilenceableFailure
transform::PipelineSharedMemoryCopiesOp::apply(TransformRewriter &rewriter,
                                               TransformResults &results,
                                               TransformState &state) {
  auto loops = llvm::to_vector(state.getPayloadOps(getForOp()));
  // Pipelining an outer loop would remake the inner ones.
  for (Operation *inner : loops)
    for (Operation *outer : loops)
      if (outer->isProperAncestor(inner) &&
          outer->getName() == inner->getName() &&
          llvm::find(loops, outer) < llvm::find(loops, inner))
        return emitDefiniteFailure(
            "the handle must list inner loops before outer ones");
  auto verdict = DiagnosedSilenceableFailure::success();
  SmallVector<Operation *> mainLoops;
  for (Operation *op : loops) {
    auto loop = dyn_cast<scf::ForOp>(op);
    llvm::erase_if(mainLoops,
                   [&](Operation *done) { return op->isAncestor(done); });
    std::optional<Refusal> refusal =
        loop ? pipelineCopies(rewriter, loop, getDepth(), getPeelEpilogue())
             : Refusal{op->getLoc(), "it is not an scf.for"};
    mainLoops.push_back(loop ? loop : op);
    if (!refusal)
      continue;
    std::string message = "the loop is not pipelined: " + refusal->reason;
    if (getFailurePropagationMode() == FailurePropagationMode::Suppress) {
      mlir::emitRemark(refusal->loc, message);
    } else if (verdict.succeeded()) {
      verdict = emitSilenceableFailure(refusal->loc, message);
      verdict.attachNote(getLoc()) << "in this step of the script";
    }
  }
  results.set(cast<OpResult>(getResult()), mainLoops);
  return verdict;
}

DiagnosedSilenceableFailure transform::RewriteCopyAsTmaOp::apply(
    TransformRewriter &rewriter, TransformResults &, TransformState &state) {
  std::optional<Refusal> refusal = rewriteCopiesAsTma(
      rewriter, llvm::to_vector(state.getPayloadOps(getTarget())));
  if (!refusal)
    return DiagnosedSilenceableFailure::success();
  auto failure = emitSilenceableFailure(
      refusal->loc, "TMA cannot do this copy: " + refusal->reason);
  failure.attachNote(getLoc()) << "in this step of the script";
  return failure;
}

namespace {
struct Extension : transform::TransformDialectExtension<Extension> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Extension)
  using Base::Base;

  void init() {
    declareGeneratedDialect<affine::AffineDialect>();
    declareGeneratedDialect<bufferization::BufferizationDialect>();
    declareGeneratedDialect<linalg::LinalgDialect>();
    declareGeneratedDialect<math::MathDialect>();
    declareGeneratedDialect<tensor::TensorDialect>();
    declareGeneratedDialect<ub::UBDialect>();
    declareGeneratedDialect<cf::ControlFlowDialect>();
    declareGeneratedDialect<gpu::GPUDialect>();
    declareGeneratedDialect<scf::SCFDialect>();
    declareGeneratedDialect<memref::MemRefDialect>();
    declareGeneratedDialect<vector::VectorDialect>();
    declareGeneratedDialect<NVGPUDialect>();
    declareGeneratedDialect<NVVM::NVVMDialect>();
    registerTransformOps<
#define GET_OP_LIST
#include "mlir-nvgpu/TransformOps/TransformOps.cpp.inc"
        ,
#define GET_OP_LIST
#include "mlir/Dialect/MemRef/TransformOps/MemRefTransformOps.cpp.inc"
        >();
  }
};
} // namespace

void nv::registerTransformOps(DialectRegistry &registry) {
  registry.addExtensions<Extension>();
}
