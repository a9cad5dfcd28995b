// The parts of the `_nvgpu` module.

#ifndef MLIR_NVGPU_PYTHON_EXT_BINDINGS_H
#define MLIR_NVGPU_PYTHON_EXT_BINDINGS_H

#include <nanobind/nanobind.h>

void bindTypes(nanobind::module_ &module);
void bindHostGuard(nanobind::module_ &module);
/// It is part of the bindings' support library, whose lookups it takes over.
NB_EXPORT void bindIsolation(nanobind::module_ &module);

#endif
