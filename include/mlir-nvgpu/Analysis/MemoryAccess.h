// What memory an op touches, and whether two accesses can meet.

#ifndef MLIR_NVGPU_ANALYSIS_MEMORYACCESS_H
#define MLIR_NVGPU_ANALYSIS_MEMORYACCESS_H

#include "mlir-nvgpu/Analysis/LaneIndexing.h"
#include "mlir/IR/BuiltinTypes.h"

namespace mlir::nv {

struct MemoryAccess {
  /// When the access is over: at once, or at a wait of this kind.
  enum Completion { Immediate, CopyGroup, StoreGroup, Wgmma, MBarrier };

  /// Along one dimension of `base`: `extent` elements from the sum of `terms`.
  struct Index {
    SmallVector<OpFoldResult, 2> terms;
    int64_t extent = 1;
  };

  /// An access to the part of `memref` that starts at `indices`. `shape` gives
  /// the extents of its last dimensions.
  static MemoryAccess at(Operation *op, Value memref, ValueRange indices,
                         ArrayRef<int64_t> shape, bool isWrite);
  static MemoryAccess whole(Operation *op, Value memref, bool isWrite);

  bool usesAsyncProxy() const { return completion > CopyGroup; }

  Operation *op;
  /// The memref behind any subviews, or an mbarrier group; null if unknown.
  Value base;
  bool isShared, isWrite;
  /// Empty if any part of `base` may be touched.
  SmallVector<Index> indices = {};
  Completion completion = Immediate;
  /// Whether `indices` are one thread's own, and not those of a collective.
  bool isPerThread = false;
};

/// A memref operand of a load, a store or a small copy, with its indices.
struct IndexedOperand {
  OpOperand *memref;
  MutableOperandRange indices;
  /// The extents of the last dimensions.
  SmallVector<int64_t> shape;
  bool isWrite;

  MemoryAccess getAccess() const;
};

SmallVector<IndexedOperand, 2> getIndexedOperands(Operation *op);

/// Whether the block runs `op` together, as if between two barriers.
bool isBlockOp(Operation *op);

/// Adds the accesses of `op` itself, without those in its regions. Returns
/// false if it may also do something else that other threads can notice, such
/// as synchronise or call a function.
bool collectAccesses(Operation *op, SmallVectorImpl<MemoryAccess> &accesses);
/// The same for `op` and all that is in it.
bool collectNestedAccesses(Operation *op,
                           SmallVectorImpl<MemoryAccess> &accesses);

/// What an op waits for: asynchronous accesses of one kind, all or only some.
struct AsyncWait {
  MemoryAccess::Completion kind;
  bool isForAll;
};
std::optional<AsyncWait> getAsyncWait(Operation *op);

/// The buffer behind all views of it.
Value getRoot(Value memref);

/// Whether the two may be in the same buffer, whatever their indices.
bool mayAlias(const MemoryAccess &a, const MemoryAccess &b);

} // namespace mlir::nv

#endif
