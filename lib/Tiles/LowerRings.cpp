// A ring that one team fills with its own threads and reads needs only that
// team's barrier, in `ring.wait`. Any other has two mbarriers for each slot:
//
//   fill:     wait for empty[s], copy, complete full[s]
//   wait:     wait for full[s]
//   release:  each warp arrives on empty[s]

#include "Lowerings.h"
#include "Stages.h"
#include "mlir-nvgpu/Analysis/Alignment.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/UB/IR/UBOps.h"

using namespace mlir;
using namespace mlir::nv;

constexpr int64_t kWaitTicks = 10000000;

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

  int64_t fillers = 1, releasers = 1;
  SmallVector<Value> maps;
  for (Operation *user : op->getUsers()) {
    feedsWgmma |= llvm::any_of(user->getResults(), isReadByWgmma);
    auto fill = dyn_cast<RingFillOp>(user);
    if (!fill)
      releasers = Team::of(user).warps;
    else if (type.getEngine() != CopyEngine::TMA)
      fillers = Team::of(user).getThreads();
    else
      for (auto [source, tile] : llvm::zip(fill.getSources(), type.getTiles()))
        if (Value map = getTensorMap(source, tile);
            !llvm::is_contained(maps, map))
          maps.push_back(map);
  }
  if (!usesMBarriers(op))
    return;
  auto barriers = builder.getType<MBarrierGroupType>(
      cast<MemRefType>(builder.arena.getBytes().getType()).getMemorySpace(),
      type.getStages());
  full = MBarrierCreateOp::create(builder, barriers);
  empty = MBarrierCreateOp::create(builder, barriers);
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
  builder.sync();
}

/// Returns the slot and the parity from before.
std::pair<Value, Value> RingLowering::advance(TeamBuilder &builder,
                                              const Counter &counter) {
  Value slot = memref::LoadOp::create(builder, counter.slot);
  Value isOdd = memref::LoadOp::create(builder, counter.isOdd);
  Value wraps = builder.equals(slot, type.getStages() - 1);
  Value zero = builder.i32(0);
  memref::StoreOp::create(
      builder, builder.select(wraps, zero, builder.add(slot, 1)), counter.slot);
  memref::StoreOp::create(
      builder,
      builder.select(wraps, builder.apply<arith::XOrIOp>(isOdd, 1), isOdd),
      counter.isOdd);
  return {slot, isOdd};
}

SharedTile RingLowering::getTile(TeamBuilder &builder, Value slot,
                                 unsigned number) {
  return {type.getTiles()[number],
          builder.add(builder.apply<arith::MulIOp>(slot, slotBytes),
                      start + offsets[number])};
}

/// The box is a panel, or an equal part of one that has too many rows.
static MemRefType getBox(SharedTileType tile, int64_t rank, Attribute space) {
  int64_t rows = llvm::alignTo(tile.getStoredShape().row, kSwizzleRows),
          boxRows = std::min<int64_t>(rows, kMaxTmaBox);
  while (rows % boxRows)
    boxRows -= kSwizzleRows;
  SmallVector<int64_t> shape(rank - 2, 1);
  shape.append({boxRows, tile.getSwizzle() / tile.getElementBytes()});
  return MemRefType::get(shape, tile.getElementType(), AffineMap(), space);
}

Value RingLowering::getTensorMap(Value source, SharedTileType tile) {
  Value &map = tensorMaps[{source, tile}];
  if (map)
    return map;
  ImplicitLocOpBuilder host(ring.getLoc(), ring->getParentOp());
  auto matrix = cast<MemRefType>(source.getType());
  MemRefType box =
      getBox(tile, matrix.getRank(), host.getI64IntegerAttr(kSharedSpace));
  auto sizes = llvm::map_to_vector(box.getShape(), [&](int64_t size) -> Value {
    return arith::ConstantIndexOp::create(host, size);
  });
  return map = TmaCreateDescriptorOp::create(
             host,
             host.getType<TensorMapDescriptorType>(
                 box, getSwizzleOfWidth(tile.getSwizzle()),
                 TensorMapL2PromoKind::L2PROMO_128B, TensorMapOOBKind::OOB_ZERO,
                 TensorMapInterleaveKind::INTERLEAVE_NONE),
             memref::CastOp::create(
                 host,
                 UnrankedMemRefType::get(matrix.getElementType(),
                                         matrix.getMemorySpace()),
                 source),
             sizes);
}

