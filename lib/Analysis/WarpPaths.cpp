#include "mlir-nvgpu/Analysis/WarpPaths.h"

#include "mlir-nvgpu/Analysis/Kernels.h"
#include "mlir-nvgpu/Hardware/Instructions.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "llvm/ADT/DepthFirstIterator.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::nv;

namespace {
/// Folds the values that depend only on a thread's number, for a first lane.
class LaneValues {
public:
  LaneValues(std::array<int64_t, 3> block, int64_t thread)
      : block(block), thread(thread) {}

  /// Null if it is not known.
  Attribute get(Value value);
  SmallVector<Attribute> get(ValueRange values) {
    return llvm::map_to_vector(values, [&](Value each) { return get(each); });
  }
  LaneValues getInCallee(ValueRange parameters, ValueRange arguments);

private:
  std::optional<int64_t> getSpecialRegister(Operation *op) const;
  Attribute fold(OpResult result);

  std::array<int64_t, 3> block;
  int64_t thread;
  DenseMap<Value, Attribute> known;
  int depth = 0;
};

struct Walker {
  void walk(Region &region, LaneValues &values);
  void walk(Block &block, LaneValues &values);
  void walkInto(Operation *op, LaneValues &values);

  ArrayRef<Operation *> sought;
  /// The ops that hold or call those, and they themselves.
  const DenseSet<Operation *> &leads;
  SymbolTable &symbols;
  ArrayRef<Region *> entered;
  WarpPath path = {};
  SmallVector<Region *> conditions = {};
  DenseSet<Operation *> callStack = {};
};
} // namespace

std::optional<int64_t> LaneValues::getSpecialRegister(Operation *op) const {
  int64_t ids[] = {thread % block[0], thread / block[0] % block[1],
                   thread / block[0] / block[1]};
  return TypeSwitch<Operation *, std::optional<int64_t>>(op)
      .Case([&](gpu::ThreadIdOp id) { return ids[int(id.getDimension())]; })
      .Case([&](gpu::BlockDimOp dim) { return block[int(dim.getDimension())]; })
      .Case([&](NVVM::ThreadIdXOp) { return ids[0]; })
      .Case([&](NVVM::ThreadIdYOp) { return ids[1]; })
      .Case([&](NVVM::ThreadIdZOp) { return ids[2]; })
      .Case([&](gpu::SubgroupIdOp) { return thread / kWarpSize; })
      .Case<gpu::LaneIdOp, NVVM::LaneIdOp>([](Operation *) { return 0; })
      .Default(std::nullopt);
}

Attribute LaneValues::fold(OpResult result) {
  Operation *op = result.getOwner();
  if (std::optional<int64_t> number = getSpecialRegister(op))
    return IntegerAttr::get(result.getType(), *number);
  // Kernels take their warp's number from lane 0, for ptxas to see it uniform.
  auto isFirstLane = [&](Value lane) {
    Attribute number = get(lane);
    return number && matchPattern(number, m_Zero());
  };
  if (auto shuffle = dyn_cast<gpu::ShuffleOp>(op);
      shuffle && result == shuffle.getShuffleResult() &&
      shuffle.getMode() == gpu::ShuffleMode::IDX &&
      isFirstLane(shuffle.getOffset()))
    return get(shuffle.getValue());
  if (auto shuffle = dyn_cast<NVVM::ShflOp>(op);
      shuffle && !shuffle.getReturnValueAndIsValid() &&
      shuffle.getKind() == NVVM::ShflKind::idx &&
      isFirstLane(shuffle.getOffset()))
    return get(shuffle.getVal());
  if (auto broadcast = dyn_cast<gpu::SubgroupBroadcastOp>(op);
      broadcast && (!broadcast.getLane() || isFirstLane(broadcast.getLane())))
    return get(broadcast.getSrc());

  if (op->getNumRegions() || !isMemoryEffectFree(op))
    return {};
  SmallVector<Attribute> operands = get(op->getOperands());
  // A fold may change its op.
  Operation *copy = op->clone();
  SmallVector<OpFoldResult> folded;
  bool hasFolded = succeeded(copy->fold(operands, folded)) && !folded.empty();
  copy->erase();
  if (!hasFolded)
    return {};
  OpFoldResult value = folded[result.getResultNumber()];
  return isa<Value>(value) ? get(cast<Value>(value)) : cast<Attribute>(value);
}

