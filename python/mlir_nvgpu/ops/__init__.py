"""Ready kernels, which take arrays of any library and return a new one of the same kind."""

from mlir_nvgpu.ops.matmul_op import Matmul

__all__ = ["matmul"]

matmul = Matmul()
