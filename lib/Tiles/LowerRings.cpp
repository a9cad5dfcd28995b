// A ring that one team fills with its own threads and reads needs only that
// team's barrier, in `ring.wait`. Any other has two mbarriers for each slot:
//
//   fill:     wait for empty[s], copy, complete full[s]
//   wait:     wait for full[s]
//   release:  each warp arrives on empty[s], in every block if it multicasts

#include "Lowerings.h"
#include "Stages.h"
#include "Trips.h"
#include "mlir-nvgpu/Analysis/Kernels.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/UB/IR/UBOps.h"

using namespace mlir;
using namespace mlir::nv;

constexpr int64_t kWaitTicks = 10000000;

/// The emulator's findings call them by the name of their location.
static Value createBarriers(TeamBuilder &builder, Type type, std::string name) {
  Location loc = builder.getLoc();
  if (auto position = loc->findInstanceOf<FileLineColLoc>())
    name += "_line" + std::to_string(position.getLine());
  return MBarrierCreateOp::create(
      builder, NameLoc::get(builder.getStringAttr(name), loc), type);
}

RingLowering::RingLowering(TeamBuilder &builder, RingCreateOp op)
    : ring(op), type(op.getType()) {
  for (SharedTileType tile : type.getTiles()) {
    offsets.push_back(slotBytes);
    slotBytes += llvm::alignTo(tile.getBytes(), kMaxSwizzlePeriod);
  }
  start = builder.arena.allocate(slotBytes * type.getStages());
  for (Counter *counter : {&filled, &awaited, &released})
    for (Value *variable : {&counter->slot, &counter->isOdd}) {
      *variable = memref::AllocaOp::create(
          builder, MemRefType::get({}, builder.getI32Type()));
      memref::StoreOp::create(builder, builder.i32(0), *variable);
    }

  int64_t fillers = 1;
  llvm::SmallBitVector releasing(kMaxBlockThreads / kWarpSize);
  SetVector<Value> maps;
  for (Operation *user : op->getUsers()) {
    feedsWgmma |= llvm::any_of(user->getResults(), isReadByWgmma);
    auto fill = dyn_cast<RingFillOp>(user);
    Team team = Team::of(user);
    if (!fill)
      releasing.set(team.first, team.first + team.warps);
    else if (type.getEngine() != CopyEngine::TMA)
      fillers = team.getThreads();
    else
      for (unsigned number = 0; number < type.getTiles().size(); ++number) {
        maps.insert(getTensorMap(fill, number));
        if (countShares(fill, number) > 1)
          cluster = *getClusterSize(op->getParentOp());
      }
  }
  int64_t blocks = llvm::product_of(cluster),
          releasers = std::max<int64_t>(releasing.count(), 1) * blocks;
  // Of teams that skip, one reads each slot.
  for (Operation *user : op->getUsers())
    if (isa<RingSkipOp>(user))
      releasers = Team::of(user).warps * blocks;
  if (!usesMBarriers(op))
    return;
  auto barriers = builder.getType<MBarrierGroupType>(
      cast<MemRefType>(builder.arena.getBytes().getType()).getMemorySpace(),
      type.getStages());
  full = createBarriers(builder, barriers, "full");
  empty = createBarriers(builder, barriers, "empty");
  builder.when(builder.isLeader(), [&] {
    for (Value map : maps)
      TmaPrefetchOp::create(builder, map, Value());
    for (auto [group, count] : {std::pair(full, fillers), {empty, releasers}}) {
      Value arrivals = builder.index(count);
      for (int64_t slot = 0; slot < type.getStages(); ++slot)
        MBarrierInitOp::create(builder, group, arrivals, builder.index(slot),
                               Value());
    }
    FenceMBarrierInitOp::create(builder);
  });
  if (blocks == 1) {
    builder.sync();
    return;
  }
  // A block's barriers must be ready before its peers use them, and stay until
  // those are done.
  for (Operation *before :
       {op.getOperation(), op->getBlock()->getTerminator()}) {
    builder.setInsertionPoint(before);
    WarpBarrierOp::create(builder);
    ClusterArriveOp::create(builder);
    ClusterWaitOp::create(builder);
  }
}

Value RingLowering::getSlot(TeamBuilder &builder, Value count) {
  int64_t stages = type.getStages();
  return llvm::isPowerOf2_64(stages)
             ? builder.apply<arith::AndIOp>(count, stages - 1)
             : count;
}

