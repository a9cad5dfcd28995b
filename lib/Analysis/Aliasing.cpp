#include "mlir-nvgpu/Analysis/Kernels.h"
#include "mlir-nvgpu/Analysis/MemoryAccess.h"
#include "mlir-nvgpu/Dialect/NVGPU.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::nv;

Value nv::getRoot(Value memref) {
  while (true) {
    if (auto view = memref.getDefiningOp<ViewLikeOpInterface>())
      memref = view.getViewSource();
    else if (auto transpose = memref.getDefiningOp<memref::TransposeOp>())
      memref = transpose.getIn();
    else
      return memref;
  }
}

/// The bytes of its root that a memref lies in, if a constant view limits them.
static std::optional<std::pair<int64_t, int64_t>> getByteRange(Value memref) {
  while (auto alias = memref.getDefiningOp<ViewLikeOpInterface>()) {
    if (isa<memref::ReinterpretCastOp>(*alias))
      break;
    memref = alias.getViewSource();
    auto view = dyn_cast<memref::ViewOp>(*alias);
    if (!view)
      continue;
    MemRefType type = view.getType();
    std::optional<int64_t> start = getConstantIntValue(view.getByteShift());
    int64_t bits = getStorageBits(type.getElementType());
    if (!start || !bits || !type.hasStaticShape() || getRoot(memref) != memref)
      break;
    return {
        {*start, *start + llvm::divideCeil(type.getNumElements() * bits, 8)}};
  }
  return std::nullopt;
}

namespace {
enum class Origin { Own, Global, DynamicShared, Argument, Unknown };
} // namespace

static Origin getOrigin(Value root) {
  Operation *source = root.getDefiningOp();
  if (isa_and_nonnull<memref::AllocOp, memref::AllocaOp, gpu::AllocOp,
                      MBarrierCreateOp>(source) ||
      isWorkgroupAttribution(root))
    return Origin::Own;
  if (auto global = dyn_cast_or_null<memref::GetGlobalOp>(source))
    return global.getType().getNumElements() ? Origin::Global
                                             : Origin::DynamicShared;
  if (isa_and_nonnull<gpu::DynamicSharedMemoryOp>(source))
    return Origin::DynamicShared;
  Block *block = root.getParentBlock();
  return !source && block->isEntryBlock() &&
                 isa<FunctionOpInterface>(block->getParentOp())
             ? Origin::Argument
             : Origin::Unknown;
}

static bool mayOverlap(Value a, Value b) {
  Value rootA = getRoot(a), rootB = getRoot(b);
  auto promiseA = rootA.getDefiningOp<memref::DistinctObjectsOp>();
  auto promiseB = rootB.getDefiningOp<memref::DistinctObjectsOp>();
  if (promiseA && promiseA == promiseB)
    return rootA == rootB;
  if (promiseA)
    return mayOverlap(
        promiseA->getOperand(cast<OpResult>(rootA).getResultNumber()), b);
  if (promiseB)
    return mayOverlap(b, a);

  auto [first, second] = std::minmax({getOrigin(rootA), getOrigin(rootB)});
  bool isSame =
      rootA == rootB || (first == second && first == Origin::DynamicShared);
  if (first == second && first == Origin::Global)
    isSame = rootA.getDefiningOp<memref::GetGlobalOp>().getName() ==
             rootB.getDefiningOp<memref::GetGlobalOp>().getName();
  if (!isSame)
    return second == Origin::Unknown ||
           (second == Origin::Argument && first != Origin::Own);
  auto bytesA = getByteRange(a), bytesB = getByteRange(b);
  return !bytesA || !bytesB ||
         (bytesA->first < bytesB->second && bytesB->first < bytesA->second);
}

bool nv::mayAlias(const MemoryAccess &a, const MemoryAccess &b) {
  auto isBarrier = [](const MemoryAccess &access) {
    return access.base && isa<MBarrierGroupType>(access.base.getType());
  };
  if (a.isShared != b.isShared || isBarrier(a) != isBarrier(b))
    return false;
  if (a.base && b.base)
    return mayOverlap(a.base, b.base);
  // No descriptor or callee reaches a thread's own stack unless it is handed
  // it.
  Value known = a.base ? a.base : b.base;
  return !known || a.isShared ||
         !getRoot(known).getDefiningOp<memref::AllocaOp>() ||
         isa<CallOpInterface>((a.base ? b : a).op);
}
