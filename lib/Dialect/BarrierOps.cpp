#include "Rules.h"

using namespace mlir;
using namespace mlir::nv;

template <typename Op>
static LogicalResult verifyIndex(Op op) {
  return verifyBarrierIndex(op, op.getBarriers().getType(), op.getMbarId());
}

template <typename Op>
static LogicalResult verifyIndexAnd(Op op, StringRef what, Value value,
                                    int64_t low, int64_t high) {
  if (failed(verifyIndex(op)))
    return failure();
  return verifyRange(op, what, getConstant(value), low, high);
}

LogicalResult MBarrierGetOp::verify() { return verifyIndex(*this); }
LogicalResult MBarrierArriveOp::verify() { return verifyIndex(*this); }
LogicalResult MBarrierTestWaitOp::verify() { return verifyIndex(*this); }
LogicalResult MBarrierTryWaitOp::verify() { return verifyIndex(*this); }

LogicalResult MBarrierTryWaitParityOp::verify() {
  return verifyIndexAnd(*this, "ticks", getTicks(), 0, UINT32_MAX);
}

LogicalResult MBarrierInitOp::verify() {
  return verifyIndexAnd(*this, "the arrival count", getCount(), 1,
                        kMaxMBarrierCount);
}

LogicalResult MBarrierArriveNoCompleteOp::verify() {
  return verifyIndexAnd(*this, "the arrival count", getCount(), 1,
                        kMaxMBarrierCount);
}

LogicalResult MBarrierArriveExpectTxOp::verify() {
  return verifyIndexAnd(*this, "the byte count", getTxcount(), 0,
                        kMaxMBarrierCount);
}

LogicalResult MBarrierArriveRemoteOp::verify() {
  return verifyIndexAnd(*this, "the block rank", getBlockRank(), 0,
                        kMaxClusterBlocks - 1);
}

template <typename Op>
static LogicalResult verifyNamedBarrier(Op op) {
  std::optional<int64_t> threads = getConstant(op.getNumThreads());
  if (failed(verifyRange(op, "the barrier id", getConstant(op.getBarrierId()),
                         0, kNamedBarriers - 1)) ||
      failed(verifyRange(op, "the thread count", threads, kWarpSize,
                         kMaxBlockThreads)))
    return failure();
  if (threads && *threads % kWarpSize)
    return op.emitOpError()
           << "counts whole warps, but the thread count is " << *threads;
  return success();
}

LogicalResult NamedBarrierSyncOp::verify() { return verifyNamedBarrier(*this); }

LogicalResult NamedBarrierArriveOp::verify() {
  return verifyNamedBarrier(*this);
}
