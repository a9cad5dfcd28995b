// The reference lowering of a linalg op in a kernel. The block runs the op
// once, together: its threads share out the parallel iterations, between two
// barriers. It is slow, and lets the IR run at every step of a schedule.

#include "mlir-nvgpu/Analysis/Kernels.h"
#include "mlir-nvgpu/Analysis/MemoryAccess.h"
#include "mlir-nvgpu/Dialect/Types.h"
#include "mlir-nvgpu/Passes.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"

namespace mlir::nv {
#define GEN_PASS_DEF_LOWERCOLLECTIVEOPS
#include "mlir-nvgpu/Passes.h.inc"
} // namespace mlir::nv

using namespace mlir;
using namespace mlir::nv;

static bool writesOwnBuffers(linalg::LinalgOp op) {
  return llvm::all_of(op.getDpsInits(), [](Value output) {
    auto buffer = getRoot(output).getDefiningOp<memref::AllocaOp>();
    return buffer && !isSharedSpace(buffer.getType().getMemorySpace());
  });
}

/// Thread t takes iterations t, t + threads, ... of loops that count from zero.
static void distribute(RewriterBase &rewriter, scf::ParallelOp loops) {
  Location loc = loops.getLoc();
  rewriter.setInsertionPoint(loops);
  Value total = arith::ConstantIndexOp::create(rewriter, loc, 1);
  for (Value size : loops.getUpperBound())
    total = rewriter.createOrFold<arith::MulIOp>(loc, total, size);
  Value thread = createThreadNumber(rewriter, loc);
  auto shared = scf::ForOp::create(rewriter, loc, thread, total,
                                   createThreadCount(rewriter, loc));
  rewriter.setInsertionPointToStart(shared.getBody());
  SmallVector<Value> indices(loops.getUpperBound());
  Value rest = shared.getInductionVar();
  for (Value &index : llvm::reverse(indices)) {
    Value size = std::exchange(
        index, arith::RemUIOp::create(rewriter, loc, rest, index));
    rest = arith::DivUIOp::create(rewriter, loc, rest, size);
  }
  rewriter.eraseOp(loops.getBody()->getTerminator());
  rewriter.inlineBlockBefore(loops.getBody(), shared.getBody()->getTerminator(),
                             indices);
  rewriter.eraseOp(loops);
}

static LogicalResult lower(RewriterBase &rewriter, linalg::LinalgOp op,
                           bool isCollective) {
  Location loc = op.getLoc();
  rewriter.setInsertionPoint(op);
  bool isParallel = op.getNumLoops() &&
                    linalg::isParallelIterator(op.getIteratorTypesArray()[0]);
  if (isCollective) {
    gpu::BarrierOp::create(rewriter, loc);
    rewriter.setInsertionPointAfter(op);
    gpu::BarrierOp::create(rewriter, loc);
    rewriter.setInsertionPoint(op);
  }
  if (isCollective && !isParallel) {
    Value thread = createThreadNumber(rewriter, loc);
    Value isFirst =
        arith::CmpIOp::create(rewriter, loc, arith::CmpIPredicate::eq, thread,
                              arith::ConstantIndexOp::create(rewriter, loc, 0));
    op->moveBefore(scf::IfOp::create(rewriter, loc, isFirst).thenYield());
    rewriter.setInsertionPoint(op);
  }
  FailureOr<linalg::LinalgLoops> loops =
      linalg::linalgOpToParallelLoops(rewriter, op);
  if (failed(loops))
    return failure();
  rewriter.eraseOp(op);
  if (isCollective && isParallel)
    distribute(rewriter, cast<scf::ParallelOp>(loops->front()));
  return success();
}

namespace {
struct LowerCollectiveOps
    : nv::impl::LowerCollectiveOpsBase<LowerCollectiveOps> {
  void runOnOperation() override {
    SmallVector<linalg::LinalgOp> ops;
    getOperation().walk([&](linalg::LinalgOp op) {
      if (op.hasPureBufferSemantics())
        ops.push_back(op);
    });
    if (ops.empty())
      return markAllAnalysesPreserved();
    LaneIndexing lanes(getOperation());
    for (linalg::LinalgOp op : ops)
      if (!writesOwnBuffers(op) && !lanes.isCollective(op)) {
        op.emitOpError("is run by the whole block, so all threads of a kernel "
                       "must reach it "
                       "with the same operands, unless it writes only "
                       "memref.alloca buffers");
        return signalPassFailure();
      }
    IRRewriter rewriter(&getContext());
    for (linalg::LinalgOp op : ops)
      if (failed(lower(rewriter, op, !writesOwnBuffers(op))))
        return signalPassFailure();
  }
};
} // namespace
