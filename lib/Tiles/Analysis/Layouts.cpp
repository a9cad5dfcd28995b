#include "Layouts.h"

#include "mlir-nvgpu/Tiles/Tiles.h"

using namespace mlir;
using namespace mlir::nv;

constexpr int kSectorBits = 32 * 8;
constexpr int kWarpgroupBits = 7;

int64_t nv::getRegisterBits(Type element) {
  return element.isIndex() ? 64 : element.getIntOrFloatBitWidth();
}

int64_t nv::getChunkElements(Type element) {
  return std::max<int64_t>(1, kChunkBytes * 8 /
                                  llvm::PowerOf2Ceil(std::max<int64_t>(
                                      getRegisterBits(element), 8)));
}

int64_t nv::getRun(LayoutAttr layout, Position shape, Type element, int axis) {
  return getEvenPart(layout.getMask()[axis] | shape[axis] |
                     getChunkElements(element));
}

using Steps = SmallVector<Position>;

/// The layout whose steps `spread` gives for a shape and so many bits of a
/// thread's number. A team of three warpgroups first cuts the tile in three, if
/// that leaves a power of two that is no less than `unit`.
static LayoutAttr layOut(Type tile, const Team &team, Position unit,
                         function_ref<Steps(Position, int)> spread) {
  Position shape = getTileShape(tile);
  int64_t parts = team.getParts();
  for (int axis : {0, 1}) {
    Position part = shape;
    part[axis] = getEvenPart(shape[axis]);
    if (parts == 1 || part[axis] * parts != shape[axis] ||
        part[axis] < unit[axis])
      continue;
    Steps steps = spread(part, team.getPartBits());
    steps.resize(team.getPartBits());
    for (int64_t step = part[axis]; step < shape[axis]; step *= 2)
      steps.push_back(Position::along(axis, step));
    return LayoutAttr::getShortest(tile.getContext(), steps);
  }
  return LayoutAttr::getShortest(tile.getContext(),
                                 spread(shape, team.getBits()));
}

LayoutAttr nv::getCoalescedLayout(Type tile, int axis, const Team &team,
                                  int64_t shortestRun) {
  int64_t chunk = getChunkElements(getTileElementType(tile));
  Position unit{1, 1};
  unit[axis] = std::max(chunk, shortestRun);
  return layOut(tile, team, unit, [&](Position shape, int bits) {
    int64_t share = getEvenPart(shape.getArea()) >> bits;
    int64_t run =
        getEvenPart(shape[axis] | std::max(share, shortestRun) | chunk);
    Steps steps;
    for (auto [along, step] : {std::pair(axis, run), {!axis, 1}})
      for (; shape[along] % (2 * step) == 0; step *= 2)
        steps.push_back(Position::along(along, step));
    steps.resize(bits);
    return steps;
  });
}

Position nv::getGroupPart(LayoutAttr layout, Position shape, int bits) {
  for (size_t bit = bits; bit < layout.getSteps().size(); ++bit)
    for (int axis : {0, 1})
      if (int64_t step = layout.getStep(bit)[axis])
        shape[axis] = std::min(shape[axis], step);
  return shape;
}

/// How many neighbours along `axis` a thread holds with the lanes next to it.
static int64_t getSpan(LayoutAttr layout, Position shape, int axis) {
  int64_t span = getEvenPart(layout.getMask()[axis] | shape[axis]);
  while (llvm::is_contained(layout.getSteps().take_front(kLaneBits),
                            Position::along(axis, span)))
    span *= 2;
  return span;
}

/// Gives each thread `run` neighbours by trading bits of the lane for bits in
/// its registers, which takes only shuffles. Null if it has too few.
static LayoutAttr widenRuns(LayoutAttr layout, Position shape, int axis,
                            int64_t run) {
  if (shape[axis] % run)
    return {};
  SmallVector<Position> spare, steps(layout.getSteps());
  for (auto [along, step] : {std::pair(axis, run), {!axis, 1}})
    for (; shape[along] % (2 * step) == 0; step *= 2)
      if (!(layout.getMask()[along] & step))
        spare.push_back(Position::along(along, step));
  auto next = spare.begin();
  for (auto [bit, step] : llvm::enumerate(steps)) {
    if (!step[axis] || step[axis] >= run)
      continue;
    if (bit >= kLaneBits || next == spare.end())
      return {};
    step = *next++;
  }
  return LayoutAttr::getShortest(layout.getContext(), steps);
}

LayoutAttr nv::getStoreLayout(LayoutAttr layout, Type tile, int axis,
                              const Team &team) {
  Position shape = getTileShape(tile);
  Type element = getTileElementType(tile);
  LayoutAttr coalesced = getCoalescedLayout(tile, axis, team);
  auto isGood = [&](LayoutAttr candidate) {
    return getSpan(candidate, shape, axis) >=
           std::min(kSectorBits / getRegisterBits(element),
                    getSpan(coalesced, shape, axis));
  };

  // Warps on their own stand for vector code, whose fragments stay as they are.
  if (team.isEachWarp && isGood(layout))
    return layout;
  for (int64_t run = getChunkElements(element);
       run > getRun(layout, shape, element, axis); run /= 2)
    if (LayoutAttr wide = widenRuns(layout, shape, axis, run);
        wide && isGood(wide))
      return wide;
  return isGood(layout) ? layout : coalesced;
}

