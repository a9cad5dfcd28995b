// tile.map, and the ops with which the warps of a team wait for each other.

#include "../Transforms/Stages.h"
#include "Lowerings.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::nv;

/// Gives the threads that hold copies the elements that their owners have.
static Registers spread(TeamBuilder &builder, Registers tile, Type element) {
  for (Value &value : tile.values)
    value = builder.toBytes(value);
  if (builder.team.warps == 1) {
    int64_t distinct = 0;
    for (auto [bit, step] : llvm::enumerate(tile.layout.getSteps()))
      distinct |= int64_t(!step.isZero()) << bit;
    Value owner = builder.apply<arith::AndIOp>(builder.getThread(), distinct);
    tile.values = builder.shuffle(tile.values, owner, /*byXor=*/false);
  } else {
    auto type = SharedTileType::get(
        builder.getContext(), tile.shape.row, tile.shape.column,
        tile.values.front().getType(), false, kChunkBytes, kChunkBytes);
    SharedTile shared(type, builder.i32(builder.getScratch(type.getBytes())));
    builder.sync();
    shared.write(builder, tile);
    builder.sync();
    tile = shared.read(builder, tile.layout, tile.shape);
  }
  for (Value &value : tile.values)
    value = builder.fromBytes(value, element);
  return tile;
}

void nv::lowerMap(TeamBuilder &builder, TileMapOp op) {
  auto sources = llvm::map_to_vector(
      op.getSources(), [&](Value tile) { return builder.read(tile); });
  Registers result = Registers::of(op.getType());
  Block &body = op.getRegion().front();
  auto run = [&] {
    for (auto [place, value] : llvm::enumerate(result.values)) {
      IRMapping mapping;
      for (auto [argument, source] : llvm::zip(body.getArguments(), sources))
        mapping.map(argument, source.values[place]);
      for (Operation &inner : body.without_terminator())
        builder.clone(inner, mapping);
      value = mapping.lookupOrDefault(body.back().getOperand(0));
    }
  };
  Value isOwner = onlyReads(op) ? Value() : builder.isOwner(result.layout);
  if (!isOwner) {
    run();
    return builder.replace(op, result);
  }
  if (op->use_empty())
    return builder.when(isOwner, run);

  Type element = op.getType().getElementType();
  SmallVector<Value> zeros(
      result.values.size(),
      arith::ConstantOp::create(builder, builder.getZeroAttr(element)));
  auto choice =
      scf::IfOp::create(builder, ValueRange(zeros).getTypes(), isOwner,
                        /*withElseRegion=*/true);
  builder.setInsertionPointToStart(choice.thenBlock());
  run();
  scf::YieldOp::create(builder, result.values);
  builder.setInsertionPointToStart(choice.elseBlock());
  scf::YieldOp::create(builder, zeros);
  builder.setInsertionPointAfter(choice);
  result.values.assign(choice.result_begin(), choice.result_end());
  builder.replace(op, spread(builder, result, element));
}

void nv::lowerSync(TeamBuilder &builder, TeamSyncOp op) {
  builder.sync();
  if (!op.getFence())
    return;
  FenceOp::create(builder);
  builder.sync();
}

// Warpgroup `g` waits on barrier `first + g`, where the one before it arrives.
namespace {
struct Turns {
  Turns(TeamBuilder &builder, int64_t first)
      : builder(builder), first(first),
        count(builder.team.warps / kWarpgroupWarps),
        own(builder.apply<arith::DivUIOp>(builder.getWarp(), kWarpgroupWarps)) {
  }

  template <typename Op>
  void meet(Value warpgroup) {
    Value barrier = builder.toIndex(builder.add(warpgroup, first));
    Op::create(builder, barrier, builder.index(2 * kWarpgroupSize));
  }
  void take() { meet<NamedBarrierSyncOp>(own); }
  void pass() {
    meet<NamedBarrierArriveOp>(
        builder.apply<arith::RemUIOp>(builder.add(own, 1), count));
  }

  TeamBuilder &builder;
  int64_t first, count;
  Value own;
};
} // namespace

void nv::lowerTurn(TeamBuilder &builder, Operation *op, int64_t firstBarrier,
                   bool isFirst) {
  if (builder.team.warps <= kWarpgroupWarps)
    return;
  if (isFirst) {
    // The last warpgroup gives the first its turn, which takes one back at the
    // end, so that no barrier is left half full.
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPoint(
        builder.team.op->getRegion(0).findAncestorOpInRegion(*op));
    Turns turns(builder, firstBarrier);
    builder.when(builder.equals(turns.own, turns.count - 1),
                 [&] { turns.pass(); });
    builder.setInsertionPoint(builder.getBlock()->getTerminator());
    builder.when(builder.equals(turns.own, 0), [&] { turns.take(); });
  }
  Turns turns(builder, firstBarrier);
  isa<TurnTakeOp>(op) ? turns.take() : turns.pass();
}
