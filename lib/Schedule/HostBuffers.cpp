// A kernel cannot reach the host's own memory, so the buffers that it uses
// move.

#include "Structured.h"
#include "mlir-nvgpu/Analysis/MemoryAccess.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::nv;

static SetVector<Value> getUsedValues(Operation *op) {
  SetVector<Value> used(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), used);
  return used;
}

/// Adds every value that `memref` may be a view of, across branches and calls.
static void addOrigins(Value memref, SetVector<Value> &origins) {
  if (isa<BaseMemRefType>(memref.getType()))
    for (Value value : traceMemory(memref, getMemorySourcesAcrossCalls))
      origins.insert(getRoot(value));
}

static SetVector<Value> findOrigins(Operation *op) {
  SetVector<Value> origins;
  for (Value value : getUsedValues(op))
    addOrigins(value, origins);
  return origins;
}

static bool isRegistered(Value root) {
  return llvm::any_of(getAllUsers(root), llvm::IsaPred<gpu::HostRegisterOp>);
}

Verdict nv::checkReachable(Operation *op) {
  for (Value root : findOrigins(op)) {
    Operation *source = root.getDefiningOp();
    auto buffer = dyn_cast_or_null<memref::AllocOp>(source);
    if (!isRegistered(root) && !isConstantBuffer(root) &&
        (buffer
             ? !buffer.getType().getLayout().isIdentity()
             : isa_and_nonnull<memref::AllocaOp, memref::GetGlobalOp>(source)))
      return Refusal{op->getLoc(),
                     "a kernel cannot reach the memory of this " +
                         source->getName().getStringRef().str() +
                         "; use an argument, or memref.alloc with no layout"};
  }
  return std::nullopt;
}

static Value allocate(RewriterBase &rewriter, Value like, ValueRange sizes) {
  rewriter.setInsertionPointAfterValue(like);
  return gpu::AllocOp::create(rewriter, like.getLoc(), like.getType(), Type(),
                              ValueRange(), sizes, ValueRange(),
                              /*hostShared=*/true)
      .getMemref();
}

SmallVector<Operation *> nv::moveBuffersToDevice(RewriterBase &rewriter,
                                                 Operation *launch) {
  SmallVector<Operation *> copies;
  SetVector<Value> viewed;
  for (Value value : getUsedValues(launch))
    if (!isConstantBuffer(value))
      addOrigins(value, viewed);
  for (Value root : viewed) {
    if (isRegistered(root))
      continue;
    // A kernel that names a constant gets its own, but a view is made on the
    // host.
    if (isConstantBuffer(root)) {
      Value copy = allocate(rewriter, root, {});
      rewriter.replaceUsesWithIf(root, copy, [](OpOperand &use) {
        return !use.getOwner()->getParentOfType<gpu::LaunchOp>();
      });
      copies.push_back(
          linalg::CopyOp::create(rewriter, root.getLoc(), root, copy));
    }
    auto buffer = root.getDefiningOp<memref::AllocOp>();
    if (!buffer)
      continue;
    Value moved = allocate(rewriter, root, buffer.getDynamicSizes());
    rewriter.replaceAllUsesWith(root, moved);
    rewriter.eraseOp(buffer);
    for (Operation *user : getAllUsers(moved))
      if (isa<memref::DeallocOp>(user)) {
        rewriter.setInsertionPoint(user);
        gpu::DeallocOp::create(rewriter, user->getLoc(), Type(), ValueRange(),
                               moved);
        rewriter.eraseOp(user);
      }
  }
  return copies;
}
