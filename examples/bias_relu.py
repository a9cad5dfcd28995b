"""Takes bias_relu.mlir, a linalg matmul with bias and ReLU, to one TMA + wgmma kernel.

This file also serves the commands:

    nvgpu-compile examples/bias_relu.mlir --schedule examples/bias_relu.py
"""

import re
from functools import partial
from pathlib import Path

import mlir_nvgpu as nv
import numpy as np
from support import compare, report
from support.gemm import Size

PAYLOAD = Path(__file__).with_suffix(".mlir")


def schedule(payload: nv.schedules.Payload) -> None:
    [matmul] = payload.bufferize().match_contractions()
    matmul.tile_result(128, 256).fuse_elementwise().tile_reduction(64)
    matmul.map_to_blocks(warps=8).keep_in_registers()
    matmul.promote_to_shared().copy_with_tma().specialize_warps(budget_registers=True)
    matmul.pipeline_ring(stages=4).use_wgmma()


def check(program: nv.Program, size: Size) -> float:
    random = np.random.default_rng(size)
    x = (random.standard_normal((size.m, size.k)) / np.sqrt(size.k)).astype(np.float16)
    w = random.standard_normal((size.k, size.n)).astype(np.float16)
    bias = random.standard_normal(size.n, np.float32)
    expected = np.maximum(x.astype(np.float64) @ w.astype(np.float64) + bias, 0)
    return compare(program["layer"](x, w, bias), expected, rtol=2**-11, atol=1e-4)


def run(size: Size, device: str) -> float:
    return check(nv.compile(PAYLOAD, "sm_90a", schedule=schedule, device=device), size)


# The rows of the second are no multiple of 16 bytes, so both operands are repacked.
CASES = {str(size): partial(run, size) for size in (Size(256, 512, 320), Size(129, 257, 67))}

if __name__ == "__main__":
    program, size = nv.compile(PAYLOAD, "sm_90a", schedule=schedule), Size(250, 520, 328)
    report(f"linalg matmul {size} with bias and ReLU", program, check(program, size))
    used = re.findall(r"cp\.async\.bulk\.tensor\S+|wgmma\.mma_async\S+", program.ptx)
    print("  PTX:    ", "\n           ".join(dict.fromkeys(used)))
