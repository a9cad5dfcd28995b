// Moves between registers and swizzled shared memory.

#include "Lowerings.h"

using namespace mlir;
using namespace mlir::nv;

std::optional<MatrixLoad> MatrixLoad::find(LayoutAttr layout, Position shape,
                                           Type element, int axis) {
  int64_t bits = getStorageBits(element);
  if (!element.isIntOrFloat() || !bits || bits > 32)
    return std::nullopt;
  auto hasSteps = [&](int first, int along, int64_t step, int count) {
    return llvm::all_of(llvm::seq(count), [&](int bit) {
      return layout.getStep(first + bit) == Position::along(along, step << bit);
    });
  };
  int64_t packing = 32 / bits;
  MatrixLoad load{layout, shape, false, {}, {}, 1};
  if (hasSteps(0, axis, packing, 2)) {
    for (int64_t step = 1; step < packing; step *= 2)
      load.bases.push_back(Position::along(axis, step));
    load.steps = {layout.getStep(2), layout.getStep(3), layout.getStep(4)};
  } else if (bits == 16 && hasSteps(0, !axis, 2, 2) &&
             hasSteps(2, axis, 1, 3)) {
    load.transposes = true;
    load.bases = {Position::along(!axis, 1)};
    load.steps = {load.bases[0], layout.getStep(0), layout.getStep(1)};
  } else {
    return std::nullopt;
  }
  Position taken = layout.getMask();
  for (Position basis : load.bases) {
    if (!(taken & basis).isZero())
      return std::nullopt;
    taken = taken + basis;
  }
  // Down first and then across, as mma.sync wants its registers side by side.
  for (int along : {0, 1, 0, 1}) {
    Position next = Position::along(along, getEvenPart(~taken[along]));
    if (load.matrices == 4 || shape[along] % (2 * next[along]))
      continue;
    load.matrices *= 2;
    load.bases.push_back(next);
    load.steps.push_back(next);
    taken = taken + next;
  }
  load.steps.resize(kLaneBits);
  while (load.steps.size() < layout.getSteps().size())
    load.steps.push_back(layout.getStep(load.steps.size()));
  return load;
}

Registers MatrixLoad::emit(TeamBuilder &builder, Type element,
                           function_ref<Address(Position)> getAddress) const {
  Registers tile = Registers::of(shape, layout);
  SmallVector<Position> elements = getSums(bases);
  auto type =
      VectorType::get({matrices, int64_t(elements.size()) / matrices}, element);
  for (Position corner : tile.getPositions()) {
    if (!(corner & elements.back()).isZero())
      continue;
    auto [memref, indices] = getAddress(corner);
    tile.scatter(corner, elements,
                 builder.unpack(LdMatrixOp::create(
                     builder, type, memref, indices, transposes, matrices)));
  }
  return tile;
}

SmallVector<int64_t> SharedTile::getOffsets(ArrayRef<Position> steps) const {
  return llvm::map_to_vector(
      steps, [&](Position step) { return type.getOffset(step); });
}

LinearAddress SharedTile::getAddress(TeamBuilder &builder,
                                     ArrayRef<Position> steps) const {
  LinearAddress address(builder, start, type.getBytes(),
                        type.getSwizzle() * kSwizzleRows,
                        type.getElementType());
  address.add(builder.getThread(), getOffsets(steps));
  return address;
}

Registers SharedTile::read(TeamBuilder &builder, LayoutAttr layout,
                           Position shape, Position corner) const {
  Type element = type.getElementType();
  int axis = !type.getColumnMajor();

  auto load = MatrixLoad::find(layout, shape, element, axis);
  LinearAddress address =
      getAddress(builder, load ? ArrayRef(load->steps) : layout.getSteps());
  auto locate = [&](Position place) {
    return address.at(type.getOffset(corner + place));
  };
  if (load)
    return load->emit(builder, element, locate);
  Registers tile = Registers::of(shape, layout);
  int64_t run = getRun(layout, shape, element, axis);
  for (Position place : tile.getPositions())
    if (place[axis] % run == 0)
      tile.scatter(place, getLine(axis, run), builder.load(locate(place), run));
  return tile;
}

/// If lanes that store together would meet in a bank: a bit of the lane's
/// number, and a step within its registers that avoids the conflict when those
/// lanes take the two ends of the step in the other order. Else a zero step.
static std::pair<int, Position>
findDetour(SharedTileType type, const Registers &tile, int axis, int64_t run) {
  int64_t bytes = run * type.getElementBytes();
  if (bytes < kBankWidth)
    return {};
  SmallVector<int64_t> reached{0};
  auto reachesNewBanks = [&](Position step) {
    int64_t banks = type.getOffset(step) % kBankBytes;
    if (llvm::is_contained(reached, banks))
      return false;
    for (size_t i = 0, count = reached.size(); i < count; ++i)
      reached.push_back(reached[i] ^ banks);
    return true;
  };
  std::optional<int> conflicting;
  for (int bit = 0; bytes << bit < kBankBytes; ++bit)
    if (Position step = tile.layout.getStep(bit);
        !step.isZero() && !reachesNewBanks(step))
      conflicting = bit;
  for (int64_t step = run;
       conflicting && step * type.getElementBytes() < type.getSwizzle() &&
       tile.shape[axis] % (2 * step) == 0;
       step *= 2)
    if (!(tile.layout.getMask()[axis] & step) &&
        reachesNewBanks(Position::along(axis, step)))
      return {*conflicting, Position::along(axis, step)};
  return {};
}

void SharedTile::write(TeamBuilder &builder, const Registers &tile,
                       bool hasStMatrix) const {
  int axis = !type.getColumnMajor();
  Type element = type.getElementType();
  if (auto move = MatrixLoad::find(tile.layout, tile.shape, element, axis);
      move && hasStMatrix && !builder.isOwner(tile.layout)) {
    LinearAddress address = getAddress(builder, move->steps);
    SmallVector<Position> elements = getSums(move->bases);
    for (Position corner : tile.getPositions()) {
      if (!(corner & elements.back()).isZero())
        continue;
      Value matrices = builder.pack(
          tile.gather(corner, elements),
          {move->matrices, int64_t(elements.size()) / move->matrices});
      auto [memref, indices] = address.at(type.getOffset(corner));
      StMatrixOp::create(builder, matrices, memref, indices, move->transposes);
    }
    return;
  }
  int64_t run = getRun(tile.layout, tile.shape, element, axis);
  SmallVector<Position> steps(tile.layout.getSteps()),
      line = getLine(axis, run);
  auto [bit, partner] = findDetour(type, tile, axis, run);
  if (!partner.isZero())
    steps[bit] = steps[bit] + partner;
  builder.when(builder.isOwner(tile.layout), [&] {
    LinearAddress address = getAddress(builder, steps);
    for (Position place : tile.getPositions()) {
      if (place[axis] % run)
        continue;
      Value value = builder.pack(tile.gather(place, line));
      if (!partner.isZero()) {
        Position other =
            (place & partner).isZero() ? place + partner : place - partner;
        Value swapped = builder.pack(tile.gather(other, line));
        value = builder.select(builder.isSet(bit), swapped, value);
      }
      builder.store(value, address.at(type.getOffset(place)));
    }
  });
}