/// Returns the slot and the parity from before.
std::pair<Value, Value> RingLowering::advance(TeamBuilder &builder,
                                              const Counter &counter) {
  Value count = memref::LoadOp::create(builder, counter.slot),
        slot = getSlot(builder, count);
  Value isOdd = memref::LoadOp::create(builder, counter.isOdd);
  Value wraps = builder.equals(slot, type.getStages() - 1);
  // A count that needs no wrapping can be the loop's own.
  Value next = builder.add(count, 1);
  if (slot == count)
    next = builder.select(wraps, builder.i32(0), next);
  memref::StoreOp::create(builder, next, counter.slot);
  memref::StoreOp::create(
      builder,
      builder.select(wraps, builder.apply<arith::XOrIOp>(isOdd, 1), isOdd),
      counter.isOdd);
  return {slot, isOdd};
}

void RingLowering::skip(TeamBuilder &builder, Value count) {
  int64_t stages = type.getStages();
  Value distance = builder.createOrFold<arith::IndexCastUIOp>(
      builder.getI32Type(), builder.apply<arith::RemUIOp>(count, 2 * stages));
  for (const Counter &counter : {awaited, released}) {
    Value end = builder.add(
        getSlot(builder, memref::LoadOp::create(builder, counter.slot)),
        distance);
    Value laps = builder.add(memref::LoadOp::create(builder, counter.isOdd),
                             builder.apply<arith::DivUIOp>(end, stages));
    memref::StoreOp::create(builder, builder.apply<arith::RemUIOp>(end, stages),
                            counter.slot);
    memref::StoreOp::create(builder, builder.apply<arith::AndIOp>(laps, 1),
                            counter.isOdd);
  }
}

SharedTile RingLowering::getTile(TeamBuilder &builder, Value slot,
                                 unsigned number) {
  return {type.getTiles()[number],
          builder.add(builder.apply<arith::MulIOp>(slot, slotBytes),
                      start + offsets[number])};
}

int64_t RingLowering::countShares(RingFillOp op, unsigned number) {
  int64_t axis = op.getMulticastAxis(number);
  return axis < 0 ? 1 : (*getClusterSize(ring->getParentOp()))[axis];
}

Value RingLowering::getTensorMap(RingFillOp op, unsigned number) {
  Value source = op.getSources()[number];
  SharedTileType tile = type.getTiles()[number];
  int64_t shares = countShares(op, number);
  Value &map = tensorMaps[{source, tile, shares}];
  if (!map)
    map = createTensorMap(ring->getParentOp(), ring.getLoc(), source, tile,
                          shares);
  return map;
}

/// The block's place along an axis of its cluster, and the mask of the blocks
/// that differ from it only there.
static std::pair<Value, Value>
findPeers(TeamBuilder &builder, std::array<int64_t, 3> cluster, int64_t axis) {
  Value own, first = builder.i32(0);
  int64_t stride = 1, pattern = 0;
  for (auto [other, size] : llvm::enumerate(cluster)) {
    Value place = arith::IndexCastUIOp::create(
        builder, builder.getI32Type(),
        gpu::ClusterBlockIdOp::create(builder, gpu::Dimension(other)));
    if (int64_t(other) == axis) {
      own = place;
      for (int64_t peer = 0; peer < size; ++peer)
        pattern |= 1 << peer * stride;
    } else if (size > 1) {
      first = builder.add(builder.apply<arith::MulIOp>(place, stride), first);
    }
    stride *= size;
  }
  Value mask = builder.apply<arith::ShLIOp>(builder.i32(pattern), first);
  return {own, arith::TruncIOp::create(builder, builder.getI16Type(), mask)};
}

void RingLowering::copyWithTma(TeamBuilder &builder, RingFillOp op,
                               Value slot) {
  Value barrier = builder.toIndex(slot);
  int64_t total = 0;
  for (SharedTileType tile : type.getTiles())
    total += tile.getBytes();
  MBarrierArriveExpectTxOp::create(builder, full, builder.index(total), barrier,
                                   Value());
  for (unsigned number = 0; number < type.getTiles().size(); ++number) {
    Value map = getTensorMap(op, number), share, mask;
    int64_t shares = countShares(op, number);
    if (shares > 1)
      std::tie(share, mask) =
          findPeers(builder, cluster, op.getMulticastAxis(number));
    forEachBox(builder, map, getTile(builder, slot, number),
               op.getIndices()[number], shares, share,
               [&](Value box, ValueRange coordinates) {
                 TmaAsyncLoadOp::create(builder, box, full, map, coordinates,
                                        barrier, mask, /*predicate=*/Value());
               });
  }
}

