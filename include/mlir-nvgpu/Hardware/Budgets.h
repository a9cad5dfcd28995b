// The registers that `setmaxnreg` can give each thread of a warpgroup.
//
// A block is launched with the same budget for every thread. That is its pool:
// a decrease gives registers to it, and an increase waits until it has enough.

#ifndef MLIR_NVGPU_HARDWARE_BUDGETS_H
#define MLIR_NVGPU_HARDWARE_BUDGETS_H

#include "mlir-nvgpu/Hardware/Targets.h"

namespace mlir::nv {

constexpr int kSmallestBudget = 24;
constexpr int kLargestBudget = 256;
constexpr int kBudgetStep = 8;

/// The largest budget that each of `threads` can have out of `registers`.
constexpr int64_t shareRegisters(int64_t registers, int64_t threads) {
  return registers / threads / kBudgetStep * kBudgetStep;
}

/// The largest budget that a block of `threads` can be launched with.
constexpr int64_t getLaunchBudget(int64_t threads) {
  return shareRegisters(
      std::min<int64_t>(kRegistersPerBlock, kRegistersPerThread * threads),
      threads);
}

} // namespace mlir::nv

#endif
