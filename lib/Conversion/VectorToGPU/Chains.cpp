#include "Chains.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/EquivalenceClasses.h"

using namespace mlir;
using namespace mlir::nv;

static bool isWriteOf(OpOperand &use) {
  return isa<vector::TransferWriteOp, vector::StoreOp>(use.getOwner()) &&
         use.getOperandNumber() == 0;
}

/// The values that `use` flows into; none if it is a write or a blocker.
static SmallVector<Value, 2> getSuccessors(OpOperand &use) {
  Operation *user = use.getOwner();
  if (std::optional<Slot> slot = Slot::fedBy(use))
    return slot->getValues();
  if (isElementwise(user) || isa<vector::ContractionOp>(user) ||
      (user->getNumResults() == 1 && Insertion::get(user->getResult(0))))
    return {user->getResult(0)};
  if (isa<vector::YieldOp>(user))
    user = user->getParentOp();
  if (user->getNumResults() == 1)
    if (auto view = View::get(user->getResult(0));
        view && view->source == use.get())
      return {user->getResult(0)};
  return {};
}

SmallVector<Chain, 0> nv::findChains(ArrayRef<Operation *> seeds) {
  llvm::MapVector<Value, Lineage> values;
  for (Operation *seed : seeds) {
    auto contraction = dyn_cast<vector::ContractionOp>(seed);
    values[seed->getResult(0)] = {
        seed,
        contraction ? Product(contraction).getMatrixDims() : DimPair{0, 1}};
  }
  llvm::EquivalenceClasses<Value> groups;
  for (size_t next = 0; next < values.size(); ++next) {
    auto [value, lineage] = values.begin()[next];
    groups.insert(value);
    // A contraction to a scalar is refused, and leads nowhere.
    if (!isa<VectorType>(value.getType()))
      continue;
    for (OpOperand &use : value.getUses())
      for (Value successor : getSuccessors(use)) {
        Lineage passed = lineage;
        if (std::optional<View> view = View::get(successor))
          for (int &dim : passed.dims)
            dim = dim == kNoDim ? kNoDim : view->dims[dim];
        if (auto insertion = Insertion::get(successor);
            insertion && insertion->part == value)
          for (auto [dim, grain] : llvm::zip(passed.dims, passed.grain))
            if (dim != kNoDim) {
              grain = std::min(grain, getSizes(value)[dim]);
              dim += insertion->getShift();
            }
        values.insert({successor, passed});
        groups.unionSets(value, successor);
      }
  }

  SmallVector<Chain, 0> chains;
  DenseMap<Value, size_t> numbers;
  for (auto [value, lineage] : values) {
    auto [entry, isNew] =
        numbers.try_emplace(groups.getLeaderValue(value), chains.size());
    Chain &chain = isNew ? chains.emplace_back() : chains[entry->second];
    chain.values[value] = lineage;
    if (value.getDefiningOp() == lineage.seed)
      chain.seeds.push_back(lineage.seed);
    if (!isa<VectorType>(value.getType()))
      continue;
    for (OpOperand &use : value.getUses())
      if (getSuccessors(use).empty())
        (isWriteOf(use) ? chain.writes : chain.blockers)
            .push_back(use.getOwner());
  }
  return chains;
}

/// What `value` is computed from, if it may be erased at all.
static std::optional<SmallVector<Value>> getInputs(Value value) {
  if (!isa<VectorType>(value.getType()))
    return std::nullopt;
  if (std::optional<Slot> slot = Slot::get(value)) {
    SmallVector<Value> inputs(slot->getValues());
    for (OpOperand *source : slot->getSources())
      inputs.push_back(source->get());
    return inputs;
  }
  Operation *op = value.getDefiningOp();
  std::optional<View> view = View::get(value);
  if (!view && (!op || op->getNumResults() != 1 || op->getNumRegions() ||
                !wouldOpBeTriviallyDead(op)))
    return std::nullopt;
  SmallVector<Value> inputs(op->getOperands());
  if (view)
    inputs.push_back(view->source);
  return inputs;
}

