// Proofs that two accesses to one buffer touch different elements: by their
// index expressions, or by listing what each thread touches.

#ifndef MLIR_NVGPU_ANALYSIS_OVERLAP_H
#define MLIR_NVGPU_ANALYSIS_OVERLAP_H

#include "mlir-nvgpu/Analysis/MemoryAccess.h"

#include <map>

namespace mlir::nv {

/// How far apart in a loop two accesses run.
struct Distance {
  /// Null if they are in the same iteration of every loop around both.
  Operation *loop = nullptr;
  /// How many iterations later the second runs, or 0 if unknown.
  int64_t iterations = 0;
};

/// Whether the indices differ by enough along some dimension. With `lanes`,
/// that must hold between any two threads, and else only within one.
bool areIndicesApart(const MemoryAccess &earlier, const MemoryAccess &later,
                     const LaneIndexing *lanes, Distance distance = {});

/// The elements that each thread touches, along the dimensions whose indices
/// depend only on the thread and on loops with constant bounds.
class Footprint {
public:
  /// Loops around `scope` count as unknown; those in it are run.
  Footprint(const MemoryAccess &access, Block *scope);

  /// Whether an element may be in both, for two threads or for one.
  bool mayMeetAcrossThreads(const Footprint &other) const;
  bool mayMeetInOneThread(const Footprint &other) const;
  /// Whether one thread may touch an element twice.
  bool mayRepeat() const;
  /// Whether all of its indices could be computed.
  bool isKnownWhole() const;

private:
  struct Visit {
    int thread;
    SmallVector<int64_t, 4> start;
  };
  using Cell = std::pair<SmallVector<int64_t, 4>, int>;

  /// Each element along the dimensions in `dims`, with its thread, sorted.
  const std::vector<Cell> &listCells(uint64_t dims) const;
  bool mayMeet(const Footprint &other, bool isAcrossThreads) const;

  MemoryAccess access;
  std::vector<Visit> visits;
  mutable std::map<uint64_t, std::vector<Cell>> cellsByDims;
  uint64_t knownDims = 0;
  bool isKnown = false, hasUnknownLoop = false;
};

/// Whether indices into the two mean the same.
bool haveSameBase(const MemoryAccess &a, const MemoryAccess &b);

} // namespace mlir::nv

#endif
