// A bias and a residual can take as many registers as the sums that they are
// added to. So what leads to a store is done for one strip after another.
// That also keeps the shared memory of a TMA store small.

#include "Stages.h"
#include "mlir-nvgpu/Analysis/MemoryAccess.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::nv;

constexpr int64_t kLoadedRegisters = 32, kStagedBytes = 16384,
                  kStagedExtent = 32;

namespace {
struct Epilogue {
  explicit Epilogue(TileStoreOp store) : store(store) { add(store.getTile()); }

  void add(Value tile) {
    Operation *op = tile.getDefiningOp();
    if (!op || op->getBlock() != store->getBlock() ||
        op->getNumResults() != 1 ||
        !(op->hasTrait<OpTrait::Elementwise>() ||
          isa<TileLoadOp, TileBroadcastOp, TileConvertLayoutOp,
              arith::ConstantOp, tensor::SplatOp>(op)) ||
        !canMove(op)) {
      inputs.insert(tile);
    } else if (!ops.contains(op)) {
      for (Value operand : llvm::make_filter_range(op->getOperands(), isTile))
        add(operand);
      ops.insert(op);
    }
  }

  /// Whether `op` can run again, at the store and strip by strip.
  bool canMove(Operation *op) {
    if (auto load = dyn_cast<TileLoadOp>(op);
        load && getRoot(load.getMemref()) == getRoot(store.getMemref()) &&
        !(load.getWindow() == store.getWindow() &&
          getTileShape(load.getType()) ==
              getTileShape(store.getTile().getType())))
      return false;
    for (; op != store; op = op->getNextNode())
      if (!isa<TileLoadOp>(op) && !isMemoryEffectFree(op))
        return false;
    return true;
  }

  int64_t countStagedBytes(Position parts) {
    Type tile = store.getTile().getType();
    return store.getTma() * cut(tile, parts).getArea() *
           getRegisterBits(getTileElementType(tile)) / 8;
  }

  static Position cut(Type tile, Position parts) {
    auto [rows, columns] = getTileShape(tile);
    return {std::max<int64_t>(rows / parts.row, 1),
            std::max<int64_t>(columns / parts.column, 1)};
  }

  bool fits(Position parts) {
    auto fitsStrip = [&](Value tile) {
      return getLayout(tile.getType()).fits(cut(tile.getType(), parts));
    };
    Position shape = getTileShape(store.getTile().getType());
    for (int axis : {0, 1})
      if (store.getTma() && parts[axis] > 1 &&
          shape[axis] % (parts[axis] * kStagedExtent))
        return false;
    return shape.row % parts.row == 0 && shape.column % parts.column == 0 &&
           llvm::all_of(inputs, fitsStrip) &&
           llvm::all_of(
               ops, [&](Operation *op) { return fitsStrip(op->getResult(0)); });
  }

  int64_t countLoadedRegisters(Position parts) {
    int64_t bits = 0;
    for (Operation *op : ops)
      if (auto load = dyn_cast<TileLoadOp>(op))
        bits += getLayout(load.getType())
                    .getHeldShape(cut(load.getType(), parts))
                    .getArea() *
                getRegisterBits(load.getType().getElementType());
    return bits / 32;
  }

  void addStrip(Position parts, Position strip);

  TileStoreOp store;
  SetVector<Value> inputs;
  SetVector<Operation *> ops;
};
} // namespace

void Epilogue::addStrip(Position parts, Position strip) {
  ImplicitLocOpBuilder builder(store.getLoc(), store);
  auto getType = [&](Type tile) {
    auto [rows, columns] = cut(tile, parts);
    return RankedTensorType::get({rows, columns}, getTileElementType(tile),
                                 getLayout(tile));
  };
  auto getCorner = [&](Type tile) {
    Position corner = cut(tile, parts);
    for (int axis : {0, 1})
      corner[axis] *= getTileShape(tile)[axis] > 1 ? strip[axis] : 0;
    return corner;
  };
  IRMapping mapping;
  auto copyAccess = [&](auto access) {
    Window window = access.getWindow();
    Position corner = getCorner(access.getTile().getType());
    for (int axis : {0, 1})
      if (corner[axis])
        window.indices[window.dims[axis]] = arith::AddIOp::create(
            builder, window.indices[window.dims[axis]],
            arith::ConstantIndexOp::create(builder, corner[axis]));
    auto copy = cast<decltype(access)>(builder.clone(*access, mapping));
    copy.getIndicesMutable().assign(window.indices);
    return copy.getOperation();
  };
  for (Value input : inputs) {
    Position corner = getCorner(input.getType());
    mapping.map(input, TileSliceOp::create(builder, getType(input.getType()),
                                           input, corner.row, corner.column));
  }
  for (Operation *op : ops) {
    auto load = dyn_cast<TileLoadOp>(op);
    Operation *copy = load ? copyAccess(load) : builder.clone(*op, mapping);
    RankedTensorType type = getType(op->getResultTypes()[0]);
    copy->getResult(0).setType(type);
    if (auto constant = dyn_cast<arith::ConstantOp>(copy))
      constant.setValueAttr(
          cast<SplatElementsAttr>(constant.getValue()).resizeSplat(type));
  }
  copyAccess(store);
}

void nv::splitEpilogues(Operation *kernel) {
  SmallVector<TileStoreOp> stores;
  kernel->walk([&](TileStoreOp store) { stores.push_back(store); });
  for (TileStoreOp store : stores) {
    Epilogue epilogue(store);
    auto getExcess = [&](Position parts) {
      // Without sums beside them, the loads have all the registers.
      int64_t loaded =
          epilogue.inputs.empty() ? 0 : epilogue.countLoadedRegisters(parts);
      return std::max(loaded, kLoadedRegisters) +
             std::max(epilogue.countStagedBytes(parts), kStagedBytes);
    };
    Position parts{1, 1};
    for (int axis : {1, 0})
      for (Position more = parts; more[axis] *= 2,
                    epilogue.fits(more) && getExcess(more) < getExcess(parts);)
        parts = more;
    if (parts.getArea() == 1)
      continue;
    for (int64_t strip = 0; strip < parts.getArea(); ++strip)
      epilogue.addStrip(parts, {strip / parts.column, strip % parts.column});
    store.erase();
    for (Operation *op : llvm::reverse(epilogue.ops))
      if (op->use_empty())
        op->erase();
  }
}
