#ifndef MLIR_NVGPU_LIB_EMULATOR_SCHEDULER_H
#define MLIR_NVGPU_LIB_EMULATOR_SCHEDULER_H

#include "Machine.h"

namespace emulator {

/// Gives the cluster's warps their turns for a few milliseconds at most, and
/// returns whether all have exited. Throws a `Finding`.
bool advance(Cluster &cluster);

/// Says who waits for what in a cluster where no warp can go on.
Finding describeDeadlock(const Cluster &cluster);

} // namespace emulator

#endif
