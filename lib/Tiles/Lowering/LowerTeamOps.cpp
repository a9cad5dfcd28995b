// tile.map, and the ops with which the warps of a team wait for each other.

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
    tile = passThroughShared(builder, tile, tile.layout);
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

/// Warpgroup `g` waits on barrier `first + g`, where the one before it arrives.
void nv::lowerTurn(TeamBuilder &builder, Operation *op, bool isFirst) {
  Operation *start = op;
  while (!isa<TurnTakeOp>(start))
    start = start->getPrevNode();
  int64_t count = countNamedBarriers(start);
  if (!count)
    return;
  int64_t first = *cast<TurnTakeOp>(start).getFirstBarrier();
  auto getOwn = [&] {
    return builder.apply<arith::DivUIOp>(builder.getWarp(), kWarpgroupWarps);
  };
  auto take = [&](Value own) {
    Value barrier = builder.toIndex(builder.add(own, first));
    NamedBarrierSyncOp::create(builder, barrier,
                               builder.index(2 * kWarpgroupSize));
  };
  auto pass = [&](Value own) {
    Value next = builder.apply<arith::RemUIOp>(builder.add(own, 1), count),
          barrier = builder.toIndex(builder.add(next, first));
    NamedBarrierArriveOp::create(builder, barrier,
                                 builder.index(2 * kWarpgroupSize));
  };
  if (isFirst) {
    // The last warpgroup gives the first its turn, which takes one back at the
    // end, so that no barrier is left half full.
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPoint(
        builder.team.op->getRegion(0).findAncestorOpInRegion(*op));
    Value own = getOwn();
    builder.when(builder.equals(own, count - 1), [&] { pass(own); });
    builder.setInsertionPoint(builder.getBlock()->getTerminator());
    builder.when(builder.equals(own, 0), [&] { take(own); });
  }
  op == start ? take(getOwn()) : pass(getOwn());
}
