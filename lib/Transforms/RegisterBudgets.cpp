// Follows each warpgroup through its changes of budget, and refuses a kernel
// that breaks one of these rules on a way that it can be seen to take:
//
//  1. The four warps of a warpgroup make the same changes.
//  2. An increase does not lower the budget, and a decrease does not raise it.
//  3. No increase needs more than the other warpgroups ever give up.
//  4. The budgets that the warpgroups end with fit the pool together. A warp
//     that exits is not known to give its registers back.
//
// What depends on data is left to the emulator.

#include "RegisterBudgets.h"

#include "mlir-nvgpu/Analysis/Kernels.h"
#include "mlir-nvgpu/Analysis/LaneIndexing.h"
#include "mlir-nvgpu/Analysis/WarpPaths.h"
#include "mlir-nvgpu/Dialect/NVGPU.h"
#include "mlir-nvgpu/Hardware/Budgets.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

using namespace mlir;
using namespace mlir::nv;

bool nv::changesBudget(Operation *op) {
  return isa<SetMaxRegistersOp, NVVM::SetMaxRegisterOp>(op);
}

static bool isIncrease(const Visit &change) {
  if (auto own = dyn_cast<SetMaxRegistersOp>(change.op))
    return own.getAction() == RegisterAction::INCREASE;
  return cast<NVVM::SetMaxRegisterOp>(change.op).getAction() ==
         NVVM::SetMaxRegisterAction::increase;
}

static int64_t getCount(const Visit &change) {
  if (auto own = dyn_cast<SetMaxRegistersOp>(change.op))
    return own.getCount();
  return cast<NVVM::SetMaxRegisterOp>(change.op).getRegCount();
}

/// Whether `earlier` has run by the time that `op` does, or the kernel ends if
/// `op` is null.
static bool hasRun(const Visit &earlier, Operation *op) {
  return earlier.isCertain() ||
         (op && earlier.op->getBlock()->findAncestorOpInBlock(*op));
}

/// The budgets that a warpgroup may have at `op`, after `changes`.
static SmallVector<int64_t> getBudgets(ArrayRef<Visit> changes, Operation *op,
                                       int64_t start) {
  SmallVector<int64_t> budgets{start};
  for (const Visit &change : changes) {
    if (hasRun(change, op))
      budgets.clear();
    budgets.push_back(getCount(change));
  }
  return budgets;
}

/// As much as the block can have, unless a first increase asks for less.
static int64_t chooseStart(ArrayRef<WarpPath> warps, int64_t threads) {
  int64_t smallestIncrease = kLargestBudget, largestDecrease = 0;
  for (ArrayRef<Visit> path : warps)
    for (auto [number, change] : llvm::enumerate(path)) {
      if (llvm::any_of(path.take_front(number),
                       [op = change.op](const Visit &other) {
                         return hasRun(other, op);
                       }))
        continue;
      if (isIncrease(change))
        smallestIncrease = std::min(smallestIncrease, getCount(change));
      else
        largestDecrease = std::max(largestDecrease, getCount(change));
    }
  return std::min(getLaunchBudget(threads),
                  std::max(smallestIncrease, largestDecrease));
}

/// Rule 1. Gives the path of each warpgroup.
static FailureOr<SmallVector<WarpPath>> joinWarps(ArrayRef<WarpPath> warps) {
  SmallVector<WarpPath> groups;
  for (auto [warp, path] : llvm::enumerate(warps)) {
    if (warp % kWarpgroupWarps == 0)
      groups.push_back(path);
    auto [own, first] = std::mismatch(
        path.begin(), path.end(), groups.back().begin(), groups.back().end());
    if (path != groups.back())
      return emitError((own == path.end() ? first : own)->op->getLoc())
             << "a whole warpgroup changes its budget together, but warps "
             << llvm::alignDown(warp, kWarpgroupWarps) << " and " << warp
             << " take different ways to this change";
  }
  return groups;
}

/// Rule 2.
static LogicalResult checkDirections(ArrayRef<Visit> path, int64_t start,
                                     int64_t threads) {
  for (auto [number, change] : llvm::enumerate(path)) {
    // The loop's earlier trips may have made any of the later changes.
    if (!change.isCertain() &&
        change.op->getParentOfType<LoopLikeOpInterface>())
      continue;
    auto before = getBudgets(path.take_front(number), change.op, start);
    bool grows = isIncrease(change);
    int64_t count = getCount(change),
            nearest =
                grows ? *llvm::min_element(before) : *llvm::max_element(before);
    if (grows ? count >= nearest : count <= nearest)
      continue;
    InFlightDiagnostic error = emitError(change.op->getLoc());
    error << "cannot " << (grows ? "increase" : "decrease") << " to " << count
          << " registers, as ";
    if (number)
      return error << "the warpgroup has " << nearest << " by then";
    return error << "a block of " << threads << " threads starts with " << start
                 << " each";
  }
  return success();
}

