// A bias and a residual can take as many registers as the sums that they are
// added to. So what leads to a store is done for one strip after another.
// That also keeps the shared memory of a TMA store small.

#include "../Analysis/Buffers.h"
#include "Stages.h"
#include "mlir-nvgpu/Analysis/Kernels.h"
#include "mlir-nvgpu/Tiles/Strips.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace mlir::nv;

constexpr int64_t kLoadedRegisters = 32, kStagedBytes = 16384,
                  kStagedExtent = 32;

namespace {
/// Stores of one shape that follow each other, and what they are computed from.
class Epilogue {
public:
  explicit Epilogue(TileStoreOp first);

  void split();

  SmallVector<TileStoreOp> stores;

private:
  template <typename Op>
  bool staysInItsStrip(Op access);
  bool canMove(Operation *op);
  void add(Value tile);
  Position getPart(Value tile, Position strip);
  bool fits(Position strip);
  int64_t getExcess(Position strip);
  void addStrip(Position corner, Position size);

  Position shape;
  SetVector<Value> inputs;
  SetVector<Operation *> ops;
};
} // namespace

/// Whether no strip of `access` meets another strip of a store.
template <typename Op>
bool Epilogue::staysInItsStrip(Op access) {
  return llvm::all_of(stores, [&](TileStoreOp store) {
    return !mayBeOneBuffer(access.getMemref(), store.getMemref(),
                           getEnclosingKernel(store)) ||
           (access.getWindow() == store.getWindow() &&
            getTileShape(access.getTile().getType()) == shape);
  });
}

Epilogue::Epilogue(TileStoreOp first)
    : stores{first}, shape(getTileShape(first.getTile().getType())) {
  // A load between them might not be one of `ops`, and so not move with them.
  auto isWritten = [&](TileLoadOp load) {
    return llvm::any_of(stores, [&](TileStoreOp store) {
      return mayBeOneBuffer(store.getMemref(), load.getMemref(),
                            getEnclosingKernel(store));
    });
  };
  for (Operation *op = first; (op = op->getNextNode());) {
    auto load = dyn_cast<TileLoadOp>(op);
    auto store = dyn_cast<TileStoreOp>(op);
    if (store && getTileShape(store.getTile().getType()) == shape &&
        staysInItsStrip(store))
      stores.push_back(store);
    else if (load ? isWritten(load) : !isMemoryEffectFree(op))
      break;
  }
  for (TileStoreOp store : stores)
    add(store.getTile());
}

/// Whether `op` can run again, at the stores and strip by strip.
bool Epilogue::canMove(Operation *op) {
  if (op->getBlock() != stores[0]->getBlock() || !worksOnStrips(op) ||
      isa<TileTransposeOp>(op) ||
      (isa<TileReadOp>(op) && !isStagedIn(op->getOperand(0))))
    return false;
  if (auto load = dyn_cast<TileLoadOp>(op); load && !staysInItsStrip(load))
    return false;
  for (; op->isBeforeInBlock(stores[0]); op = op->getNextNode())
    if (!isa<TileLoadOp, TileReadOp, TileStageOp>(op) &&
        !isMemoryEffectFree(op))
      return false;
  return true;
}

void Epilogue::add(Value tile) {
  Operation *op = tile.getDefiningOp();
  if (!op || !canMove(op))
    inputs.insert(tile);
  else if (ops.insert(op))
    for (Value operand : llvm::make_filter_range(op->getOperands(), isTile))
      add(operand);
}

/// How much of `tile` goes into a strip.
Position Epilogue::getPart(Value tile, Position strip) {
  Position whole = getTileShape(tile.getType());
  return {std::min(whole.row, strip.row), std::min(whole.column, strip.column)};
}

