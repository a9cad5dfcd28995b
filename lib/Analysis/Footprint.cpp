#include "mlir-nvgpu/Analysis/Kernels.h"
#include "mlir-nvgpu/Analysis/Overlap.h"
#include "mlir-nvgpu/Hardware/Layout.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::nv;

constexpr int64_t kMaxTurns = 256, kMaxCells = 1 << 19;
/// Past these, an index or a whole footprint is unknown.
constexpr int64_t kMaxDepth = 256, kMaxTurnsInAll = 1 << 20;

namespace {
/// Computes one thread's integers by folding copies of their ops.
class Evaluator {
public:
  Evaluator(Operation *kernel, std::array<int64_t, 3> size)
      : kernel(kernel), size(size) {}

  void startThread(int number);
  void setCounter(Value counter, std::optional<int64_t> value);
  std::optional<int64_t> get(OpFoldResult value);

private:
  std::optional<int64_t> compute(Value value);

  Operation *kernel;
  std::array<int64_t, 3> size, id;
  int thread = 0, depth = 0;
  DenseMap<Value, std::optional<int64_t>> counters, known;
};
} // namespace

void Evaluator::startThread(int number) {
  thread = number;
  id = {number % size[0], number / size[0] % size[1],
        number / size[0] / size[1]};
  counters.clear();
  if (auto launch = dyn_cast<gpu::LaunchOp>(kernel)) {
    gpu::KernelDim3 ids = launch.getThreadIds(), dims = launch.getBlockSize();
    counters = {{ids.x, id[0]},    {ids.y, id[1]},    {ids.z, id[2]},
                {dims.x, size[0]}, {dims.y, size[1]}, {dims.z, size[2]}};
  }
  known = counters;
}

void Evaluator::setCounter(Value counter, std::optional<int64_t> value) {
  counters[counter] = value;
  known = counters;
}

std::optional<int64_t> Evaluator::get(OpFoldResult value) {
  if (isa<Attribute>(value))
    return getConstantIntValue(value);
  if (auto entry = known.find(cast<Value>(value)); entry != known.end())
    return entry->second;
  llvm::SaveAndRestore deeper(depth, depth + 1);
  std::optional<int64_t> result =
      depth > kMaxDepth ? std::nullopt : compute(cast<Value>(value));
  return known[cast<Value>(value)] = result;
}

std::optional<int64_t> Evaluator::compute(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op || !value.getType().isIntOrIndex())
    return std::nullopt;
  if (auto constant = getConstantIntValue(value))
    return constant;
  if (auto thread = dyn_cast<gpu::ThreadIdOp>(op))
    return id[int(thread.getDimension())];
  if (auto block = dyn_cast<gpu::BlockDimOp>(op))
    return size[int(block.getDimension())];
  if (isa<gpu::LaneIdOp>(op))
    return thread % kWarpSize;
  if (op->getName().getDialectNamespace() != "arith" &&
      !isa<affine::AffineApplyOp, affine::AffineMinOp, affine::AffineMaxOp,
           affine::AffineDelinearizeIndexOp, affine::AffineLinearizeIndexOp>(
          op))
    return std::nullopt;

  SmallVector<Attribute> operands;
  for (Value operand : op->getOperands()) {
    std::optional<int64_t> number = get(operand);
    if (!number)
      return std::nullopt;
    Type type = operand.getType();
    operands.push_back(IntegerAttr::get(
        type,
        APInt(64, *number)
            .trunc(type.isIndex() ? 64
                                  : std::min(64u, type.getIntOrFloatBitWidth()))
            .sext(type.isIndex() ? 64 : type.getIntOrFloatBitWidth())));
  }
  // A folder may change its op, or give one of its operands.
  Operation *copy = op->clone();
  SmallVector<OpFoldResult> results;
  bool isFolded = succeeded(copy->fold(operands, results)) && !results.empty();
  copy->destroy();
  return isFolded ? get(results[cast<OpResult>(value).getResultNumber()])
                  : std::nullopt;
}

