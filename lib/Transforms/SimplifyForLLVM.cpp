// Rewrites the ops that have no direct conversion to LLVM, n-D vector ops above
// all, into ones that do.

#include "Expansions.h"
#include "VectorSizes.h"
#include "mlir-nvgpu/Passes.h"
#include "mlir-nvgpu/Transforms/Loops.h"
#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/VectorToSCF/VectorToSCF.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/Transforms/Transforms.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/GPU/Transforms/Passes.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/Dialect/Vector/Transforms/VectorRewritePatterns.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::nv {
#define GEN_PASS_DEF_SIMPLIFYFORLLVM
#include "mlir-nvgpu/Passes.h.inc"
} // namespace mlir::nv

using namespace mlir;

/// The indices of row `row` of an access to a vector of rank `rank`.
static SmallVector<Value> getRowIndices(OpBuilder &builder, Location loc,
                                        ValueRange indices, int64_t rank,
                                        int64_t row) {
  SmallVector<Value> result = indices;
  Value &index = result[result.size() - rank];
  index = builder.createOrFold<arith::AddIOp>(
      loc, index, arith::ConstantIndexOp::create(builder, loc, row));
  return result;
}

template <typename Op>
static bool hasRows(Op op) {
  VectorType type = op.getVectorType();
  return type.getRank() > 1 && !type.isScalable() &&
         !isa<VectorType>(op.getMemRefType().getElementType());
}

static LogicalResult splitLoad(vector::LoadOp op, PatternRewriter &rewriter) {
  if (!hasRows(op))
    return failure();
  VectorType type = op.getVectorType();
  Location loc = op.getLoc();
  Value result = ub::PoisonOp::create(rewriter, loc, type);
  for (int64_t row = 0; row < type.getDimSize(0); ++row) {
    Value loaded = vector::LoadOp::create(
        rewriter, loc, VectorType(VectorType::Builder(type).dropDim(0)),
        op.getBase(),
        getRowIndices(rewriter, loc, op.getIndices(), type.getRank(), row));
    result = vector::InsertOp::create(rewriter, loc, loaded, result, row);
  }
  rewriter.replaceOp(op, result);
  return success();
}

static LogicalResult splitStore(vector::StoreOp op, PatternRewriter &rewriter) {
  if (!hasRows(op))
    return failure();
  VectorType type = op.getVectorType();
  Location loc = op.getLoc();
  for (int64_t row = 0; row < type.getDimSize(0); ++row)
    vector::StoreOp::create(
        rewriter, loc,
        vector::ExtractOp::create(rewriter, loc, op.getValueToStore(), row),
        op.getBase(),
        getRowIndices(rewriter, loc, op.getIndices(), type.getRank(), row));
  rewriter.eraseOp(op);
  return success();
}

/// Upstream's pattern takes only signless elements.
static LogicalResult splitSlice(vector::ExtractStridedSliceOp op,
                                PatternRewriter &rewriter) {
  VectorType type = op.getType();
  if (type.getElementType().isSignlessIntOrIndexOrFloat())
    return failure();
  SmallVector<int64_t> corner;
  op.getOffsets(corner);
  SmallVector<int64_t> strides = computeStrides(type.getShape());
  SmallVector<Value> elements;
  for (int64_t i = 0; i < type.getNumElements(); ++i) {
    SmallVector<int64_t> position = delinearize(i, strides);
    for (auto [index, offset] : llvm::zip(position, corner))
      index += offset;
    elements.push_back(vector::ExtractOp::create(rewriter, op.getLoc(),
                                                 op.getSource(), position));
  }
  rewriter.replaceOpWithNewOp<vector::FromElementsOp>(op, type, elements);
  return success();
}

static Value expand(OpBuilder &builder, affine::AffineApplyOp op,
                    AffineExpr expr) {
  Location loc = op.getLoc();
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  auto constant = [&](int64_t value) {
    return arith::ConstantIndexOp::create(builder, loc, value);
  };
  auto divisor =
      binary ? dyn_cast<AffineConstantExpr>(binary.getRHS()) : nullptr;
  if (divisor && divisor.getValue() > 0 &&
      llvm::isPowerOf2_64(divisor.getValue()) &&
      llvm::is_contained({AffineExprKind::Mod, AffineExprKind::FloorDiv},
                         expr.getKind())) {
    Value value = expand(builder, op, binary.getLHS());
    if (expr.getKind() == AffineExprKind::Mod)
      return arith::AndIOp::create(builder, loc, value,
                                   constant(divisor.getValue() - 1));
    return arith::ShRSIOp::create(builder, loc, value,
                                  constant(llvm::Log2_64(divisor.getValue())));
  }
  if (expr.getKind() == AffineExprKind::Add ||
      expr.getKind() == AffineExprKind::Mul) {
    Value a = expand(builder, op, binary.getLHS()),
          b = expand(builder, op, binary.getRHS());
    if (expr.getKind() == AffineExprKind::Add)
      return arith::AddIOp::create(builder, loc, a, b);
    return arith::MulIOp::create(builder, loc, a, b,
                                 arith::IntegerOverflowFlags::nsw);
  }
  return affine::expandAffineExpr(builder, loc, expr, op.getDimOperands(),
                                  op.getSymbolOperands());
}

/// Upstream's pattern takes six ops to divide by a power of two.
static LogicalResult expandApply(affine::AffineApplyOp op,
                                 PatternRewriter &rewriter) {
  bool isDefined = true;
  op.getMap().getResult(0).walk([&](AffineExpr part) {
    auto binary = dyn_cast<AffineBinaryOpExpr>(part);
    auto divisor =
        binary ? dyn_cast<AffineConstantExpr>(binary.getRHS()) : nullptr;
    isDefined &= !divisor || divisor.getValue() > 0 ||
                 part.getKind() == AffineExprKind::Add ||
                 part.getKind() == AffineExprKind::Mul;
  });
  if (!isDefined)
    return failure();
  rewriter.replaceOp(op, expand(rewriter, op, op.getMap().getResult(0)));
  return success();
}

