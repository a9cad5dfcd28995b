#ifndef MLIR_NVGPU_LIB_TILES_ANALYSIS_TEAM_H
#define MLIR_NVGPU_LIB_TILES_ANALYSIS_TEAM_H

#include "mlir-nvgpu/Dialect/NVGPU.h"

namespace mlir::nv {

/// Makes each warp of a kernel a team, while the kernel is lowered.
constexpr StringLiteral kPerWarpAttr = "nvgpu.per_warp";

/// The threads that run a tile op together.
struct Team {
  static Team of(Block *block);
  static Team of(Operation *op) { return of(op->getBlock()); }

  int64_t getThreads() const { return warps * kWarpSize; }
  /// The bits that a layout with no parts can use.
  int getBits() const { return llvm::Log2_64(getThreads()); }

  /// A kernel, a `role` or an `each_warp`.
  Operation *op;
  int64_t first = 0;
  /// Zero if the block is not a constant number of warps.
  int64_t warps = 1;
  /// Whether other warps run the same ops on their own.
  bool isEachWarp = false;
};

inline bool isTile(Value value) { return isa<TensorType>(value.getType()); }

/// The tile ops of a kernel and the other ops on tiles, outer ones first.
SmallVector<Operation *> findTileOps(Operation *kernel);

/// The value that a loop or a branch passes `operand` on to, or null. A loop's
/// result stands for its argument too.
Value getReceiver(OpOperand &operand);
Value getCarried(Value value);

/// The shared tile that `tile` is, or is a transpose or a slice of.
Value getSharedRoot(Value tile);

/// Whether running `op` once more would change nothing.
bool onlyReads(Operation *op);

/// How many named barriers a role or a turn needs; zero for any other op.
int64_t countNamedBarriers(Operation *op);

/// Whether `op` is a branch on a `tile.vote`.
bool branchesByWarp(Operation *op);

/// Refuses what no team can run together.
LogicalResult checkTeams(Operation *kernel);

} // namespace mlir::nv

#endif
