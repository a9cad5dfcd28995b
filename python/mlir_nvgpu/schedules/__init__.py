"""Transform scripts: Python functions whose steps take linalg ops to tensor-core kernels."""

from mlir_nvgpu.compiler.targets import Target
from mlir_nvgpu.schedules.handles import Contraction, Handle, Payload
from mlir_nvgpu.schedules.matmul_script import matmul
from mlir_nvgpu.schedules.problem import Operand, Problem
from mlir_nvgpu.schedules.recipe import Recipe
from mlir_nvgpu.schedules.script import Script, build_sequence, transform_ir

__all__ = [
    "Contraction",
    "Handle",
    "Operand",
    "Payload",
    "Problem",
    "Recipe",
    "Script",
    "Target",
    "build_sequence",
    "matmul",
    "transform_ir",
]