static LogicalResult forbidUnrolling(scf::ForOp loop,
                                     PatternRewriter &rewriter) {
  if (!loop->hasAttr(nv::kRolledAttribute))
    return failure();
  MLIRContext *context = loop.getContext();
  auto never = LLVM::LoopUnrollAttr::get(context, rewriter.getBoolAttr(true),
                                         {}, {}, {}, {}, {}, {});
  rewriter.modifyOpInPlace(loop, [&] {
    loop->removeAttr(nv::kRolledAttribute);
    loop->setAttr("loop_annotation", LLVM::LoopAnnotationAttr::get(
                                         context, {}, {}, {}, never, {}, {}, {},
                                         {}, {}, {}, {}, {}, {}, {}, {}));
  });
  return success();
}

static void addVectorPatterns(RewritePatternSet &patterns) {
  using namespace vector;
  populateVectorToVectorCanonicalizationPatterns(patterns);
  populateVectorMultiReductionLoweringPatterns(
      patterns, VectorMultiReductionLowering::InnerReduction);
  populateVectorContractLoweringPatterns(patterns,
                                         VectorContractLowering::OuterProduct);
  populateVectorTransposeLoweringPatterns(patterns,
                                          VectorTransposeLowering::EltWise);
  populateVectorTransferPermutationMapLoweringPatterns(patterns);
  populateVectorToSCFConversionPatterns(
      patterns, VectorTransferToSCFOptions().enableFullUnroll());
  populateVectorTransferLoweringPatterns(patterns, /*maxTransferRank=*/1);
  populateVectorMaskMaterializationPatterns(patterns,
                                            /*force32BitVectorIndices=*/false);
  populateVectorBitCastLoweringPatterns(patterns);
  populateVectorBroadcastLoweringPatterns(patterns);
  populateVectorFromElementsUnrollPatterns(patterns);
  populateVectorGatherLoweringPatterns(patterns);
  populateVectorInsertExtractStridedSliceTransforms(patterns);
  populateVectorInterleaveLoweringPatterns(patterns);
  populateVectorMaskOpLoweringPatterns(patterns);
  populateVectorRankReducingFMAPattern(patterns);
  populateVectorScanLoweringPatterns(patterns);
  populateVectorShapeCastLoweringPatterns(patterns);
  populateVectorStepLoweringPatterns(patterns);
  populateVectorToElementsUnrollPatterns(patterns);
  patterns.add(splitLoad).add(splitStore).add(splitSlice, /*benefit=*/2);
}

/// Moves the mask of each `vector.mask` into the access that it holds. This
/// comes first, as the patterns for an access would rewrite it in there and
/// lose the mask.
static void unwrapMaskedAccesses(Operation *root) {
  SmallVector<Operation *> masks;
  root->walk([&](vector::MaskOp mask) { masks.push_back(mask); });
  if (masks.empty())
    return;
  RewritePatternSet patterns(root->getContext());
  vector::populateVectorMaskLoweringPatternsForSideEffectingOps(patterns);
  (void)applyOpPatternsGreedily(masks, std::move(patterns),
                                GreedyRewriteConfig().setStrictness(
                                    GreedyRewriteStrictness::ExistingOps));
}

namespace {
struct SimplifyForLLVM : nv::impl::SimplifyForLLVMBase<SimplifyForLLVM> {
  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    registry.insert<LLVM::LLVMDialect>();
  }

  LogicalResult initialize(MLIRContext *context) override {
    RewritePatternSet set(context);
    addVectorPatterns(set);
    set.add(expandApply, /*benefit=*/2).add(forbidUnrolling);
    populateAffineToStdConversionPatterns(set);
    populateAffineToVectorConversionPatterns(set);
    affine::populateAffineExpandIndexOpsAsAffinePatterns(set);
    arith::populateCeilFloorDivExpandOpsPatterns(set);
    memref::populateExpandStridedMetadataPatterns(set);
    nv::addFloatExpansions(set);
    nv::addGpuExpansions(set);
    nv::addTileOrderExpansion(set);
    populateGpuGlobalIdPatterns(set);
    populateGpuShufflePatterns(set);

    populateGpuBreakDownSubgroupReducePatterns(set, /*maxShuffleBitwidth=*/32);
    for (unsigned bits : {32, 64}) {
      PatternBenefit benefit = 64 / bits;
      populateGpuLowerSubgroupReduceToShufflePatterns(set, /*subgroupSize=*/32,
                                                      bits, benefit);
      populateGpuLowerClusteredSubgroupReduceToShufflePatterns(
          set, /*subgroupSize=*/32, bits, benefit);
    }
    patterns = std::move(set);
    return success();
  }

  void runOnOperation() override {
    if (failed(nv::checkVectorSizes(getOperation())))
      return signalPassFailure();
    unwrapMaskedAccesses(getOperation());
    // Whatever is left is reported by the conversion, at its own line.
    (void)applyPatternsGreedily(
        getOperation(), patterns,
        GreedyRewriteConfig()
            .setUseTopDownTraversal()
            .setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled));
    // Each op that goes here would be several in the conversion and in LLVM.
    IRRewriter rewriter(&getContext());
    DominanceInfo dominance;
    eliminateCommonSubExpressions(rewriter, dominance, getOperation());
  }

  FrozenRewritePatternSet patterns;
};
} // namespace
