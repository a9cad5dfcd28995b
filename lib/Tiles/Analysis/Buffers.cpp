#include "Buffers.h"

#include "Team.h"
#include "mlir-nvgpu/Analysis/Provenance.h"
#include "mlir-nvgpu/Transforms/Contract.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace mlir::nv;

/// A schedule has its own rules, and a warp's tiles come from thread-level
/// code.
static bool needsContract(Operation *kernel) {
  return isa<gpu::LaunchOp, gpu::GPUFuncOp>(kernel) &&
         !kernel->hasAttr(kCheckedAttr) && !kernel->hasAttr(kPerWarpAttr);
}

/// Whether `value` is a memref that comes from the host.
static bool isGiven(Value value, Operation *kernel) {
  auto type = dyn_cast<BaseMemRefType>(value.getType());
  return type && isGlobalSpace(type.getMemorySpace()) &&
         (getFunctionOfArgument(value) == kernel ||
          !kernel->isAncestor(value.getParentBlock()->getParentOp()));
}

bool nv::mayBeSameView(Value a, Value b, Operation *kernel) {
  auto getBits = [](Value root) {
    return getStorageBits(getElementTypeOrSelf(root));
  };
  return needsContract(kernel) && isGiven(a, kernel) && isGiven(b, kernel) &&
         a == getRoot(a) && b == getRoot(b) && !areKnownDisjoint(a, b) &&
         getBits(a) == getBits(b) &&
         succeeded(verifyCompatibleShape(a.getType(), b.getType()));
}

bool nv::isWritten(Value memref, Operation *kernel) {
  return kernel
      ->walk([&](Operation *op) -> WalkResult {
        return success(llvm::none_of(op->getOperands(), [&](Value operand) {
          return isa<MemRefType>(operand.getType()) && !isa<RingFillOp>(op) &&
                 mayBeOneBuffer(operand, memref, kernel) && !onlyReads(op) &&
                 (!isa<MemoryEffectOpInterface>(op) ||
                  llvm::is_contained(getWrittenOperands(op), operand));
        }));
      })
      .wasInterrupted();
}

namespace {
struct Use {
  bool isWritten = false;
  /// By a ring or a TMA store, which no barrier of the team orders.
  bool isAsync = false;
};
} // namespace

/// How a kernel uses each buffer that it is given.
static llvm::MapVector<Value, Use> findUses(Operation *kernel) {
  auto getSources = [&](Value value) {
    return isGiven(value, kernel) ? SmallVector<Value>()
                                  : getMemorySources(value);
  };
  llvm::MapVector<Value, Use> uses;
  kernel->walk([&](Operation *op) {
    if (op->hasTrait<OpTrait::HasRecursiveMemoryEffects>() ||
        (!op->getNumRegions() && isMemoryEffectFree(op)))
      return;
    auto store = dyn_cast<TileStoreOp>(op);
    for (Value operand : op->getOperands()) {
      if (!isa<BaseMemRefType>(operand.getType()))
        continue;
      for (Value source : traceMemory(operand, getSources)) {
        if (!isGiven(source, kernel))
          continue;
        Use &use = uses[getRoot(source)];
        use.isWritten |= llvm::is_contained(getWrittenOperands(op), operand);
        use.isAsync |= isa<RingFillOp>(op) || (store && store.getTma());
      }
    }
  });
  return uses;
}

void nv::requireSeparateBuffers(Operation *kernel) {
  if (!needsContract(kernel))
    return;
  bool isOutlined = isa<gpu::GPUFuncOp>(kernel);
  auto uses = findUses(kernel).takeVector();
  for (Operation *launch :
       isOutlined ? findCallers(kernel) : SmallVector<Operation *>{kernel}) {
    auto onHost = [&](Value buffer) {
      return isOutlined
                 ? getPassed(launch)[cast<BlockArgument>(buffer).getArgNumber()]
                 : buffer;
    };
    OpBuilder builder(launch);
    for (auto [i, written] : llvm::enumerate(uses))
      for (auto [j, other] : llvm::enumerate(uses))
        if (written.second.isWritten && (j < i || !other.second.isWritten))
          requireDisjoint(
              builder, launch->getLoc(), onHost(written.first),
              onHost(other.first),
              !written.second.isAsync && !other.second.isAsync &&
                  mayBeSameView(written.first, other.first, kernel));
  }
}
