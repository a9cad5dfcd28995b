// TMA and cp.async read rows that are contiguous and start on 16 bytes. Whether
// an operand has them is decided at launch, without a branch:
//
//   copy   = gpu.alloc(suitable ? 0 : size)
//   launch   (suitable ? 0 : tiles) blocks that fill it
//   source = suitable ? operand : copy

#ifndef MLIR_NVGPU_TILES_REPACKER_H
#define MLIR_NVGPU_TILES_REPACKER_H

#include "mlir-nvgpu/Dialect/NVGPU.h"

namespace mlir::nv {

/// What a copy engine asks of a memref.
struct Rows {
  static Rows of(const Window &window, int minorAxis, bool areWholeChunks);

  bool operator<(const Rows &other) const {
    return std::tie(order, areWholeChunks) <
           std::tie(other.order, other.areWholeChunks);
  }
  /// Whether the type of `memref`, or a promise, shows that it has them.
  bool areKnownOf(TypedValue<MemRefType> memref) const;

  /// The memref's dimensions, with the contiguous one last.
  SmallVector<int64_t> order;
  /// Whether a row must also end on 16 bytes.
  bool areWholeChunks;
};

/// A kernel gets a copy of its own, whose address the host does not know.
bool isGlobal(Value memref);

struct Repacked {
  /// Its dimensions are in the order of the rows.
  Value view;
  /// Whether it shows the memref itself; null if that is promised.
  Value isSuitable;
};

/// Emits the host code round `launch`, and adds the kernel that copies to
/// `added`. Without that, what stands in for an unsuitable memref is one
/// element.
Repacked repack(Location loc, Operation *launch, TypedValue<MemRefType> memref,
                const Rows &rows, SmallVectorImpl<Operation *> *added);

/// Makes several tiles of the same type from one.
using Derivation =
    function_ref<SmallVector<Value>(ImplicitLocOpBuilder &, Value)>;

/// Emits a kernel before `launch` that packs each tile that `derive` makes of
/// `memref`. Gives them as arrays of `elements`, where a narrower one makes the
/// rows longer.
SmallVector<Value> packDerived(Location loc, Operation *launch,
                               TypedValue<MemRefType> memref, const Rows &rows,
                               ArrayRef<Type> elements, Derivation derive);

} // namespace mlir::nv

#endif
