// Each tile op becomes the code of one thread, and each tensor that is left,
// in arith, math and scf ops, becomes the vector of that thread's registers.

#include "../Analysis/Buffers.h"
#include "../Transforms/Stages.h"
#include "Lowerings.h"
#include "Trips.h"
#include "mlir-nvgpu/Analysis/Alignment.h"
#include "mlir-nvgpu/Hardware/Budgets.h"
#include "mlir-nvgpu/Tiles/Tiles.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::nv;

/// Far more than a thread has, and about what compiles in a minute.
constexpr int64_t kMaxHeldElements = 2048;

/// For ops that move no data: `getSource` finds each result's place in the
/// source.
static void lowerRenaming(TeamBuilder &builder, Operation *op,
                          function_ref<Position(Position)> getSource) {
  Registers source = builder.read(op->getOperand(0));
  Registers result = Registers::of(op->getResultTypes()[0]);
  for (Position place : result.getPositions())
    result.at(place) = source.at(getSource(place));
  builder.replace(op->getResult(0), result);
}

static void lowerIota(TeamBuilder &builder, TileIotaOp op) {
  Registers tile = Registers::of(op.getType());
  int axis = tile.shape.column > 1;
  Value own = builder.getDistance(tile.layout.getSteps(), axis);
  for (Position place : tile.getPositions()) {
    Value number = builder.add(own, place[axis]);
    Type element = op.getType().getElementType();
    tile.at(place) =
        element.isIndex()
            ? number
            : builder.createOrFold<arith::IndexCastUIOp>(element, number);
  }
  builder.replace(op, tile);
}

/// Narrow elements that share a word and a condition stay packed.
static void lowerSelect(TeamBuilder &builder, arith::SelectOp op) {
  if (!isTile(op.getCondition()))
    return;
  int64_t bits = getStorageBits(getTileElementType(op.getType()));
  if (bits != 8 && bits != 16)
    return;
  SmallVector<Value> conditions = builder.read(op.getCondition()).values;
  size_t packing = 32 / bits;
  for (auto [place, condition] : llvm::enumerate(conditions))
    if (conditions.size() % packing ||
        condition != conditions[place - place % packing])
      return;
  Registers result = builder.read(op.getTrueValue());
  SmallVector<Value> words = builder.toWords(result.values),
                     others = builder.toWords(
                         builder.read(op.getFalseValue()).values);
  for (auto [place, word] : llvm::enumerate(words))
    word = builder.select(conditions[place * packing], word, others[place]);
  result.values = builder.fromWords(words, getTileElementType(op.getType()),
                                    conditions.size());
  builder.replace(op, result);
}

static void lowerShare(TeamBuilder &builder, TileShareOp op) {
  SharedTile tile(op.getType(),
                  builder.i32(builder.arena.allocate(op.getType().getBytes())));
  if (op->getParentOp() != builder.team.op ||
      op->getParentOfType<LoopLikeOpInterface>())
    builder.sync();
  tile.write(builder, builder.read(op.getSource()));
  if (isReadByWgmma(op))
    FenceProxyAsyncOp::create(builder);
  builder.sync();
  op.getShared().replaceAllUsesWith(builder.castTo(op.getType(), tile.start));
}

namespace {
class Lowering {
public:
  explicit Lowering(Operation *kernel)
      : kernel(kernel), overlapped(overlapDots(kernel)),
        ordered(findOrderedAccesses(kernel)), waits(deferWaits(kernel)),
        ops(findTileOps(kernel)), lanes(kernel), arena(kernel) {}

  LogicalResult run();

private:
  TeamBuilder getBuilder(Operation *op, const Team &team) {
    return {op, team, teams[team.op], arena};
  }
  LogicalResult assignBarriers();
  void lower(Operation *op);
  void changeBudget(TeamBuilder &builder, RoleOp role);
  void lowerRoles(RoleOp first);
  void retype();

  Operation *kernel;
  DenseSet<Operation *> overlapped, ordered;
  DenseMap<Operation *, DeferredWait> waits;
  SmallVector<Operation *> ops;
  /// It stays right because nothing is erased until all ops are lowered.
  LaneIndexing lanes;
  Arena arena;
  std::map<Operation *, TeamState> teams;
  DenseMap<Value, std::unique_ptr<RingLowering>> rings;
  SetVector<Value> assumedAligned;
  /// The registers that the roles so far have left each warp with, or zero.
  int64_t budgets[kMaxBlockThreads / kWarpSize] = {};
};
} // namespace

