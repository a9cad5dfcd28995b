// A reduction combines within each thread, then across lanes, then across
// warps.

#include "Lowerings.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::nv;

static Value combine(TeamBuilder &builder, TileReduceOp op, Value a, Value b) {
  Block &body = op.getCombiner().front();
  IRMapping mapping;
  mapping.map(body.getArguments(), ValueRange{a, b});
  for (Operation &inner : body.without_terminator())
    builder.clone(inner, mapping);
  return mapping.lookupOrDefault(body.back().getOperand(0));
}

/// One value for each of the thread's lines along `axis`. A tree keeps the
/// chains of dependent instructions short.
static SmallVector<Value> combineInThread(TeamBuilder &builder, TileReduceOp op,
                                          const Registers &tile, int axis) {
  std::map<int64_t, SmallVector<Value>> lines;
  for (auto [place, value] : llvm::zip(tile.getPositions(), tile.values))
    lines[place[!axis]].push_back(value);
  return llvm::map_to_vector(llvm::make_second_range(lines), [&](auto &line) {
    for (size_t next = 0; next + 1 < line.size(); next += 2)
      line.push_back(combine(builder, op, line[next], line[next + 1]));
    return line.back();
  });
}

static Registers reduce(TeamBuilder &builder, TileReduceOp op, Registers tile,
                        int axis) {
  Type element = op.getType().getElementType();
  tile.values = combineInThread(builder, op, tile, axis);
  bool isInParts = !tile.layout.repeatsAlong(tile.shape, axis);
  tile.shape[axis] = 1;
  // Each warp's result gets a line of its own.
  SmallVector<Position> steps(tile.layout.getSteps());
  for (auto [bit, step] : llvm::enumerate(steps)) {
    if (!step[axis])
      continue;
    if (bit >= kLaneBits) {
      step[axis] = std::exchange(tile.shape[axis], tile.shape[axis] * 2);
      continue;
    }
    step = {};
    auto sent = llvm::map_to_vector(
        tile.values, [&](Value value) { return builder.toBytes(value); });
    SmallVector<Value> others =
        builder.shuffle(sent, builder.i32(1 << bit), /*byXor=*/true);
    for (auto [value, other] : llvm::zip(tile.values, others))
      value = combine(builder, op, value, builder.fromBytes(other, element));
  }
  tile.layout = LayoutAttr::getShortest(op.getContext(), steps);
  if (int64_t parts = builder.team.getParts(); isInParts)
    tile.shape[axis] = tile.shape[axis] / llvm::PowerOf2Ceil(parts) * parts;
  if (tile.shape[axis] == 1)
    return tile;
  tile = convertLayout(builder, tile, tile.layout.without(axis));
  tile.values = combineInThread(builder, op, tile, axis);
  tile.shape[axis] = 1;
  return tile;
}

void nv::lowerReduce(TeamBuilder &builder, TileReduceOp op) {
  Registers tile = builder.read(op.getSource());
  for (int axis : {1, 0})
    if (getTileShape(op.getType())[axis] != tile.shape[axis])
      tile = reduce(builder, op, tile, axis);
  builder.replace(op, tile);
}
