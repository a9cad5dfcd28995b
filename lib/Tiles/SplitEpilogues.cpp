// A bias and a residual can take as many registers as the sums that they are
// added to. So what leads to a store is done for one strip after another.
// That also keeps the shared memory of a TMA store small.

#include "Buffers.h"
#include "Stages.h"
#include "mlir-nvgpu/Analysis/Kernels.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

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
  bool fits(Position parts);
  int64_t getExcess(Position parts);
  void addStrip(ArrayRef<Operation *> inOrder, Position parts, Position strip);

  Position shape;
  SetVector<Value> inputs;
  SetVector<Operation *> ops;
};
} // namespace

static Position cut(Type tile, Position parts) {
  auto [rows, columns] = getTileShape(tile);
  return {std::max<int64_t>(rows / parts.row, 1),
          std::max<int64_t>(columns / parts.column, 1)};
}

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
  if (op->getBlock() != stores[0]->getBlock() || op->getNumResults() != 1 ||
      !(op->hasTrait<OpTrait::Elementwise>() ||
        isa<TileLoadOp, TileBroadcastOp, TileConvertLayoutOp, arith::ConstantOp,
            tensor::SplatOp>(op)))
    return false;
  if (auto load = dyn_cast<TileLoadOp>(op); load && !staysInItsStrip(load))
    return false;
  for (; op->isBeforeInBlock(stores[0]); op = op->getNextNode())
    if (!isa<TileLoadOp>(op) && !isMemoryEffectFree(op))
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

bool Epilogue::fits(Position parts) {
  bool isStaged =
      llvm::any_of(stores, [](TileStoreOp store) { return store.getTma(); });
  for (int axis : {0, 1})
    if (parts[axis] > 1 &&
        shape[axis] % (parts[axis] * (isStaged ? kStagedExtent : 1)))
      return false;
  auto fitsStrip = [&](Value tile) {
    return getLayout(tile.getType()).fits(cut(tile.getType(), parts));
  };
  return llvm::all_of(inputs, fitsStrip) &&
         llvm::all_of(
             ops, [&](Operation *op) { return fitsStrip(op->getResult(0)); });
}

/// Falls for as long as smaller strips help.
int64_t Epilogue::getExcess(Position parts) {
  int64_t loadedBits = 0, stagedBits = 0;
  // Without sums beside them, the loads have all the registers.
  for (Operation *op : ops)
    if (auto load = dyn_cast<TileLoadOp>(op); load && !inputs.empty())
      loadedBits += getLayout(load.getType())
                        .getHeldShape(cut(load.getType(), parts))
                        .getArea() *
                    getRegisterBits(load.getType().getElementType());
  for (TileStoreOp store : stores)
    if (Type tile = store.getTile().getType(); store.getTma())
      stagedBits =
          std::max(stagedBits, cut(tile, parts).getArea() *
                                   getRegisterBits(getTileElementType(tile)));
  return std::max(loadedBits / 32, kLoadedRegisters) +
         std::max(stagedBits / 8, kStagedBytes);
}

void Epilogue::addStrip(ArrayRef<Operation *> inOrder, Position parts,
                        Position strip) {
  ImplicitLocOpBuilder builder(stores.back().getLoc(), stores.back());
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
  for (Operation *op : inOrder) {
    if (auto store = dyn_cast<TileStoreOp>(op)) {
      copyAccess(store);
      continue;
    }
    auto load = dyn_cast<TileLoadOp>(op);
    Operation *copy = load ? copyAccess(load) : builder.clone(*op, mapping);
    RankedTensorType type = getType(op->getResultTypes()[0]);
    copy->getResult(0).setType(type);
    if (auto constant = dyn_cast<arith::ConstantOp>(copy))
      constant.setValueAttr(
          cast<SplatElementsAttr>(constant.getValue()).resizeSplat(type));
  }
}

void Epilogue::split() {
  Position parts{1, 1};
  for (int axis : {1, 0})
    for (Position more = parts;
         more[axis] *= 2, fits(more) && getExcess(more) < getExcess(parts);)
      parts = more;
  if (parts.getArea() == 1)
    return;
  SmallVector<Operation *> inOrder(ops.getArrayRef());
  llvm::append_range(inOrder, stores);
  llvm::sort(inOrder,
             [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  for (int64_t strip = 0; strip < parts.getArea(); ++strip)
    addStrip(inOrder, parts, {strip / parts.column, strip % parts.column});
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
