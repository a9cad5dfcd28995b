// The stages that tile ops go through before they are lowered, in their order.

#ifndef MLIR_NVGPU_LIB_TILES_TRANSFORMS_STAGES_H
#define MLIR_NVGPU_LIB_TILES_TRANSFORMS_STAGES_H

#include "../Analysis/Layouts.h"

namespace mlir::nv {

/// Rounds up the extents that would leave most threads idle.
void padTiles(Operation *kernel);

/// Moves operands to where their unit reads them, and spells out wgmma's
/// tf32x3.
LogicalResult prepareDots(Operation *kernel);

/// Gives each register tile a layout, with conversions where users differ.
LogicalResult assignLayouts(Operation *kernel);

/// Gives each shared tile its order and swizzle.
LogicalResult arrangeSharedTiles(Operation *kernel);

/// Puts a branch round the work that only seldom true conditions need.
void skipRareWork(Operation *kernel);

/// Loads an epilogue's vectors before the main loop, which hides their latency.
void hoistEpilogueLoads(Operation *kernel);

/// Lets a TMA store pass through the slot that its operand was read from.
void stageStoresInSlots(Operation *kernel);

/// Cuts a store into strips if its loads would not fit beside the sums.
void splitEpilogues(Operation *kernel);

/// Makes each source of a ring one that its engine can read. Adds the kernels
/// that repack them to `added`. Checks the destinations of TMA stores.
LogicalResult repackSources(Operation *kernel,
                            SmallVectorImpl<Operation *> &added);

/// Lets a loop's wgmma run on into the next iteration. Returns those dots.
DenseSet<Operation *> overlapDots(Operation *kernel);

struct DeferredWait {
  Operation *before;
  /// The products that start between the wgmma and its wait.
  uint64_t pending;
  /// Whether `before` is a wgmma that adds to the result, and so needs no wait.
  bool isChained = false;
};
/// The wait of each wgmma that can run beside the ops after it.
DenseMap<Operation *, DeferredWait> deferWaits(Operation *kernel);

/// The loads, stores, maps and fills that must wait for the rest of their team.
DenseSet<Operation *> findOrderedAccesses(Operation *kernel);

/// Whether a ring hands its slots over with mbarriers, and not team barriers.
bool usesMBarriers(Value ring);

} // namespace mlir::nv

#endif