void Lowering::lower(Operation *op) {
  TeamBuilder builder = getBuilder(op, Team::of(op));
  AlignmentAnalysis alignment(lanes, op);
  if (ordered.contains(op))
    builder.sync();
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](TileLoadOp op) {
        builder.replace(
            op, loadTile(builder, alignment, op.getWindow(), op.getType()));
      })
      .Case([&](TileStoreOp op) {
        if (op.getTma())
          return lowerTmaStore(builder, teams[builder.team.op], kernel, op);
        storeTile(builder, alignment, op.getWindow(),
                  builder.read(op.getTile()));
      })
      .Case([&](arith::SelectOp op) { lowerSelect(builder, op); })
      .Case([&](TileIotaOp op) { lowerIota(builder, op); })
      .Case([&](tensor::SplatOp op) {
        Value splat = vector::BroadcastOp::create(
            builder, getThreadVectorType(op.getType()), op.getInput());
        op.getResult().replaceAllUsesWith(builder.castTo(op.getType(), splat));
      })
      .Case([&](TileBroadcastOp op) {
        Position shape = getTileShape(op.getSource().getType());
        lowerRenaming(builder, op, [&](Position place) {
          return Position{place.row % shape.row, place.column % shape.column};
        });
      })
      .Case([&](TileTransposeOp op) {
        lowerRenaming(builder, op,
                      [](Position place) { return place.transposedIf(true); });
      })
      .Case([&](TileSliceOp op) {
        Position corner{int64_t(op.getRow()), int64_t(op.getColumn())};
        lowerRenaming(builder, op,
                      [&](Position place) { return corner + place; });
      })
      .Case([&](TileConvertLayoutOp op) {
        builder.replace(op, convertLayout(builder, builder.read(op.getSource()),
                                          getLayout(op.getType())));
      })
      .Case([&](TileReduceOp op) { lowerReduce(builder, op); })
      .Case([&](TileShareOp op) { lowerShare(builder, op); })
      .Case([&](TileReadOp op) {
        builder.replace(op, SharedTile(builder, op.getShared())
                                .read(builder, getLayout(op.getType()),
                                      getTileShape(op.getType())));
      })
      .Case([&](TileDotOp op) {
        lowerDot(builder, op, overlapped.contains(op), waits.lookup(op));
      })
      .Case([&](TileMapOp op) { lowerMap(builder, op); })
      .Case([&](TileItemOp op) {
        op.replaceAllUsesWith(builder.read(op.getSource()).values.front());
      })
      .Case([&](TileTransposeSharedOp op) {
        op.replaceAllUsesWith(builder.castTo(
            op.getType(), SharedTile(builder, op.getSource()).start));
      })
      .Case([&](TileSliceSharedOp op) {
        SharedTile whole(builder, op.getSource());
        Position corner{int64_t(op.getRow()), int64_t(op.getColumn())};
        op.replaceAllUsesWith(builder.castTo(
            op.getType(),
            builder.add(whole.start, whole.type.getOffset(corner))));
      })
      .Case([&](TileVoteOp op) {
        SmallVector<Value> own = builder.read(op.getSource()).values;
        Value any = own.pop_back_val();
        for (Value other : own)
          any = builder.apply<arith::OrIOp>(any, other);
        op.replaceAllUsesWith(VoteOp::create(builder, any).getResult());
      })
      .Case([&](TileClusterSumOp op) {
        Block *body = &kernel->getRegion(0).front();
        TeamBuilder block = getBuilder(
            body->findAncestorOpInBlock(*ops.front()), Team::of(body));
        block.setLoc(op.getLoc());
        lowerClusterSum(block, builder, op);
      })
      .Case([&](RingPrefetchOp op) {
        rings[op.getRing()]->prefetch(builder, op.getFills());
      })
      .Case([&](TeamSyncOp op) { lowerSync(builder, op); })
      .Case<TurnTakeOp, TurnPassOp>([&](Operation *op) {
        TeamState &state = teams[builder.team.op];
        lowerTurn(builder, op, state.firstTurnBarrier,
                  !std::exchange(state.hasTakenTurn, true));
      })
      .Case([&](RingSkipOp op) {
        rings[op.getRing()]->skip(builder, op.getCount());
      })
      .Case([&](RingCreateOp op) {
        rings[op] = std::make_unique<RingLowering>(builder, op);
      })
      .Case([&](RingFillOp op) {
        rings[op.getRing()]->fill(builder, alignment, op);
      })
      .Case([&](RingWaitOp op) { rings[op.getRing()]->wait(builder, op); })
      .Case([&](RingReleaseOp op) { rings[op.getRing()]->release(builder); });
  assumedAligned.insert_range(alignment.assumed);
}

