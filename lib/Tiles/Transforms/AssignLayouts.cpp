// Layouts spread from the ops that need one: forwards through the results, then
// backwards as wishes. What is left starts from its largest load.
//
// A *flexible* tile, such as a constant or a broadcast, has no layout of its
// own. It is made again for each user, in the layout that the user wants.

#include "Stages.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

using namespace mlir;
using namespace mlir::nv;

static bool keepsLayout(Operation *op) {
  return op->hasTrait<OpTrait::Elementwise>() ||
         isa<TileConvertLayoutOp, TileMapOp, TileRarelyOp, TileStageOp>(op);
}

/// Whether each thread's part of the result is some of its part of the source.
static bool isSlicing(Operation *op) {
  return isa_and_nonnull<TileSliceOp, TileClusterSumOp>(op);
}

static bool fitsSlice(Operation *op, LayoutAttr layout) {
  return layout.fitsSlice(getTileShape(op->getOperand(0).getType()),
                          getTileShape(op->getResultTypes()[0]));
}

static RankedTensorType withLayout(Type tile, LayoutAttr layout) {
  return cast<RankedTensorType>(tile).cloneWithEncoding(layout);
}

/// `layout` on a tile that may have only one row or column.
static LayoutAttr project(LayoutAttr layout, Type tile) {
  for (int axis : {0, 1})
    if (getTileShape(tile)[axis] == 1)
      layout = layout.without(axis);
  return layout;
}

/// The layout of an operand from which `op` gives `result` without moving data.
static LayoutAttr getSourceLayout(Operation *op, LayoutAttr result) {
  if (isa<TileTransposeOp>(op))
    return result.transposed();
  if (isa<TileBroadcastOp>(op))
    return project(result, op->getOperand(0).getType());
  return result;
}

/// Whether the rows of a product's result go into another's A, or are reduced.
static bool needsWholeRows(Value tile, DenseSet<Value> &visited) {
  if (!visited.insert(tile).second)
    return false;
  return llvm::any_of(tile.getUses(), [&](OpOperand &use) {
    Operation *user = use.getOwner();
    if (isa<TileDotOp>(user) && use.getOperandNumber() == 0)
      return true;
    if (isa<TileReduceOp>(user))
      return getTileShape(user->getResultTypes()[0]).row > 1;
    Value next = keepsLayout(user) || isa<TileDotOp>(user) ? user->getResult(0)
                                                           : getReceiver(use);
    return next && needsWholeRows(next, visited);
  });
}

namespace {
class Assignment {
public:
  explicit Assignment(Operation *kernel) : kernel(kernel) {}

  LogicalResult run() {
    releaseNamedResults();
    ops = findTileOps(kernel);
    anchor();
    do
      while (forward(/*entersLoops=*/false) || backward() || forward(true))
        ;
    while (seed());
    return apply();
  }

private:
  bool isFlexible(Value tile);
  LayoutAttr get(Value tile) { return chosen.lookup(getCarried(tile)); }
  LayoutAttr getOrDefault(Value tile, Operation *user);
  bool choose(Value tile, LayoutAttr layout);
  bool wish(Value tile, LayoutAttr layout);
  LayoutAttr getDemand(OpOperand &operand);
  LayoutAttr infer(Operation *op);

  void releaseNamedResults();
  void anchor();
  bool forward(bool entersLoops);
  bool backward();
  bool seed();
  Value materialize(Value tile, LayoutAttr layout, Operation *user);
  LogicalResult apply();

  Operation *kernel;
  SmallVector<Operation *> ops;
  DenseMap<Value, bool> flexible;
  DenseMap<Value, LayoutAttr> chosen;
  DenseSet<std::pair<Value, Attribute>> wished;
  DenseSet<Value> named;
  DenseMap<std::tuple<Value, Attribute, Block *>, Value> made;
  bool hasFailed = false;
};
} // namespace

/// The tiles that `op` defines.
static SmallVector<Value> getDefined(Operation *op) {
  SmallVector<Value> values(op->getResults());
  for (Region &region : op->getRegions())
    llvm::append_range(values, region.getArguments());
  return llvm::filter_to_vector(values, isTile);
}

bool Assignment::isFlexible(Value tile) {
  if (auto known = flexible.find(tile); known != flexible.end())
    return known->second;
  Operation *op = tile.getDefiningOp();
  bool answer = false;
  if (auto constant = dyn_cast_or_null<arith::ConstantOp>(op))
    answer = isa<SplatElementsAttr>(constant.getValue());
  else if (isa_and_nonnull<tensor::SplatOp, TileIotaOp, TileBroadcastOp>(op))
    answer = true;
  else if (op && (keepsLayout(op) || isa<TileTransposeOp>(op)))
    answer = op->getNumResults() == 1 && !isa<TileMapOp, TileStageOp>(op) &&
             llvm::all_of(op->getOperands(), [&](Value operand) {
               return !isTile(operand) || isFlexible(operand);
             });
  return flexible[tile] = answer;
}

