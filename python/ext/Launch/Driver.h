// As much of the CUDA driver's interface as a replay calls. Python finds the
// functions, so nothing here links the driver or needs its header.

#ifndef MLIR_NVGPU_PYTHON_EXT_LAUNCH_DRIVER_H
#define MLIR_NVGPU_PYTHON_EXT_LAUNCH_DRIVER_H

#include "Arguments.h"

#include <algorithm>

namespace launch {
/// `CUlaunchConfig`.
struct LaunchConfig {
  uint32_t sizes[7]; // the grid, the block, and bytes of dynamic shared memory
  Word stream;
  const void *attributes;
  uint32_t attributeCount;
};

/// `CUtensorMap`.
struct alignas(128) TensorMap {
  Word words[16];
};

/// On x86-64 each integer or pointer fills a word.
template <typename... Operands>
int callDriver(Word function, Operands... operands) {
  return reinterpret_cast<int (*)(decltype(Word(operands))...)>(function)(
      Word(operands)...);
}

/// Calls `cuTensorMapEncodeTiled` on the numbers of `DriverArguments.flat`.
inline int encodeTensorMap(Word function, llvm::ArrayRef<Word> flat,
                           TensorMap &map) {
  enum { Address, DataType, Interleave, Swizzle, Promotion, Fill, Dims };
  constexpr size_t kMaxRank = 5;
  size_t rank = std::min((flat.size() - Dims + 1) / 4, kMaxRank);
  const Word *dims = &flat[Dims], *strides = dims + rank;
  uint32_t tiling[2 * kMaxRank];
  std::copy_n(strides + rank - 1, 2 * rank, tiling);
  return callDriver(function, &map, flat[DataType], rank, flat[Address], dims,
                    strides, tiling, tiling + rank, flat[Interleave],
                    flat[Swizzle], flat[Promotion], flat[Fill]);
}
} // namespace launch

#endif