Fragment::Fragment(TileDotOp dot, MmaOperand operand) {
  const MmaInstruction &instruction = *dot.getMmaInstruction();
  Layout layout = instruction.getFragment(
      operand, *getScalar(dot.getType().getElementType()));
  steps.assign(layout.getThreadBases());
  for (int64_t element = 0; element < layout.getElementsPerThread(); ++element)
    elements.push_back(layout.locate(element));
  if (instruction.getNumProducts() > 1) {
    steps[2] = {operand == MmaOperand::B ? 0 : instruction.m, 0};
    steps[3] = {0, operand == MmaOperand::A ? 0 : instruction.n};
  }
}

/// Each warpgroup gets a part in one piece, which one descriptor can name.
static Steps getWgmmaSteps(Position part, int bits) {
  Steps steps(getWgmmaAccumulator(kWgmmaM, 8).getThreadBases());
  while (int(steps.size()) < bits) {
    int axis = !llvm::isPowerOf2_64(part.row) || part.row == kWgmmaM;
    if (!llvm::isPowerOf2_64(part[axis]) || part[axis] <= 16)
      break;
    steps.push_back(Position::along(axis, part[axis] /= 2));
  }
  return steps;
}

/// Warps take turns along the rows, so that a strip of rows has all of them,
/// and lie far apart along the columns, so that stores can spread the lanes.
static Steps getMmaSyncSteps(TileDotOp dot, bool keepsRows, Position shape,
                             int bits) {
  Steps steps = Fragment(dot, MmaOperand::C).steps;
  Position part = shape, unit = dot.getMmaInstruction()->getWarpShape();
  int64_t down = unit.row, across = getEvenPart(shape.column) / 2;
  while (int(steps.size()) < bits) {
    bool hasRows = shape.row % (2 * down) == 0,
         hasColumns = across >= unit.column;
    if (hasRows && (keepsRows || !hasColumns || part.row >= part.column)) {
      steps.push_back({std::exchange(down, down * 2), 0});
      part.row /= 2;
    } else if (hasColumns) {
      steps.push_back({0, std::exchange(across, across / 2)});
      part.column /= 2;
    } else {
      break;
    }
  }
  return steps;
}

LayoutAttr nv::getSumLayout(TileDotOp dot, bool keepsRows) {
  Team team = Team::of(dot);
  if (dot.getUnit() == DotUnit::FMA)
    return getCoalescedLayout(dot.getType(), 1, team);
  if (dot.getUnit() == DotUnit::WGMMA)
    return layOut(dot.getType(), team, {kWgmmaM, 16}, getWgmmaSteps);
  return layOut(dot.getType(), team, dot.getMmaInstruction()->getWarpShape(),
                [&](Position shape, int bits) {
                  return getMmaSyncSteps(dot, keepsRows, shape, bits);
                });
}

bool nv::isSumLayout(TileDotOp dot, LayoutAttr layout) {
  if (dot.getUnit() != DotUnit::MMA_SYNC)
    return dot.getUnit() == DotUnit::FMA || layout == getSumLayout(dot, false);
  Position unit = dot.getMmaInstruction()->getWarpShape(), inside;
  for (auto [bit, step] : llvm::enumerate(Fragment(dot, MmaOperand::C).steps)) {
    if (layout.getStep(bit) != step)
      return false;
    inside = inside + step;
  }
  return (layout.getMask() & (unit - Position{1, 1})) == inside;
}

LayoutAttr nv::getOperandLayout(TileDotOp dot, MmaOperand operand,
                                LayoutAttr sums) {
  LayoutAttr own = sums.without(operand == MmaOperand::A);
  if (dot.getUnit() == DotUnit::FMA)
    return own;
  SmallVector<Position> steps;
  if (dot.getUnit() == DotUnit::WGMMA)
    steps.assign(getWgmmaOperandA(kWgmmaM, dot.getK(),
                                  *getInputScalar(dot.getInputType(operand)))
                     .getThreadBases());
  else
    steps = Fragment(dot, operand).steps;
  while (steps.size() < own.getSteps().size())
    steps.push_back(own.getStep(steps.size()));
  return LayoutAttr::getShortest(dot.getContext(), steps);
}

Position nv::getWarpgroupPart(TileDotOp dot, MmaOperand operand) {
  Position part = getGroupPart(getSumLayout(dot, /*keepsRows=*/false),
                               getTileShape(dot.getType()), kWarpgroupBits);
  part[operand == MmaOperand::A] = dot.getK();
  return part;
}
