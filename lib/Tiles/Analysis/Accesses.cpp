#include "Accesses.h"

using namespace mlir;
using namespace mlir::nv;

template <typename Op>
static TileAccess withOffsets(Op op, TileAccess access) {
  access.offsets = op.getOffsets();
  access.offsetDims = op.getOffsetDims();
  access.mask = op.getMask();
  return access;
}

std::optional<TileAccess> TileAccess::of(Operation *op) {
  if (auto load = dyn_cast_or_null<TileLoadOp>(op))
    return TileAccess{op, load.getWindow(), load, false};
  if (auto store = dyn_cast_or_null<TileStoreOp>(op))
    return TileAccess{op, store.getWindow(), store.getTile(), true,
                      store.getReduce()};
  if (auto gather = dyn_cast_or_null<TileGatherOp>(op))
    return withOffsets(gather, {op, gather.getWindow(), gather, false});
  if (auto scatter = dyn_cast_or_null<TileScatterOp>(op))
    return withOffsets(scatter, {op, scatter.getWindow(), scatter.getTile(),
                                 true, scatter.getReduce()});
  return std::nullopt;
}