void Lowering::changeBudget(TeamBuilder &builder, RoleOp role) {
  int64_t budget = *role.getRegisters();
  int64_t before = budgets[role.getFirst()];
  if (!before)
    before = getLaunchBudget(std::max<int64_t>(builder.team.getThreads(), 1));
  std::fill_n(&budgets[role.getFirst()], role.getWarps(), budget);
  SetMaxRegistersOp::create(builder,
                            budget > before ? RegisterAction::INCREASE
                                            : RegisterAction::DECREASE,
                            budget);
}

/// Neighbours that share no warp become one chain of `if` and `else`, so that
/// ptxas sees that no thread runs two of them.
void Lowering::lowerRoles(RoleOp first) {
  TeamBuilder builder = getBuilder(first, Team::of(first));
  IRRewriter rewriter(builder.getContext());
  uint64_t taken = 0;
  SmallVector<RoleOp> chain;
  for (Operation *op = first; isa_and_nonnull<RoleOp>(op);
       op = op->getNextNode()) {
    auto role = cast<RoleOp>(op);
    uint64_t warps = llvm::maskTrailingOnes<uint64_t>(role.getWarps())
                     << role.getFirst();
    if (std::exchange(taken, taken | warps) & warps)
      break;
    chain.push_back(role);
  }
  for (RoleOp role : chain) {
    builder.setLoc(role.getLoc());
    Value own = builder.add(builder.getWarp(), -int64_t(role.getFirst()));
    auto branch =
        scf::IfOp::create(builder,
                          builder.compare(arith::CmpIPredicate::ult, own,
                                          builder.i32(role.getWarps())),
                          /*withElseRegion=*/true);
    builder.setInsertionPoint(branch.thenYield());
    if (role.getRegisters())
      changeBudget(builder, role);
    role.getBody()->back().erase();
    rewriter.inlineBlockBefore(role.getBody(), branch.thenYield());
    builder.setInsertionPoint(branch.elseYield());
  }
  for (RoleOp role : chain)
    role.erase();
}

void Lowering::retype() {
  SmallVector<UnrealizedConversionCastOp> casts;
  auto retypeValue = [](Value value) {
    if (isTile(value) && getLayout(value.getType()))
      value.setType(getThreadVectorType(value.getType()));
  };
  kernel->walk([&](Operation *op) {
    if (op == kernel)
      return;
    llvm::for_each(op->getResults(), retypeValue);
    for (Region &region : op->getRegions())
      llvm::for_each(region.getArguments(), retypeValue);
    if (auto constant = dyn_cast<arith::ConstantOp>(op);
        constant && constant.getType() != constant.getValue().getType())
      constant.setValueAttr(
          cast<SplatElementsAttr>(constant.getValue())
              .resizeSplat(cast<ShapedType>(constant.getType())));
    if (auto cast = dyn_cast<UnrealizedConversionCastOp>(op))
      casts.push_back(cast);
  });
  for (UnrealizedConversionCastOp cast : casts) {
    if (cast.getOperandTypes() == cast.getResultTypes())
      cast->replaceAllUsesWith(cast.getOperands());
    if (cast->use_empty())
      cast.erase();
  }
}

