// NVIDIA's files and tools for nvgpu-opt, which has no Python to find them.

#ifndef MLIR_NVGPU_LIB_PIPELINES_TOOLKIT_H
#define MLIR_NVGPU_LIB_PIPELINES_TOOLKIT_H

#include "mlir/IR/Location.h"

namespace mlir::nv {

/// A file of the wheels beside this package, or else of the toolkit that
/// $CUDA_ROOT, $CUDA_HOME or $CUDA_PATH names.
std::string findInToolkit(StringRef relativePath);

/// A cubin, or a fatbin that also holds the PTX. Errors are reported at `loc`.
std::optional<std::string> assemble(Location loc, StringRef ptx, StringRef chip,
                                    int level, StringRef flags, bool asFatbin);

} // namespace mlir::nv

#endif