Attribute LaneValues::get(Value value) {
  // A bound on the stack, which no choice of a role comes near.
  constexpr int kMaxDepth = 64;
  if (known.try_emplace(value).second && isa<OpResult>(value) &&
      depth < kMaxDepth) {
    ++depth;
    auto folded = dyn_cast_or_null<IntegerAttr>(fold(cast<OpResult>(value)));
    --depth;
    known[value] = folded;
  }
  return known[value];
}

LaneValues LaneValues::getInCallee(ValueRange parameters,
                                   ValueRange arguments) {
  LaneValues callee(block, thread);
  for (auto [parameter, argument] : llvm::zip(parameters, arguments))
    callee.known[parameter] = get(argument);
  return callee;
}

void Walker::walk(Region &region, LaneValues &values) {
  SmallPtrSet<Block *, 4> followed;
  Block *block = region.empty() ? nullptr : &region.front();
  while (block && followed.insert(block).second) {
    walk(*block, values);
    if (!block->getNumSuccessors())
      return;
    auto branch = dyn_cast<BranchOpInterface>(block->back());
    Block *next =
        branch
            ? branch.getSuccessorForOperands(values.get(branch->getOperands()))
            : nullptr;
    if (!next) {
      conditions.push_back(&region);
      for (Block *later : llvm::drop_begin(llvm::depth_first(block)))
        walk(*later, values);
      conditions.pop_back();
    }
    block = next;
  }
}

void Walker::walk(Block &block, LaneValues &values) {
  for (Operation &op : block)
    if (leads.contains(&op))
      walkInto(&op, values);
}

void Walker::walkInto(Operation *op, LaneValues &values) {
  if (llvm::is_contained(sought, op))
    return path.push_back({op, conditions});
  if (auto call = dyn_cast<CallOpInterface>(op)) {
    auto name = dyn_cast<SymbolRefAttr>(call.getCallableForCallee());
    Operation *callee =
        name ? symbols.lookup(name.getLeafReference()) : nullptr;
    if (!callee || !callStack.insert(callee).second)
      return;
    Region &body = callee->getRegion(0);
    LaneValues inCallee =
        values.getInCallee(body.getArguments(), call.getArgOperands());
    walk(body, inCallee);
    callStack.erase(callee);
    return;
  }
  bool isLoop = isa<LoopLikeOpInterface>(op);
  SmallVector<RegionSuccessor> ways;
  if (auto branch = dyn_cast<RegionBranchOpInterface>(op); branch && !isLoop)
    branch.getEntrySuccessorRegions(values.get(op->getOperands()), ways);
  if (ways.size() == 1) {
    if (!ways[0].isParent())
      walk(*ways[0].getSuccessor(), values);
    return;
  }
  auto taken = llvm::find_if(
      entered, [&](Region *region) { return region->getParentOp() == op; });
  for (Region &region : op->getRegions()) {
    if (taken == entered.end()) {
      conditions.push_back(&region);
      walk(region, values);
      conditions.pop_back();
    } else if (&region == *taken || isLoop) {
      walk(region, values);
    }
  }
}

SmallVector<WarpPath> nv::findWarpPaths(Operation *kernel,
                                        ArrayRef<Operation *> ops,
                                        SymbolTable &symbols,
                                        ArrayRef<Region *> entered) {
  DenseSet<Operation *> leads{kernel};
  for (SmallVector<Operation *> pending(ops); !pending.empty();) {
    Operation *op = pending.pop_back_val();
    if (!leads.insert(op).second)
      continue;
    if (op->getParentOp() != symbols.getOp())
      pending.push_back(op->getParentOp());
    else if (auto uses = SymbolTable::getSymbolUses(op, symbols.getOp()))
      for (const SymbolTable::SymbolUse &use : *uses)
        pending.push_back(use.getUser());
  }
  SmallVector<WarpPath> paths;
  for (int64_t first = 0; first < countThreads(kernel); first += kWarpSize) {
    Walker walker{ops, leads, symbols, entered};
    LaneValues values(*getBlockSize(kernel), first);
    walker.walk(kernel->getRegion(0), values);
    paths.push_back(std::move(walker.path));
  }
  return paths;
}
