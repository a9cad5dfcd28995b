// Folds subviews into the ops that index them, with upstream's patterns for the
// other dialects.
//
// Two of upstream's pattern sets match nvgpu ops by name, and would treat ours
// as their own classes. The linker sends every call of those sets here (see
// lib/CMakeLists.txt), so that upstream's transform ops are safe too.

#include "mlir-nvgpu/Dialect/NVGPU.h"
#include "mlir-nvgpu/Passes.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/ViewLikeInterfaceUtils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::nv {
#define GEN_PASS_DEF_FOLDMEMREFALIASOPS
#include "mlir-nvgpu/Passes.h.inc"
} // namespace mlir::nv

using namespace mlir;
using namespace mlir::nv;

static bool foldSubview(PatternRewriter &rewriter, OpOperand &memref,
                        MutableOperandRange indices) {
  auto subview = memref.get().getDefiningOp<memref::SubViewOp>();
  // These ops run along the innermost dimension, so it must stay the same one.
  if (!subview || !subview.getSourceType().isLastDimUnitStride() ||
      subview.getSourceType().getRank() == 0 ||
      subview.getDroppedDims().test(subview.getSourceType().getRank() - 1))
    return false;
  Operation *op = memref.getOwner();
  SmallVector<Value> folded;
  affine::resolveIndicesIntoOpWithOffsetsAndStrides(
      rewriter, op->getLoc(), subview.getMixedOffsets(),
      subview.getMixedStrides(), subview.getDroppedDims(),
      getAsOpFoldResult(OperandRange(indices)), folded);
  rewriter.modifyOpInPlace(op, [&] {
    memref.set(subview.getSource());
    indices.assign(folded);
  });
  return true;
}

static LogicalResult foldLoad(LdMatrixOp op, PatternRewriter &rewriter) {
  return success(
      foldSubview(rewriter, op.getSrcMemrefMutable(), op.getIndicesMutable()));
}

static LogicalResult foldStore(StMatrixOp op, PatternRewriter &rewriter) {
  return success(
      foldSubview(rewriter, op.getDstMemrefMutable(), op.getIndicesMutable()));
}

template <typename Op>
static LogicalResult foldCopy(Op op, PatternRewriter &rewriter) {
  return success(
      foldSubview(rewriter, op.getSrcMutable(), op.getSrcIndicesMutable()) ||
      foldSubview(rewriter, op.getDstMutable(), op.getDstIndicesMutable()));
}

static void addWithoutNVGPU(RewritePatternSet &patterns,
                            void (*populate)(RewritePatternSet &)) {
  RewritePatternSet upstream(patterns.getContext());
  populate(upstream);
  for (std::unique_ptr<RewritePattern> &pattern : upstream.getNativePatterns())
    if (std::optional<OperationName> root = pattern->getRootKind();
        !root || root->getDialectNamespace() != "nvgpu")
      patterns.add(std::move(pattern));
}

#define FOLD_ALIASES                                                           \
  "_ZN4mlir6memref33populateFoldMemRefAliasOpPatternsERNS_"                    \
  "17RewritePatternSetE"
#define EXTRACT_ADDRESSES                                                      \
  "_ZN4mlir6memref42populateExtractAddressComputationsPatternsERNS_"           \
  "17RewritePatternSetE"

void upstreamFoldAliases(RewritePatternSet &) asm("__real_" FOLD_ALIASES);
void foldAliases(RewritePatternSet &) asm("__wrap_" FOLD_ALIASES);
void upstreamExtractAddresses(RewritePatternSet &) asm(
    "__real_" EXTRACT_ADDRESSES);
void extractAddresses(RewritePatternSet &) asm("__wrap_" EXTRACT_ADDRESSES);

void foldAliases(RewritePatternSet &patterns) {
  addWithoutNVGPU(patterns, upstreamFoldAliases);
  patterns.add(foldLoad)
      .add(foldStore)
      .add(foldCopy<DeviceAsyncCopyOp>)
      .add(foldCopy<BulkAsyncLoadOp>)
      .add(foldCopy<BulkAsyncStoreOp>);
}

void extractAddresses(RewritePatternSet &patterns) {
  addWithoutNVGPU(patterns, upstreamExtractAddresses);
}

namespace {
struct FoldMemRefAliasOps
    : nv::impl::FoldMemRefAliasOpsBase<FoldMemRefAliasOps> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    foldAliases(patterns);
    (void)applyPatternsGreedily(getOperation(), std::move(patterns));
  }
};
} // namespace
