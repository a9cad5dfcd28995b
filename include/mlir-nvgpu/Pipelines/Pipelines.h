#ifndef MLIR_NVGPU_PIPELINES_PIPELINES_H
#define MLIR_NVGPU_PIPELINES_PIPELINES_H

#include "llvm/ADT/StringRef.h"

#include <optional>
#include <string>

namespace mlir {
class DialectRegistry;
class Operation;

namespace nv {

/// Our dialect and the upstream ones that go with it, never upstream's nvgpu.
void registerDialects(DialectRegistry &registry);

/// Our passes and pipelines, and upstream's passes for those dialects.
void registerPasses();
void registerPipelines();

enum class Output { LLVM, Bitcode, PTX };

/// Compiles a gpu.module that `nvgpu-lower-kernels` has lowered. Errors go to
/// the context's diagnostics.
std::optional<std::string> translateKernels(Operation *module, Output output,
                                            llvm::StringRef libdevicePath,
                                            bool hasLines = true);

} // namespace nv
} // namespace mlir

#endif
