// A shared tile lies as its source does, unless a tensor core can read it only
// along K, and in the widest panels that its rows allow.

#include "Stages.h"

using namespace mlir;
using namespace mlir::nv;

constexpr int64_t kWidestSwizzle = 128;

/// `tiles` are the values that stand for one shared tile. Null after an error.
static SharedTileType arrange(Operation *owner, SharedTileType type,
                              ArrayRef<Value> tiles, int minorAxis,
                              CopyEngine engine) {
  SmallVector<std::pair<TileDotOp, MmaOperand>> products;
  for (Value tile : tiles)
    for (OpOperand &use : tile.getUses())
      if (auto dot = dyn_cast<TileDotOp>(use.getOwner());
          dot && dot.getUnit() != DotUnit::FMA)
        products.emplace_back(dot, MmaOperand(use.getOperandNumber()));
  auto getKAxis = [](MmaOperand operand) {
    return int(operand == MmaOperand::A);
  };
  int64_t bytes = type.getElementBytes();
  for (auto [dot, operand] : products)
    if (bytes == 1 || (bytes != 2 && dot.getUnit() == DotUnit::WGMMA))
      minorAxis = getKAxis(operand);

  bool isForHardware = engine == CopyEngine::TMA;
  int64_t row = type.getShape()[minorAxis] * bytes | kWidestSwizzle;
  // Without ldmatrix, four rows of 32 bytes are read at once.
  bool readsPairs = false;
  for (auto [dot, operand] : products) {
    readsPairs |= bytes == 8 || (bytes == 4 && minorAxis != getKAxis(operand));
    if (dot.getUnit() == DotUnit::WGMMA) {
      isForHardware = true;
      row |= getWarpgroupPart(dot, operand)[minorAxis] * bytes;
    }
  }
  int64_t swizzle = std::max<int64_t>(getEvenPart(row), kChunkBytes);
  if (!type.isArranged())
    type = SharedTileType::get(
        type.getContext(), type.getRows(), type.getColumns(),
        type.getElementType(), !minorAxis, swizzle,
        readsPairs && !isForHardware && swizzle > 32 ? 32 : kChunkBytes);

  auto refuse = [&](Operation *op, StringRef rule) {
    op->emitOpError() << "cannot use " << type << ": " << rule;
    return SharedTileType();
  };
  minorAxis = !type.getColumnMajor();
  if (isForHardware && type.getUnit() != kChunkBytes)
    return refuse(owner, "TMA and wgmma swizzle in units of 16 bytes");
  if (engine != CopyEngine::REGISTERS &&
      type.getShape()[minorAxis] * bytes % type.getSwizzle())
    return refuse(owner,
                  "cp_async and tma fill whole panels, so a row must be a "
                  "multiple of the swizzle, which is 16 bytes or more");
  for (auto [dot, operand] : products) {
    if (dot.getUnit() != DotUnit::WGMMA)
      continue;
    if (bytes != 2 && minorAxis != getKAxis(operand))
      return refuse(dot, "wgmma reads all but f16 and bf16 only along K");
    if (getWarpgroupPart(dot, operand)[minorAxis] * bytes % type.getSwizzle())
      return refuse(dot,
                    "each warpgroup reads whole panels; narrow the swizzle");
  }
  return type;
}

static LogicalResult arrangeRing(RingCreateOp create) {
  RingType type = create.getType();
  SmallVector<SharedTileType> arranged;
  for (auto [number, tile] : llvm::enumerate(type.getTiles())) {
    SmallVector<Value> values;
    int minorAxis = 1;
    for (Operation *user : create->getUsers())
      if (isa<RingWaitOp>(user))
        values.push_back(user->getResult(number));
      else if (auto fill = dyn_cast<RingFillOp>(user))
        minorAxis = fill.getWindow(number).getMinorAxis();
    arranged.push_back(
        arrange(create, tile, values, minorAxis, type.getEngine()));
    if (!arranged.back())
      return failure();
    for (Value value : values)
      value.setType(arranged.back());
  }
  create.getRing().setType(RingType::get(type.getContext(), type.getStages(),
                                         type.getEngine(), arranged));
  return success();
}

LogicalResult nv::arrangeSharedTiles(Operation *kernel) {
  WalkResult result = kernel->walk([](Operation *op) -> WalkResult {
    if (auto create = dyn_cast<RingCreateOp>(op))
      return arrangeRing(create);
    auto share = dyn_cast<TileShareOp>(op);
    if (!share)
      return success();
    SharedTileType type =
        arrange(share, share.getType(), {share.getShared()},
                !getLayout(share.getSource().getType()).getStep(0).row,
                CopyEngine::REGISTERS);
    if (type)
      share.getShared().setType(type);
    return success(bool(type));
  });
  return failure(result.wasInterrupted());
}