/// From 15 downwards, to above those that the kernel itself names.
LogicalResult Lowering::assignBarriers() {
  int64_t next = kNamedBarriers, highestNamed = 0;
  kernel->walk([&](Operation *op) {
    if (isa<NamedBarrierSyncOp, NamedBarrierArriveOp>(op))
      highestNamed = std::max(
          highestNamed, getConstantIntValue(op->getOperand(0)).value_or(0));
  });
  std::map<std::pair<int64_t, int64_t>, int64_t> barriers;
  for (Operation *op : ops) {
    int64_t before = next;
    if (auto role = dyn_cast<RoleOp>(op); role && role.getWarps() > 1) {
      int64_t &own = barriers[{role.getFirst(), role.getWarps()}];
      teams[op].barrier = own = own ? own : --next;
    }
    if (Team team = Team::of(op); isa<TurnTakeOp>(op) &&
                                  team.warps > kWarpgroupWarps &&
                                  !teams[team.op].firstTurnBarrier)
      teams[team.op].firstTurnBarrier = next -= team.warps / kWarpgroupWarps;
    if (next != before && next <= highestNamed)
      return op->emitOpError()
             << "needs a named barrier, but other teams have all those above "
             << highestNamed << ", the last that the kernel names";
  }
  return success();
}

/// Folding leaves a constant no line of its own.
static Operation *findLocated(Operation *op) {
  return isa<UnknownLoc>(op->getLoc()) && !op->use_empty() ? *op->user_begin()
                                                           : op;
}

LogicalResult Lowering::run() {
  if (failed(assignBarriers()))
    return failure();
  for (Operation *op : ops) {
    for (Value tile : llvm::make_filter_range(op->getResults(), isTile))
      if (int64_t count = getThreadVectorType(tile.getType()).getNumElements();
          count > kMaxHeldElements)
        return findLocated(op)->emitOpError()
               << "gives each thread " << count << " elements, but the "
               << "limit is " << kMaxHeldElements
               << "; use smaller tiles or more warps";
  }
  for (Operation *op : ops)
    lower(op);
  // A store has looked for these, so they stay until all are lowered.
  for (Operation *op : ops)
    if (auto stage = dyn_cast<TileStageOp>(op))
      stage.replaceAllUsesWith(stage.getSource());
  IRRewriter rewriter(kernel->getContext());
  for (Operation *op : llvm::reverse(ops)) {
    if (auto team = dyn_cast<EachWarpOp>(op)) {
      Operation *yield = team.getBody()->getTerminator();
      rewriter.inlineBlockBefore(team.getBody(), team);
      rewriter.replaceOp(team, yield->getOperands());
      yield->erase();
    } else if (!isa<RoleOp>(op) &&
               (op->hasTrait<TileLevel>() || isa<tensor::SplatOp>(op))) {
      op->erase();
    }
  }
  for (Value argument : assumedAligned)
    assumeAligned(rewriter, kernel, argument);
  auto findRole = [&] {
    RoleOp first;
    kernel->walk(
        [&](RoleOp role) { return first = role, WalkResult::interrupt(); });
    return first;
  };
  while (RoleOp role = findRole())
    lowerRoles(role);
  arena.finish();
  countTrips(kernel);
  retype();
  (void)runRegionDCE(rewriter, kernel->getRegions());
  return success();
}

LogicalResult nv::chooseLayouts(Operation *kernel, bool report) {
  if (failed(checkTeams(kernel)))
    return failure();
  padTiles(kernel);
  if (failed(prepareDots(kernel)) || failed(assignLayouts(kernel)))
    return failure();
  if (report)
    kernel->walk([](TileConvertLayoutOp op) {
      emitRemark(op.getLoc())
          << "converting " << op.getSource().getType() << " to "
          << getLayout(op.getType()) << " costs each thread "
          << describeConversion(op);
    });
  return arrangeSharedTiles(kernel);
}

LogicalResult nv::lowerTiles(Operation *kernel) {
  requireSeparateBuffers(kernel);
  SmallVector<Operation *> kernels{kernel};
  while (!kernels.empty()) {
    kernel = kernels.pop_back_val();
    if (failed(chooseLayouts(kernel)))
      return failure();
    skipRareWork(kernel);
    hoistEpilogueLoads(kernel);
    stageStoresInSlots(kernel);
    splitEpilogues(kernel);
    if (failed(repackSources(kernel, kernels)) ||
        failed(Lowering(kernel).run()))
      return failure();
  }
  return success();
}

LogicalResult nv::lowerTilesPerWarp(Operation *kernel) {
  kernel->setAttr(kPerWarpAttr, UnitAttr::get(kernel->getContext()));
  LogicalResult result = lowerTiles(kernel);
  kernel->removeAttr(kPerWarpAttr);
  return result;
}
