// Moves ops down to their first use, so that their results hold registers for
// less long. ptxas schedules within a window, and keeps much of this order.

#include "mlir-nvgpu/Analysis/MemoryAccess.h"
#include "mlir-nvgpu/Dialect/NVGPU.h"
#include "mlir-nvgpu/Passes.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/RegionKindInterface.h"

namespace mlir::nv {
#define GEN_PASS_DEF_SHORTENLIVERANGES
#include "mlir-nvgpu/Passes.h.inc"
} // namespace mlir::nv

using namespace mlir;
using namespace mlir::nv;

static int64_t countBits(Type type) {
  if (auto accumulator = dyn_cast<WarpgroupAccumulatorType>(type))
    return 32 * accumulator.getNumRegisters();
  if (auto vector = dyn_cast<VectorType>(type))
    return vector.getNumElements() * countBits(vector.getElementType());
  // Most memrefs are constant addresses or parameters.
  if (isa<BaseMemRefType>(type))
    return 0;
  // Most indices and addresses end up in one register.
  return type.isIntOrFloat() ? type.getIntOrFloatBitWidth() : 32;
}

/// Whether `value` holds registers at `point` anyway.
static bool isLiveAt(Value value, Operation *point) {
  Block *block = point->getBlock();
  if (matchPattern(value, m_Constant()) || value.getParentBlock() != block)
    return true;
  return llvm::any_of(value.getUsers(), [&](Operation *user) {
    Operation *top = block->findAncestorOpInBlock(*user);
    return !top || !top->isBeforeInBlock(point);
  });
}

static bool mayWrite(Operation &op) {
  SmallVector<MemoryAccess> accesses;
  return !collectNestedAccesses(&op, accesses) ||
         llvm::any_of(
             accesses,
             [](auto &access) { return access.isWrite && access.isShared; }) ||
         op.walk([](Operation *nested) {
             return getAsyncWait(nested) ? WalkResult::interrupt()
                                         : WalkResult::advance();
           }).wasInterrupted();
}

static void sink(Operation *op) {
  auto operands = getIndexedOperands(op);
  bool isLoad = operands.size() == 1 && !operands[0].isWrite &&
                operands[0].getAccess().isShared;
  if (op->use_empty() || op->getNumRegions() ||
      (!isLoad && !isMemoryEffectFree(op)))
    return;
  Block *block = op->getBlock();
  Operation *place = &block->back();
  for (Operation *user : op->getUsers())
    if (Operation *top = block->findAncestorOpInBlock(*user);
        top && top->isBeforeInBlock(place))
      place = top;
  if (isLoad)
    place = &*std::find_if(op->getIterator(), place->getIterator(), mayWrite);

  int64_t gain = 0;
  for (Type type : op->getResultTypes())
    gain += countBits(type);
  for (Value operand :
       llvm::SmallDenseSet<Value>(op->operand_begin(), op->operand_end()))
    if (!isLiveAt(operand, place))
      gain -= countBits(operand.getType());
  // A move that gains nothing may still let a load follow.
  if (gain < 0 || op->getNextNode() == place)
    return;
  // `moveBefore` would have the whole block numbered again.
  op->remove();
  block->getOperations().insert(place->getIterator(), op);
}

namespace {
struct ShortenLiveRanges : nv::impl::ShortenLiveRangesBase<ShortenLiveRanges> {
  void runOnOperation() override {
    getOperation()->walk([](Block *block) {
      if (!mayHaveSSADominance(*block->getParent()))
        return;
      // Users move first, so that what feeds them can follow.
      for (Operation *op :
           llvm::to_vector(llvm::make_pointer_range(llvm::reverse(*block))))
        sink(op);
    });
  }
};
} // namespace