/// Rules 3 and 4, in registers for one thread of each warpgroup.
static LogicalResult checkPool(ArrayRef<WarpPath> groups, int64_t start,
                               int64_t threads) {
  int64_t pool = start * groups.size();
  SmallVector<int64_t> least, last;
  for (const WarpPath &path : groups) {
    least.push_back(start);
    for (const Visit &change : path)
      least.back() = std::min(least.back(), getCount(change));
    last.push_back(*llvm::min_element(getBudgets(path, nullptr, start)));
  }
  for (auto [group, path] : llvm::enumerate(groups))
    for (const Visit &change : path)
      if (int64_t most = pool - llvm::sum_of(least) + least[group];
          getCount(change) > most)
        return emitError(change.op->getLoc())
               << "a warpgroup asks for " << getCount(change)
               << " registers, but a block of " << threads << " threads with "
               << start << " each can spare it at most " << most
               << ", so it would wait forever; lower it or the other budgets";
  if (llvm::sum_of(last) <= pool)
    return success();
  const WarpPath &greediest = groups[llvm::max_element(last) - last.begin()];
  InFlightDiagnostic error = emitError(greediest.back().op->getLoc());
  error << "the warpgroups ask for ";
  llvm::interleave(last, error, " + ");
  return error << " registers a thread, but a block of " << threads
               << " threads has " << groups.size() << " x " << start
               << " to share, so one would wait forever; lower the budgets by "
               << llvm::sum_of(last) - pool << " in all";
}

static LogicalResult check(ArrayRef<WarpPath> warps, int64_t start,
                           int64_t threads) {
  FailureOr<SmallVector<WarpPath>> groups = joinWarps(warps);
  if (failed(groups))
    return failure();
  for (const WarpPath &path : *groups)
    if (failed(checkDirections(path, start, threads)))
      return failure();
  return checkPool(*groups, start, threads);
}

/// For each change that may not run: the regions on the way to it that the
/// whole block enters if one thread does.
static SmallVector<SmallVector<Region *>> findCases(gpu::GPUFuncOp kernel,
                                                    ArrayRef<WarpPath> warps) {
  SmallVector<SmallVector<Region *>> cases;
  std::optional<LaneIndexing> lanes;
  for (const WarpPath &path : warps)
    for (const Visit &change : path) {
      if (change.isCertain())
        continue;
      if (!lanes)
        lanes.emplace(kernel);
      SmallVector<Region *> entered =
          llvm::filter_to_vector(change.conditions, [&](Region *region) {
            return lanes->hasUniformControl(region->getParentOp());
          });
      if (!llvm::is_contained(cases, entered))
        cases.push_back(entered);
    }
  return cases;
}

LogicalResult nv::budgetRegisters(gpu::GPUFuncOp kernel,
                                  ArrayRef<Operation *> changes,
                                  SymbolTable &symbols) {
  int64_t threads = countThreads(kernel);
  if (!threads)
    return changes.front()->emitOpError(
        "needs a kernel whose block size is a constant");
  SmallVector<WarpPath> warps = findWarpPaths(kernel, changes, symbols);
  int64_t start = chooseStart(warps, threads);
  StringRef name = NVVM::NVVMDialect::getMaxnregAttrName();
  if (auto given = kernel->getAttrOfType<IntegerAttr>(name)) {
    start = given.getValue().getLimitedValue(INT32_MAX);
    int64_t most = getLaunchBudget(threads);
    if (start < kSmallestBudget || start > most || start % kBudgetStep)
      return emitError(kernel.getLoc())
             << name << " is " << start << ", but a block of " << threads
             << " threads that changes its budgets starts with a multiple of "
             << kBudgetStep << " from " << kSmallestBudget << " to " << most;
  }
  kernel->setAttr(name, Builder(kernel).getI32IntegerAttr(start));

  if (failed(check(warps, start, threads)))
    return failure();
  for (ArrayRef<Region *> entered : findCases(kernel, warps))
    if (failed(check(findWarpPaths(kernel, changes, symbols, entered), start,
                     threads)))
      return failure();
  return success();
}