LayoutAttr Assignment::getOrDefault(Value tile, Operation *user) {
  if (LayoutAttr layout = get(tile); layout || !isFlexible(tile))
    return layout;
  auto store = dyn_cast<TileStoreOp>(user);
  return getCoalescedLayout(tile.getType(),
                            store ? store.getWindow().getMinorAxis() : 1,
                            Team::of(user));
}

bool Assignment::choose(Value tile, LayoutAttr layout) {
  Operation *op = tile.getDefiningOp();
  return layout && !isFlexible(tile) &&
         (!isSlicing(op) || fitsSlice(op, layout)) &&
         chosen.try_emplace(getCarried(tile), layout).second;
}

bool Assignment::wish(Value tile, LayoutAttr layout) {
  Operation *op = tile.getDefiningOp();
  if (!layout || isa_and_nonnull<TileReduceOp>(op))
    return false;
  if (!isFlexible(tile))
    return choose(tile, layout);
  bool changed = false;
  if (wished.insert({tile, layout}).second)
    for (Value operand : llvm::make_filter_range(op->getOperands(), isTile))
      changed |= wish(operand, getSourceLayout(op, layout));
  return changed;
}

LayoutAttr Assignment::getDemand(OpOperand &operand) {
  Operation *op = operand.getOwner();
  if (Value receiver = getReceiver(operand))
    return get(receiver);
  if (auto dot = dyn_cast<TileDotOp>(op)) {
    auto which = MmaOperand(operand.getOperandNumber());
    return which == MmaOperand::C ? get(dot)
                                  : getOperandLayout(dot, which, get(dot));
  }
  if (keepsLayout(op) || isSlicing(op) || isa<TileTransposeOp>(op)) {
    LayoutAttr result = get(op->getResult(0));
    return result ? getSourceLayout(op, result) : result;
  }
  LayoutAttr own = getOrDefault(operand.get(), op);
  auto store = dyn_cast<TileStoreOp>(op);
  if (!store || store.getTma() || !own || named.contains(operand.get()))
    return own;
  return getStoreLayout(own, store.getTile().getType(),
                        store.getWindow().getMinorAxis(), Team::of(op));
}

LayoutAttr Assignment::infer(Operation *op) {
  if (keepsLayout(op))
    for (Value operand : llvm::make_filter_range(op->getOperands(), isTile))
      if (LayoutAttr layout = get(operand))
        return layout;
  if (!isSlicing(op) && !isa<TileTransposeOp, TileReduceOp>(op))
    return {};
  Type result = op->getResultTypes()[0];
  LayoutAttr source = isa<TileReduceOp>(op)
                          ? getOrDefault(op->getOperand(0), op)
                          : get(op->getOperand(0));
  if (!source || isa<TileTransposeOp>(op))
    return source ? source.transposed() : source;
  return isa<TileReduceOp>(op) ? project(source, result) : source;
}

/// A product or a reduction gives its own layout, and is converted to another.
void Assignment::releaseNamedResults() {
  kernel->walk([](Operation *op) {
    if (!isa<TileDotOp, TileReduceOp>(op) && !isSlicing(op))
      return;
    Value result = op->getResult(0);
    LayoutAttr layout = getLayout(result.getType());
    auto dot = dyn_cast<TileDotOp>(op);
    if (!layout || (dot && isSumLayout(dot, layout)) ||
        (isSlicing(op) && fitsSlice(op, layout)))
      return;
    OpBuilder builder(op->getNextNode());
    auto converted = TileConvertLayoutOp::create(builder, op->getLoc(),
                                                 result.getType(), result);
    result.replaceAllUsesExcept(converted, converted);
    result.setType(withLayout(result.getType(), {}));
  });
}

void Assignment::anchor() {
  bool keepsRows = false;
  for (Operation *op : ops) {
    for (Value tile : getDefined(op))
      if (LayoutAttr layout = getLayout(tile.getType())) {
        chosen[getCarried(tile)] = layout;
        named.insert(tile);
      }
    DenseSet<Value> visited;
    keepsRows |=
        isa<TileDotOp>(op) && needsWholeRows(op->getResult(0), visited);
  }
  for (Operation *op : ops)
    if (auto dot = dyn_cast<TileDotOp>(op))
      choose(dot, getSumLayout(dot, keepsRows));
}

/// A loop carries a tile as its body yields it, if that is known.
bool Assignment::forward(bool entersLoops) {
  bool changed = false;
  for (Operation *op : ops) {
    if (LayoutAttr layout = infer(op))
      for (Value result : op->getResults())
        changed |= choose(result, layout);
    if (entersLoops || !isa<LoopLikeOpInterface>(op))
      for (OpOperand &operand : op->getOpOperands())
        if (Value receiver =
                isTile(operand.get()) ? getReceiver(operand) : Value())
          changed |= choose(receiver, get(operand.get()));
  }
  return changed;
}

bool Assignment::backward() {
  bool changed = false;
  for (Operation *op : llvm::reverse(ops)) {
    if (isa<TileBroadcastOp>(op))
      continue;
    for (OpOperand &operand : op->getOpOperands())
      if (isTile(operand.get()))
        changed |= wish(operand.get(), getDemand(operand));
  }
  return changed;
}

