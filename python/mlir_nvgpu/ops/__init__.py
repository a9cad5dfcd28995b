"""Ready kernels, which take arrays of any library and return a new one of the same kind."""

from mlir_nvgpu.ops.fmha.op import Attention
from mlir_nvgpu.ops.gemm.op import Matmul

__all__ = ["attention", "matmul"]

attention = Attention()
matmul = Matmul()