SetVector<Value> nv::findDeadVectors(ArrayRef<Value> roots,
                                     const SetVector<Operation *> &writes) {
  SetVector<Value> dead;
  SmallVector<Value> pending(roots);
  for (Operation *write : writes)
    llvm::append_range(pending, write->getOperands());
  while (!pending.empty()) {
    Value value = pending.pop_back_val();
    if (auto inputs = getInputs(value); inputs && dead.insert(value))
      pending.append(*inputs);
  }

  auto isDeadUse = [&](OpOperand &use) {
    if (std::optional<Slot> slot = Slot::fedBy(use))
      return dead.contains(slot->getValues()[0]);
    Operation *user = use.getOwner();
    if (isa<vector::YieldOp>(user))
      user = user->getParentOp();
    return writes.contains(user) ||
           (user->getNumResults() == 1 && dead.contains(user->getResult(0)));
  };
  for (Value value : dead)
    if (!llvm::all_of(value.getUses(), isDeadUse))
      pending.push_back(value);
  DenseSet<Value> live;
  while (!pending.empty()) {
    Value value = pending.pop_back_val();
    if (dead.contains(value) && live.insert(value).second)
      pending.append(*getInputs(value));
  }
  dead.remove_if([&](Value value) { return live.contains(value); });
  return dead;
}

/// Gives `op` the `added` slots in place of the `removed` ones.
static void rebuild(Operation *op, const BitVector &removed,
                    ArrayRef<NewSlot> added) {
  SmallVector<Value> results;
  std::array<SmallVector<Value>, 2> sources;
  for (OpResult result : op->getResults()) {
    if (removed[result.getResultNumber()])
      continue;
    results.push_back(result);
    for (int side : {0, 1})
      sources[side].push_back(
          Slot{op, result.getResultNumber()}.getSources()[side]->get());
  }
  for (const NewSlot &slot : added) {
    results.push_back(slot.values[0]);
    // A stand-in holds its sources, so that they follow any replacement.
    for (int side : {0, 1})
      sources[side].push_back(slot.values[0].getDefiningOp()->getOperand(side));
  }

  auto loop = dyn_cast<scf::ForOp>(op);
  op->getRegions().back().front().back().setOperands(sources[1]);
  if (loop) {
    loop.getInitArgsMutable().assign(sources[0]);
    loop.getBody()->eraseArguments([&](BlockArgument argument) {
      return argument.getArgNumber() && removed[argument.getArgNumber() - 1];
    });
    for (const NewSlot &slot : added) {
      Value standIn = slot.values[1];
      standIn.replaceAllUsesWith(
          loop.getBody()->addArgument(standIn.getType(), standIn.getLoc()));
    }
  } else {
    op->getRegion(0).front().back().setOperands(sources[0]);
  }

  OperationState state(op->getLoc(), op->getName(), op->getOperands(),
                       ValueRange(results).getTypes(),
                       op->getAttrDictionary().getValue());
  for (Region &region : op->getRegions())
    state.addRegion()->takeBody(region);
  Operation *rebuilt = OpBuilder(op).create(state);
  for (auto [old, result] : llvm::zip(results, rebuilt->getResults()))
    old.replaceAllUsesWith(result);
  op->erase();
}

void nv::replaceChains(const SetVector<Operation *> &writes,
                       const SetVector<Value> &dead, ArrayRef<NewSlot> slots) {
  struct Changes {
    BitVector removed;
    SmallVector<NewSlot, 0> added;
  };
  llvm::MapVector<Operation *, Changes> carriers;
  SmallVector<Operation *> erased(writes.getArrayRef());
  for (Value value : dead) {
    if (std::optional<Slot> slot = Slot::get(value)) {
      carriers[slot->op].removed.resize(slot->op->getNumResults());
      carriers[slot->op].removed.set(slot->index);
    } else {
      erased.push_back(value.getDefiningOp());
    }
  }
  // A masked op goes with its `vector.mask`.
  llvm::erase_if(erased, getEnclosingMask);
  for (Value value : dead)
    value.dropAllUses();
  for (Operation *op : erased)
    op->erase();

  for (const NewSlot &slot : slots) {
    slot.values[0].getDefiningOp()->setOperands(slot.sources);
    carriers[slot.op].added.push_back(slot);
  }
  for (auto &[op, changes] : carriers) {
    changes.removed.resize(op->getNumResults());
    rebuild(op, changes.removed, changes.added);
  }
  for (const NewSlot &slot : slots)
    for (Value standIn : slot.values)
      standIn.getDefiningOp()->erase();
}
