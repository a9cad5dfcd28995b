// Folds subviews into the ops that index them, with upstream's patterns for the
// other dialects.

#include "mlir-nvgpu/Dialect/NVGPU.h"
#include "mlir-nvgpu/Passes.h"
#include "mlir-nvgpu/Transforms/MemRefAliases.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/ViewLikeInterfaceUtils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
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

void nv::addAliasFolding(RewritePatternSet &patterns) {
  addWithoutNVGPU(patterns, memref::populateFoldMemRefAliasOpPatterns);
  patterns.add(foldLoad)
      .add(foldStore)
      .add(foldCopy<DeviceAsyncCopyOp>)
      .add(foldCopy<BulkAsyncLoadOp>)
      .add(foldCopy<BulkAsyncStoreOp>);
}

void nv::addAddressExtraction(RewritePatternSet &patterns) {
  addWithoutNVGPU(patterns, memref::populateExtractAddressComputationsPatterns);
}

namespace {
struct FoldMemRefAliasOps
    : nv::impl::FoldMemRefAliasOpsBase<FoldMemRefAliasOps> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    addAliasFolding(patterns);
    (void)applyPatternsGreedily(getOperation(), std::move(patterns));
  }
};
} // namespace
