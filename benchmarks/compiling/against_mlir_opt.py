"""`--gpu-lower-to-nvvm-pipeline` to PTX, here and in upstream's `mlir-opt-22`."""

import re
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import mlir_nvgpu as nv
import numpy as np
from mlir_nvgpu.compiler.ptxas import assemble

from compiling.timing import COMMANDS, Row, medians, run, seconds
from compiling.upstream_gemms import GEMMS, Gemm, K, M

_TOOLS = COMMANDS / "nvgpu-opt", "mlir-opt-22"
# The name, the tiles of a kernel, the kernels, and the repeats.
_SIZES = (("", 1, 1, 11), (", 10 times the code", 10, 1, 1), (", 100 kernels", 1, 100, 1))


def _check(gemm: Gemm) -> None:
    random = np.random.default_rng(0)
    a, b = (random.standard_normal(shape).astype(np.float16) for shape in ((M, K), (K, 256)))
    c = np.empty((M, 256), np.float32)
    nv.compile(gemm.source(tiles=2), gemm.arch, device="emulator")["gemm0"](a, b, c)
    np.testing.assert_allclose(c, a.astype(np.float32) @ b.astype(np.float32), atol=1e-3)


def _count_instructions(output: str, arch: str) -> int:
    [escaped] = re.findall(r'assembly = "(.*?)"', output)
    ptx = re.sub(r"\\(\w\w)", lambda match: chr(int(match[1], 16)), escaped)
    return len(re.findall(r"/\*[0-9a-f]{4,}\*/\s+(?!NOP)", assemble(ptx, arch).sass()))


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "gemm.mlir")
        file.touch()
        yield Row("An empty file", *medians(11, *(partial(seconds, [t, file]) for t in _TOOLS)))
        for gemm in GEMMS:
            _check(gemm)
            options = f"cubin-chip={gemm.arch} cubin-features=+ptx80 cubin-format=isa"
            commands = [[tool, file, f"--gpu-lower-to-nvvm-pipeline={options}"] for tool in _TOOLS]
            file.write_text(gemm.source())
            counts = (_count_instructions(run(command), gemm.arch) for command in commands)
            yield Row(f"{gemm.name} GEMM, SASS instructions", *counts)
            for name, tiles, kernels, repeats in _SIZES:
                file.write_text(gemm.source(tiles, kernels))
                times = medians(repeats, *(partial(seconds, command) for command in commands))
                yield Row(f"{gemm.name} GEMM{name}", *times)