/// Loaded registers can wait for the next release, while the slot before is
/// read.
static Operation *findLatestWrite(RingFillOp fill) {
  for (Operation *op = fill; (op = op->getNextNode());) {
    if (isa<RingReleaseOp>(op) && op->getOperand(0) == fill.getRing())
      return op;
    if (op->getNumRegions() ||
        llvm::is_contained(op->getOperands(), fill.getRing()))
      break;
  }
  return fill;
}

void RingLowering::fill(TeamBuilder &builder, AlignmentAnalysis &alignment,
                        RingFillOp op) {
  CopyEngine engine = type.getEngine();
  SmallVector<Registers> loaded;
  if (engine == CopyEngine::REGISTERS) {
    for (auto [number, tile] : llvm::enumerate(type.getTiles())) {
      Window window = op.getWindow(number);
      loaded.push_back(loadTile(
          builder, alignment, window,
          RankedTensorType::get(
              {tile.getRows(), tile.getColumns()}, tile.getElementType(),
              getCoalescedLayout(tile, window.getMinorAxis(), builder.team))));
    }
    if (!full)
      builder.setInsertionPoint(findLatestWrite(op));
  }
  auto commit = [&]() -> Value {
    return DeviceAsyncCreateGroupOp::create(builder, ValueRange());
  };
  Trips trips(builder, op);
  Value predicate = op.getPredicate();
  builder.when(
      engine == CopyEngine::CP_ASYNC ? trips.simplify(predicate) : predicate,
      [&] {
        auto [slot, isOdd] = advance(builder, filled);
        builder.when(
            engine == CopyEngine::TMA ? builder.isLeader() : Value(), [&] {
              // On the first lap this waits for parity 1, which a new barrier
              // passes.
              if (full) {
                Value isEven = builder.equals(isOdd, 0),
                      ticks = builder.index(kWaitTicks);
                MBarrierTryWaitParityOp::create(builder, empty, isEven, ticks,
                                                builder.toIndex(slot));
              }
              if (engine == CopyEngine::TMA)
                return copyWithTma(builder, op, slot);
              for (unsigned number = 0; number < type.getTiles().size();
                   ++number)
                if (engine == CopyEngine::REGISTERS)
                  getTile(builder, slot, number).write(builder, loaded[number]);
                else
                  copyAsync(builder, alignment, trips, op, number,
                            getTile(builder, slot, number));
              if (!full)
                return;
              if (engine == CopyEngine::CP_ASYNC)
                DeviceAsyncWaitOp::create(builder, commit(), IntegerAttr());
              if (feedsWgmma)
                FenceProxyAsyncOp::create(builder);
              MBarrierArriveOp::create(builder, full, builder.toIndex(slot));
            });
      });
  if (engine == CopyEngine::TMA)
    WarpBarrierOp::create(builder);
  if (engine == CopyEngine::CP_ASYNC && !full)
    commit();
}

void RingLowering::wait(TeamBuilder &builder, RingWaitOp op) {
  auto [slot, isOdd] = advance(builder, awaited);
  if (full) {
    Value parity = builder.equals(isOdd, 1), ticks = builder.index(kWaitTicks);
    MBarrierTryWaitParityOp::create(builder, full, parity, ticks,
                                    builder.toIndex(slot));
  } else {
    if (type.getEngine() == CopyEngine::CP_ASYNC)
      DeviceAsyncWaitOp::create(
          builder,
          ub::PoisonOp::create(builder,
                               builder.getType<DeviceAsyncTokenType>()),
          builder.getI32IntegerAttr(op.getAhead()));
    if (feedsWgmma)
      FenceProxyAsyncOp::create(builder);
    builder.sync();
  }
  for (auto [number, tile] : llvm::enumerate(op.getTiles()))
    tile.replaceAllUsesWith(
        builder.castTo(tile.getType(), getTile(builder, slot, number).start));
}

void RingLowering::release(TeamBuilder &builder) {
  if (!empty)
    return;
  Value slot = builder.toIndex(advance(builder, released).first);
  WarpBarrierOp::create(builder);
  if (int64_t blocks = llvm::product_of(cluster); blocks > 1) {
    Value lane =
        builder.apply<arith::AndIOp>(builder.getThread(), kWarpSize - 1);
    Value isPeer =
        builder.compare(arith::CmpIPredicate::ult, lane, builder.i32(blocks));
    MBarrierArriveRemoteOp::create(builder, empty, slot, builder.toIndex(lane),
                                   isPeer);
    return;
  }
  builder.when(ElectOp::create(builder),
               [&] { MBarrierArriveOp::create(builder, empty, slot); });
}
