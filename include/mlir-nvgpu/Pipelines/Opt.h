#ifndef MLIR_NVGPU_PIPELINES_OPT_H
#define MLIR_NVGPU_PIPELINES_OPT_H

namespace mlir::nv {

/// The `main` of nvgpu-opt, once the passes are registered.
int runOpt(int argc, char **argv);

} // namespace mlir::nv

#endif