Footprint::Footprint(const MemoryAccess &access, Block *scope)
    : access(access) {
  Operation *kernel = getEnclosingKernel(access.op);
  auto size = getBlockSize(kernel);
  if (!size || !access.isPerThread || access.indices.size() > 63)
    return;
  // The ops that hold the access, innermost first, each by the child that leads
  // there.
  SmallVector<Operation *> path;
  for (Operation *op = access.op; op->getParentOp() != kernel;
       op = op->getParentOp())
    path.push_back(op);
  int64_t cellsPerVisit = 1;
  knownDims = 0;
  for (auto [dim, index] : llvm::enumerate(access.indices))
    if (index.extent >= 0 && index.extent <= kMaxCells / cellsPerVisit) {
      knownDims |= uint64_t(1) << dim;
      cellsPerVisit *= std::max<int64_t>(index.extent, 1);
    }

  Evaluator evaluator(kernel, *size);
  int thread = 0, turns = 0;
  auto record = [&] {
    Visit &visit = visits.emplace_back(Visit{thread, {}});
    for (auto [dim, index] : llvm::enumerate(access.indices)) {
      int64_t &start = visit.start.emplace_back(0);
      for (OpFoldResult term : index.terms)
        if (std::optional<int64_t> value = evaluator.get(term))
          start += *value;
        else
          knownDims &= ~(uint64_t(1) << dim);
    }
  };
  // Returns false once there is too much to list.
  auto descend = [&](auto &self, ArrayRef<Operation *> rest) -> bool {
    if (rest.empty()) {
      record();
      return int64_t(visits.size()) * cellsPerVisit <= kMaxCells;
    }
    Operation *child = rest.back(), *parent = child->getParentOp();
    if (auto branch = dyn_cast<scf::IfOp>(parent))
      if (auto condition = evaluator.get(branch.getCondition());
          condition &&
          (*condition != 0) != (child->getBlock() == branch.thenBlock()))
        return true;
    auto loop = dyn_cast<LoopLikeOpInterface>(parent);
    if (!loop || !scope->findAncestorOpInBlock(*parent))
      return self(self, rest.drop_back());

    std::optional<int64_t> first, end, step;
    std::optional<Value> counter = loop.getSingleInductionVar();
    if (counter && loop.getSingleLowerBound() && loop.getSingleUpperBound()) {
      first = evaluator.get(*loop.getSingleLowerBound());
      end = evaluator.get(*loop.getSingleUpperBound());
      step = evaluator.get(*loop.getSingleStep());
    }
    if (!first || !end || step.value_or(0) <= 0 || *first < 0 || *end < 0 ||
        (*end - *first) / *step > kMaxTurns) {
      hasUnknownLoop = true;
      if (counter)
        evaluator.setCounter(*counter, std::nullopt);
      return self(self, rest.drop_back());
    }
    for (int64_t value = *first; value < *end; value += *step) {
      evaluator.setCounter(*counter, value);
      if (++turns > kMaxTurnsInAll || !self(self, rest.drop_back()))
        return false;
    }
    return true;
  };
  for (isKnown = true; isKnown && thread < (*size)[0] * (*size)[1] * (*size)[2];
       ++thread) {
    evaluator.startThread(thread);
    isKnown = descend(descend, path);
  }
}

const std::vector<Footprint::Cell> &Footprint::listCells(uint64_t dims) const {
  std::vector<Cell> &cells = cellsByDims[dims];
  if (!cells.empty())
    return cells;
  for (const Visit &visit : visits) {
    size_t first = cells.size();
    cells.push_back({{}, visit.thread});
    for (auto [dim, index] : llvm::enumerate(access.indices)) {
      for (size_t cell = first, end = cells.size();
           cell < end && dims >> dim & 1; ++cell) {
        cells[cell].first.push_back(visit.start[dim]);
        for (int64_t offset = 1; offset < index.extent; ++offset) {
          cells.push_back(cells[cell]);
          cells.back().first.back() += offset;
        }
      }
    }
  }
  llvm::sort(cells);
  return cells;
}

bool Footprint::mayMeet(const Footprint &other, bool isAcrossThreads) const {
  if (!isKnown || !other.isKnown)
    return true;
  uint64_t dims =
      haveSameBase(access, other.access) ? knownDims & other.knownDims : 0;
  const std::vector<Cell> &theirs = other.listCells(dims);
  return llvm::any_of(listCells(dims), [&](const Cell &cell) {
    auto [first, end] = std::equal_range(theirs.begin(), theirs.end(), cell,
                                         llvm::less_first());
    if (!isAcrossThreads)
      return std::binary_search(first, end, cell);
    return first != end &&
           (first->second != cell.second || end[-1].second != cell.second);
  });
}

bool Footprint::mayMeetAcrossThreads(const Footprint &other) const {
  return mayMeet(other, true);
}

bool Footprint::mayMeetInOneThread(const Footprint &other) const {
  return mayMeet(other, false);
}

bool Footprint::isKnownWhole() const {
  return isKnown && size_t(llvm::popcount(knownDims)) == access.indices.size();
}

bool Footprint::mayRepeat() const {
  if (!isKnown || hasUnknownLoop || !haveSameBase(access, access))
    return true;
  const std::vector<Cell> &cells = listCells(knownDims);
  return std::adjacent_find(cells.begin(), cells.end()) != cells.end();
}
