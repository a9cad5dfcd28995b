#ifndef MLIR_NVGPU_PYTHON_EXT_LAUNCH_PLAN_H
#define MLIR_NVGPU_PYTHON_EXT_LAUNCH_PLAN_H

#include "Arguments.h"

namespace launch {
/// An operation of arithmetic.h, as a function of one or two integers. Any
/// other operands go to `otherwise`.
nb::callable makeOperation(uint8_t code, int from, int to,
                           nb::callable otherwise);

/// Appends the result of each step to `values`. A step is a tuple of a function
/// and the places of its operands.
void runSteps(nb::tuple steps, nb::list values);
} // namespace launch

#endif