void RingLowering::copyWithTma(TeamBuilder &builder, RingFillOp op,
                               Value slot) {
  Value barrier = builder.toIndex(slot), bytes = builder.arena.getBytes();
  int64_t total = 0;
  for (SharedTileType tile : type.getTiles())
    total += tile.getBytes();
  MBarrierArriveExpectTxOp::create(builder, full, builder.index(total), barrier,
                                   Value());
  for (auto [number, source] : llvm::enumerate(op.getSources())) {
    SharedTile tile = getTile(builder, slot, number);
    ValueRange indices = op.getIndices()[number];
    MemRefType box = getBox(tile.type, indices.size(),
                            cast<MemRefType>(bytes.getType()).getMemorySpace());
    auto [rows, columns] = tile.type.getStoredShape();
    for (int64_t column = 0; column < columns; column += box.getShape().back())
      for (int64_t row = 0; row < rows; row += box.getShape().end()[-2]) {
        SmallVector<Value> coordinates(llvm::reverse(indices));
        coordinates[0] = builder.add(coordinates[0], column);
        coordinates[1] = builder.add(coordinates[1], row);
        int64_t offset = tile.type.getOffset(
            Position{row, column}.transposedIf(tile.type.getColumnMajor()));
        Value destination = memref::ViewOp::create(
            builder, box, bytes,
            builder.toIndex(builder.add(tile.start, offset)), ValueRange());
        TmaAsyncLoadOp::create(builder, destination, full,
                               getTensorMap(source, tile.type), coordinates,
                               barrier, /*multicastMask=*/Value(),
                               /*predicate=*/Value());
      }
  }
}

static void copyAsync(TeamBuilder &builder, AlignmentAnalysis &alignment,
                      const Window &window, const SharedTile &tile) {
  Type element = tile.type.getElementType();
  Position shape = tile.type.getShape();
  int axis = !tile.type.getColumnMajor();
  int64_t run = kChunkBytes / tile.type.getElementBytes();
  LayoutAttr layout = getCoalescedLayout(tile.type, axis, builder.team, run);
  // Asking makes the launch check it.
  alignment.getAlignment(window.memref);
  builder.when(builder.isOwner(layout), [&] {
    Cursor cursor(builder, window, shape, layout.getSteps());
    LinearAddress address = tile.getAddress(builder, layout.getSteps());
    for (Position place : layout.getHeldPositions(shape)) {
      if (place[axis] % run)
        continue;
      Value to = address.at(tile.type.getOffset(place));
      SmallVector<Value> from = cursor.getIndices(place);
      DeviceAsyncCopyOp::create(
          builder, builder.getType<DeviceAsyncTokenType>(),
          builder.arena.getView(element), to, window.memref, from,
          builder.getIndexAttr(run), cursor.countInside(place, axis, run),
          /*bypassL1=*/builder.getUnitAttr());
    }
  });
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
  builder.when(op.getPredicate(), [&] {
    auto [slot, isOdd] = advance(builder, filled);
    builder.when(engine == CopyEngine::TMA ? builder.isLeader() : Value(), [&] {
      // On the first lap this waits for parity 1, which a new barrier passes.
      if (full) {
        Value isEven = builder.equals(isOdd, 0),
              ticks = builder.index(kWaitTicks);
        MBarrierTryWaitParityOp::create(builder, empty, isEven, ticks,
                                        builder.toIndex(slot));
      }
      if (engine == CopyEngine::TMA)
        return copyWithTma(builder, op, slot);
      for (unsigned number = 0; number < type.getTiles().size(); ++number)
        if (engine == CopyEngine::REGISTERS)
          getTile(builder, slot, number).write(builder, loaded[number]);
        else
          copyAsync(builder, alignment, op.getWindow(number),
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
  builder.when(ElectOp::create(builder),
               [&] { MBarrierArriveOp::create(builder, empty, slot); });
}
