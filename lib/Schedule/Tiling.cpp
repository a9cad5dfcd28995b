#include "Structured.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::nv;

/// The size of the tile at `offset`, which is smaller at the edge.
static OpFoldResult getTileSize(OpBuilder &builder, Location loc, int64_t tile,
                                OpFoldResult offset, OpFoldResult size) {
  if (auto known = getConstantIntValue(size);
      tile == 1 || (known && *known % tile == 0))
    return builder.getIndexAttr(tile);
  AffineExpr left =
      builder.getAffineSymbolExpr(0) - builder.getAffineDimExpr(0);
  return affine::makeComposedFoldedAffineMin(
      builder, loc,
      AffineMap::get(1, 1, {builder.getAffineConstantExpr(tile), left},
                     builder.getContext()),
      {offset, size});
}

Verdict nv::swapOperands(RewriterBase &rewriter, Operation *&target) {
  Contraction contraction;
  if (Verdict verdict = contraction.match(target))
    return verdict;
  linalg::LinalgOp op = contraction.op;
  if (getContainer(op))
    return refuse(op, "it is in a tile already; swap before tile_result");
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  std::swap(maps[0], maps[1]);
  rewriter.setInsertionPoint(op);
  auto swapped = linalg::GenericOp::create(
      rewriter, op.getLoc(), ValueRange{op->getOperand(1), op->getOperand(0)},
      op.getDpsInits(), maps, op.getIteratorTypesArray(),
      [&](OpBuilder &builder, Location, ValueRange scalars) {
        IRMapping mapping;
        mapping.map(op.getBlock()->getArguments(),
                    ValueRange{scalars[1], scalars[0], scalars[2]});
        for (Operation &inner : *op.getBlock())
          builder.clone(inner, mapping);
      });
  rewriter.eraseOp(op);
  target = swapped;
  return std::nullopt;
}

Verdict nv::tileResult(RewriterBase &rewriter, Operation *target, Shape tile) {
  Contraction contraction;
  if (Verdict verdict = contraction.match(target))
    return verdict;
  linalg::LinalgOp op = contraction.op;
  if (getContainer(op) || op->getParentOfType<gpu::GPUModuleOp>())
    return refuse(op, "it is in a tile or a kernel already");
  Location loc = op.getLoc();
  rewriter.setInsertionPoint(op);
  assertSizesAgree(rewriter, op);
  for (Value input : op.getDpsInputs())
    requireDisjoint(rewriter, loc, op->getOperand(2), input,
                    /*mayBeSame=*/false);

  SmallVector<std::pair<unsigned, int64_t>> cuts;
  for (unsigned loop : contraction.batches)
    cuts.emplace_back(loop, 1);
  cuts.append({{contraction.m, tile.row()}, {contraction.n, tile.column()}});
  SmallVector<OpFoldResult> sizes = getLoopSizes(rewriter, op), counts;
  for (auto [loop, extent] : cuts)
    counts.push_back(affine::makeComposedFoldedAffineApply(
        rewriter, loc, rewriter.getAffineSymbolExpr(0).ceilDiv(extent),
        {sizes[loop]}));
  auto tiles =
      scf::ForallOp::create(rewriter, loc, counts, ValueRange(), std::nullopt);
  tiles->setAttr(kCheckedAttr, rewriter.getI64IntegerAttr(cuts.size()));
  rewriter.setInsertionPoint(tiles.getTerminator());
  SmallVector<OpFoldResult> offsets(sizes.size(), rewriter.getIndexAttr(0));
  for (auto [cut, number] : llvm::zip(cuts, tiles.getInductionVars())) {
    auto [loop, extent] = cut;
    offsets[loop] = affine::makeComposedFoldedAffineApply(
        rewriter, loc, rewriter.getAffineDimExpr(0) * extent, {number});
    sizes[loop] =
        getTileSize(rewriter, loc, extent, offsets[loop], sizes[loop]);
  }
  restrictLoops(rewriter, op, offsets, sizes);
  return std::nullopt;
}

Verdict nv::tileReduction(RewriterBase &rewriter, Operation *target,
                          int64_t k) {
  Contraction contraction;
  if (Verdict verdict = contraction.match(target))
    return verdict;
  linalg::LinalgOp op = contraction.op;
  Location loc = op.getLoc();
  rewriter.setInsertionPoint(op);
  if (!getContainer(op))
    assertSizesAgree(rewriter, op);
  SmallVector<OpFoldResult> sizes = getLoopSizes(rewriter, op);
  SmallVector<OpFoldResult> offsets(sizes.size(), rewriter.getIndexAttr(0));
  auto get = [&](OpFoldResult value) {
    return getValueOrCreateConstantIndexOp(rewriter, loc, value);
  };
  SmallVector<unsigned> loops = contraction.otherReductions;
  loops.push_back(contraction.k);
  for (unsigned loop : loops) {
    int64_t extent = loop == contraction.k ? k : 1;
    Value zero = get(offsets[loop]), end = get(sizes[loop]);
    auto steps = scf::ForOp::create(rewriter, loc, zero, end,
                                    get(rewriter.getIndexAttr(extent)));
    rewriter.setInsertionPoint(steps.getBody()->getTerminator());
    offsets[loop] = steps.getInductionVar();
    sizes[loop] =
        getTileSize(rewriter, loc, extent, offsets[loop], sizes[loop]);
  }
  restrictLoops(rewriter, op, offsets, sizes);
  return std::nullopt;
}
