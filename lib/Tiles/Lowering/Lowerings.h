// The lowering of each family of tile ops.

#ifndef MLIR_NVGPU_LIB_TILES_LOWERING_LOWERINGS_H
#define MLIR_NVGPU_LIB_TILES_LOWERING_LOWERINGS_H

#include "../Transforms/Stages.h"
#include "TeamBuilder.h"

namespace mlir::nv {

class AlignmentAnalysis;
class LaneIndexing;
class Trips;

Registers loadTile(TeamBuilder &builder, AlignmentAnalysis &alignment,
                   const Window &window, Type tile);
void storeTile(TeamBuilder &builder, AlignmentAnalysis &alignment,
               const Window &window, const Registers &tile);

/// A shared tile, at a byte of the arena that is an i32.
struct SharedTile {
  SharedTile(SharedTileType type, Value start) : type(type), start(start) {}
  SharedTile(TeamBuilder &builder, Value tile)
      : type(cast<SharedTileType>(tile.getType())),
        start(builder.castTo(builder.getI32Type(), tile)) {}

  SmallVector<int64_t> getOffsets(ArrayRef<Position> steps) const;
  /// The address of the thread's first element.
  LinearAddress getAddress(TeamBuilder &builder,
                           ArrayRef<Position> steps) const;
  /// Reads the part of `shape` at `corner`.
  Registers read(TeamBuilder &builder, LayoutAttr layout, Position shape,
                 Position corner = {}) const;
  void write(TeamBuilder &builder, const Registers &tile,
             bool hasStMatrix = false) const;

  SharedTileType type;
  Value start;
};

/// How `ldmatrix` can fill a layout from rows that run along an axis.
struct MatrixLoad {
  static std::optional<MatrixLoad> find(LayoutAttr layout, Position shape,
                                        Type element, int axis);

  /// `getAddress` finds a row's start, given the thread's by `steps`.
  Registers emit(TeamBuilder &builder, Type element,
                 function_ref<Address(Position)> getAddress) const;

  LayoutAttr layout;
  Position shape;
  bool transposes;
  /// From thread to thread, for the rows whose addresses they give.
  SmallVector<Position> steps;
  /// The elements that one instruction gives a thread, as bits.
  SmallVector<Position> bases;
  int matrices;
};

Registers convertLayout(TeamBuilder &builder, Registers tile,
                        LayoutAttr layout);
/// What that costs each thread.
std::string describeConversion(TileConvertLayoutOp op);

void lowerReduce(TeamBuilder &builder, TileReduceOp op);

/// Whether a wgmma reads `tile`, which then needs a proxy fence.
bool isReadByWgmma(Value tile);
void lowerDot(TeamBuilder &builder, TileDotOp op, bool isOverlapped,
              DeferredWait wait);

void lowerMap(TeamBuilder &builder, TileMapOp op);
void lowerSync(TeamBuilder &builder, TeamSyncOp op);
/// A team's turns have a named barrier for each warpgroup.
void lowerTurn(TeamBuilder &builder, Operation *op, int64_t firstBarrier,
               bool isFirst);

void copyAsync(TeamBuilder &builder, AlignmentAnalysis &alignment, Trips &trips,
               RingFillOp fill, unsigned number, const SharedTile &tile);

/// A map whose boxes make up each of the equal `shares` of a tile's rows.
Value createTensorMap(Operation *launch, Location loc, Value memref,
                      SharedTileType tile, int64_t shares);
/// The indices of a fill's tile, as i32 that do not wrap. Those that its loop
/// moves stay as they are, as a test would cost instructions in each trip.
SmallVector<Value> getCorner(TeamBuilder &builder, RingFillOp fill,
                             unsigned number);
/// Gives `copy` each box of a share, which is an i32 or null, and its corner.
void forEachBox(TeamBuilder &builder, Value map, const SharedTile &tile,
                ValueRange indices, int64_t shares, Value share,
                function_ref<void(Value, ValueRange)> copy);
void lowerTmaStore(TeamBuilder &builder, TeamState &state, Operation *launch,
                   TileStoreOp op);
/// Waits until the team's TMA stores have read their shared memory.
void waitForStoreReads(TeamBuilder &builder);

/// The emulator's findings call them by `name` and their line.
Value createBarriers(TeamBuilder &builder, int64_t count, std::string name);
/// A null `isOdd` is false.
void waitForPhase(TeamBuilder &builder, Value barriers, Value index,
                  Value isOdd);
/// Waits for all threads of the cluster. It orders only the initialisation of
/// mbarriers, as a release would wait for each earlier store to global memory.
void syncCluster(TeamBuilder &builder);

/// `block` stands for the whole block, where it sets up its barriers.
void lowerClusterSum(TeamBuilder &block, TeamBuilder &builder,
                     TileClusterSumOp op);

class RingLowering {
public:
  RingLowering(TeamBuilder &builder, RingCreateOp op);

  void fill(TeamBuilder &builder, AlignmentAnalysis &alignment, RingFillOp op);
  void prefetch(TeamBuilder &builder, int64_t fills);
  void wait(TeamBuilder &builder, RingWaitOp op);
  void release(TeamBuilder &builder);
  void skip(TeamBuilder &builder, Value count);

private:
  /// A slot's number, and whether it is on an odd lap, in local variables.
  struct Counter {
    Value slot, isOdd;
  };
  Value getSlot(TeamBuilder &builder, Value count);
  std::pair<Value, Value> advance(TeamBuilder &builder, const Counter &counter);
  SharedTile getTile(TeamBuilder &builder, Value slot, unsigned number);
  int64_t countShares(RingFillOp op, unsigned number);
  Value getTensorMap(RingFillOp op, unsigned number);
  void copyWithTma(TeamBuilder &builder, RingFillOp op, Value slot);

  RingCreateOp ring;
  RingType type;
  bool feedsWgmma = false, feedsLoads = false;
  bool stagesStores = false;
  int64_t start, slotBytes = 0;
  SmallVector<int64_t> offsets;
  Counter filled, awaited, released;
  /// Null if team barriers hand the slots over.
  Value full, empty;
  /// The blocks that hand each slot over together: all ones without multicast.
  std::array<int64_t, 3> cluster{1, 1, 1};
  DenseMap<std::tuple<Value, Type, int64_t>, Value> tensorMaps;
};

} // namespace mlir::nv

#endif