bool Assignment::seed() {
  Value best;
  auto getWeight = [](Value tile) {
    return std::pair(getTileShape(tile.getType()).getArea(),
                     bool(tile.getDefiningOp<TileLoadOp>()));
  };
  for (Operation *op : ops)
    for (Value tile : getDefined(op))
      if (!get(tile) && !isFlexible(tile) && !isa<TileReduceOp>(op) &&
          (!best || getWeight(best) < getWeight(tile)))
        best = tile;
  if (!best)
    return false;
  int axis = 1;
  if (auto load = best.getDefiningOp<TileLoadOp>())
    axis = load.getWindow().getMinorAxis();
  Team team = Team::of(best.getParentBlock());
  if (choose(best, getCoalescedLayout(best.getType(), axis, team)))
    return true;
  // A slice cannot be cut into the team's parts.
  team.warps = llvm::bit_floor<uint64_t>(team.warps);
  return choose(best, getCoalescedLayout(best.getType(), axis, team));
}

Value Assignment::materialize(Value tile, LayoutAttr layout, Operation *user) {
  Operation *source = tile.getDefiningOp();
  RankedTensorType type = withLayout(tile.getType(), layout);
  OpBuilder builder(user);
  if (!isFlexible(tile)) {
    if (Team::of(tile.getParentBlock()).op != Team::of(user).op || !get(tile)) {
      if (!std::exchange(hasFailed, true))
        user->emitOpError("uses a tile that its own team has not made");
      return tile;
    }
    if (tile.getType() == type)
      return tile;
    Value &converted = made[{tile, layout, nullptr}];
    builder.setInsertionPointAfterValue(tile);
    if (!converted)
      converted =
          TileConvertLayoutOp::create(builder, user->getLoc(), type, tile);
    return converted;
  }
  if (Value known = made.lookup({tile, layout, user->getBlock()}))
    return known;
  auto operands =
      llvm::map_to_vector(source->getOperands(), [&](Value operand) {
        return isTile(operand)
                   ? materialize(operand, getSourceLayout(source, layout), user)
                   : operand;
      });
  if (isa<TileConvertLayoutOp>(source))
    return operands.front();
  Operation *copy = builder.clone(*source);
  copy->setOperands(operands);
  copy->getResult(0).setType(type);
  if (auto constant = dyn_cast<arith::ConstantOp>(copy))
    constant.setValueAttr(
        cast<SplatElementsAttr>(constant.getValue()).resizeSplat(type));
  return made[{tile, layout, user->getBlock()}] = copy->getResult(0);
}

/// A load of part sectors becomes a wider one and a conversion, unless it makes
/// copies or goes straight to the tensor cores.
static void widen(TileLoadOp load) {
  Team team = Team::of(load);
  LayoutAttr layout = getLayout(load.getType());
  if (team.isEachWarp ||
      !isGlobalSpace(load.getMemref().getType().getMemorySpace()) ||
      layout.getHeldShape(getTileShape(load.getType())).getArea()
              << team.getBits() >
          load.getType().getNumElements() ||
      llvm::any_of(load->getUses(), [](OpOperand &use) {
        return isa<TileDotOp>(use.getOwner()) && use.getOperandNumber() < 2;
      }))
    return;
  OpBuilder builder(load->getNextNode());
  auto converted =
      TileConvertLayoutOp::create(builder, load.getLoc(), load.getType(), load);
  load.getTile().replaceAllUsesExcept(converted, converted);
  load.getTile().setType(withLayout(
      load.getType(), getStoreLayout(layout, load.getType(),
                                     load.getWindow().getMinorAxis(), team)));
}

LogicalResult Assignment::apply() {
  SmallVector<Operation *> replaced;
  SmallVector<std::pair<OpOperand *, LayoutAttr>> demands;
  for (Operation *op : ops) {
    SmallVector<Value> defined = getDefined(op);
    if (!defined.empty() && isFlexible(defined.front())) {
      replaced.push_back(op);
      continue;
    }
    for (Value tile : defined)
      tile.setType(withLayout(tile.getType(), get(tile)));
    for (OpOperand &operand : op->getOpOperands())
      if (isTile(operand.get()))
        demands.emplace_back(&operand, isa<TileConvertLayoutOp>(op)
                                           ? get(operand.get())
                                           : getDemand(operand));
  }
  for (auto [operand, layout] : demands)
    operand->set(materialize(operand->get(), layout, operand->getOwner()));
  for (Operation *op : llvm::reverse(replaced))
    if (op->use_empty())
      op->erase();
  kernel->walk([&](TileLoadOp load) {
    if (!named.contains(load) &&
        !llvm::any_of(load->getUsers(), llvm::IsaPred<TileConvertLayoutOp>))
      widen(load);
  });
  kernel->walk([](TileConvertLayoutOp op) {
    if (op.getSource().getType() == op.getType())
      op.getTile().replaceAllUsesWith(op.getSource());
    if (op->use_empty())
      op.erase();
  });
  return failure(hasFailed);
}

LogicalResult nv::assignLayouts(Operation *kernel) {
  return Assignment(kernel).run();
}