bool Epilogue::fits(Position strip) {
  auto fitsTile = [&](Value tile) {
    Position whole = getTileShape(tile.getType()), part = getPart(tile, strip);
    auto shared = dyn_cast<SharedTileType>(tile.getType());
    if (!shared)
      return getLayout(tile.getType()).fitsSlice(whole, part);
    int minor = !shared.getColumnMajor();
    return part[!minor] == whole[!minor] &&
           part[minor] * shared.getElementBytes() % shared.getSwizzle() == 0;
  };
  for (TileStoreOp store : stores)
    for (int axis : {0, 1})
      if (store.getTma() && strip[axis] != shape[axis] &&
          strip[axis] < kStagedExtent)
        return false;
  return llvm::all_of(inputs, fitsTile) &&
         llvm::all_of(ops, [&](Operation *op) {
           return fitsTile(op->getResult(0)) &&
                  (!isa<TileReadOp, TileStageOp>(op) ||
                   fitsTile(op->getOperands().back()));
         });
}

/// Falls for as long as smaller strips help.
int64_t Epilogue::getExcess(Position strip) {
  int64_t loadedBits = 0, stagedBits = 0;
  // Without sums beside them, the loads have all the registers.
  for (Operation *op : ops)
    if (isa<TileLoadOp, TileReadOp>(op) && !inputs.empty()) {
      Value tile = op->getResult(0);
      loadedBits += getLayout(tile.getType())
                        .getHeldShape(getPart(tile, strip))
                        .getArea() *
                    getRegisterBits(getTileElementType(tile.getType()));
    }
  for (TileStoreOp store : stores)
    if (Type tile = store.getTile().getType(); store.getTma())
      stagedBits =
          std::max(stagedBits,
                   strip.getArea() * getRegisterBits(getTileElementType(tile)));
  return std::max(loadedBits / 32, kLoadedRegisters) +
         std::max(stagedBits / 8, kStagedBytes);
}

void Epilogue::addStrip(Position corner, Position size) {
  ImplicitLocOpBuilder builder(stores.back().getLoc(), stores.back());
  auto slice = [&](Value tile, const Strip &part) -> Value {
    Type type = part.of(tile.getType());
    int64_t row = *getConstantIntValue(part.corner[0]),
            column = *getConstantIntValue(part.corner[1]);
    if (!isTile(tile))
      return TileSliceSharedOp::create(builder, type, tile, row, column);
    return inputs.contains(tile)
               ? TileSliceOp::create(builder, type, tile, row, column)
               : Value();
  };
  Strip strip{
      size,
      {builder.getIndexAttr(corner.row), builder.getIndexAttr(corner.column)}};
  StripBuilder(builder, slice)
      .store(stores, SmallVector<Strip>(stores.size(), strip));
}

void Epilogue::split() {
  // Strips are powers of two, but for the last, which takes what is left.
  Position strip = shape;
  for (int axis : {1, 0})
    for (Position less = strip; less[axis] > 1; strip = less) {
      less[axis] = llvm::bit_floor<uint64_t>(less[axis] - 1);
      if (!fits(less) || getExcess(less) >= getExcess(strip))
        break;
    }
  if (strip == shape)
    return;
  for (int64_t row = 0; row < shape.row; row += strip.row)
    for (int64_t column = 0; column < shape.column; column += strip.column)
      addStrip({row, column}, {std::min(strip.row, shape.row - row),
                               std::min(strip.column, shape.column - column)});
  SmallVector<Operation *> inOrder(ops.getArrayRef());
  llvm::append_range(inOrder, stores);
  llvm::sort(inOrder,
             [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  for (Operation *op : llvm::reverse(inOrder))
    if (op->use_empty())
      op->erase();
}

void nv::splitEpilogues(Operation *kernel) {
  SmallVector<TileStoreOp> stores;
  kernel->walk([&](TileStoreOp store) { stores.push_back(store); });
  for (size_t next = 0; next < stores.size();) {
    Epilogue epilogue(stores[next]);
    next += epilogue.stores.size();
    epilogue.split();
  }
}
