// Upstream's `convert-gpu-to-nvvm` aborts on most elementwise ops. The linker
// sends its call for the WMMA patterns here, where those are filled in.

#include "../Emitter.h"
#include "Fragments.h"

using namespace mlir;
using namespace mlir::nv;

using ElementwiseOp = gpu::SubgroupMmaElementwiseOp;
using Kind = gpu::MMAElementwiseOp;

static LogicalResult lowerByRegister(ElementwiseOp op, ValueRange fragments,
                                     Emitter &emitter) {
  Type element = getFragmentType(op.getArgs()[0]).getElementType();
  // Each register is a vector of elements.
  int64_t bits = element.getIntOrFloatBitWidth();
  auto lanes =
      VectorType::get(std::max<int64_t>(32 / bits, 1),
                      element.isFloat() ? element : emitter.intType(bits));
  auto type = emitter.converter.convertType(op.getType());
  auto registers = dyn_cast<LLVM::LLVMStructType>(type);
  auto operands = llvm::map_to_vector(fragments, [&](Value fragment) {
    return registers ? emitter.unpack(fragment) : SmallVector<Value>{fragment};
  });
  ImplicitLocOpBuilder b(op.getLoc(), emitter.rewriter);
  bool extends = op.getOpType() == Kind::EXTF;
  SmallVector<Value> results;
  for (size_t i = 0; i < operands[0].size(); ++i) {
    auto own = llvm::map_to_vector(operands, [&](ArrayRef<Value> all) {
      return emitter.bitcast(all[i], lanes);
    });
    Value result = createElementwise(
        b, op.getOpType(), extends ? lanes.clone(b.getF32Type()) : lanes, own);
    if (extends)
      results.append(emitter.unpackVector(result));
    else
      results.push_back(emitter.bitcast(result, operands[0][i].getType()));
  }
  return emitter.replaceWith(registers ? emitter.pack(type, results)
                                       : results[0]);
}

namespace {
struct LowerElementwise : ConvertOpToLLVMPattern<ElementwiseOp> {
  LowerElementwise(const LLVMTypeConverter &converter,
                   std::unique_ptr<RewritePattern> upstream)
      : ConvertOpToLLVMPattern(converter, upstream->getBenefit()),
        upstream(std::move(upstream)) {}

  LogicalResult
  matchAndRewrite(ElementwiseOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    if (failed(checkWmmaOp(op, getTargets().back().name)))
      return failure();
    if (op.getType().getElementType().isF16() &&
        llvm::is_contained(
            {Kind::ADDF, Kind::MULF, Kind::DIVF, Kind::MAXF, Kind::MINF},
            op.getOpType()))
      return upstream->matchAndRewrite(op, rewriter);
    Emitter emitter(op, rewriter, *getTypeConverter());
    return lowerByRegister(op, adaptor.getArgs(), emitter);
  }

  std::unique_ptr<RewritePattern> upstream;
};

/// These patterns would take the bits for f16.
struct RefuseBf16 : RewritePattern {
  explicit RefuseBf16(std::unique_ptr<RewritePattern> upstream)
      : RewritePattern(upstream->getRootKind()->getStringRef(),
                       upstream->getBenefit(), upstream->getContext()),
        upstream(std::move(upstream)) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    if (op->hasAttr(kBf16Attribute))
      return op->emitOpError("on bf16 needs convert-gpu-wmma-to-nvvm");
    return upstream->matchAndRewrite(op, rewriter);
  }

  std::unique_ptr<RewritePattern> upstream;
};
} // namespace

#define POPULATE_WMMA                                                          \
  "_ZN4mlir39populateGpuWMMAToNVVMConversionPatternsERKNS_"                    \
  "17LLVMTypeConverterERNS_17RewritePatternSetENS_14PatternBenefitE"

using PopulateWmma = void(const LLVMTypeConverter &, RewritePatternSet &,
                          PatternBenefit);
PopulateWmma upstreamPopulateWmma asm("__real_" POPULATE_WMMA);
PopulateWmma populateWmma asm("__wrap_" POPULATE_WMMA);

void populateWmma(const LLVMTypeConverter &converter,
                  RewritePatternSet &patterns, PatternBenefit benefit) {
  RewritePatternSet own(patterns.getContext());
  upstreamPopulateWmma(converter, own, benefit);
  for (std::unique_ptr<RewritePattern> &pattern : own.getNativePatterns()) {
    if (pattern->getRootKind()->getStringRef() ==
        ElementwiseOp::getOperationName())
      pattern =
          std::make_unique<LowerElementwise>(converter, std::move(pattern));
    patterns.add<RefuseBf16>(std::move(pattern));
  }
}
