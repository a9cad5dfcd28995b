#ifndef MLIR_NVGPU_TRANSFORMOPS_TRANSFORMOPS_H
#define MLIR_NVGPU_TRANSFORMOPS_TRANSFORMOPS_H

namespace mlir {
class DialectRegistry;

namespace nv {

/// Adds our transform ops, and upstream's for memrefs, whose own extension
/// would load upstream's nvgpu dialect.
void registerTransformOps(DialectRegistry &registry);

} // namespace nv
} // namespace mlir

#endif
