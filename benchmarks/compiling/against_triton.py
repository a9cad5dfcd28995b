"""A matmul of any size from source to cubin, with empty caches, here and in Triton."""

import os
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial

from compiling.timing import EXAMPLES, Row, in_new_process, medians, now, seconds

# The tile and the warps that `schedules.matmul()` picks, which Triton gets too.
_RECIPES = {"sm_90a": ((128, 256, 64), 8), "sm_80": ((128, 128, 32), 4)}


def _ours(arch: str) -> Callable[[], bytes]:
    from mlir_nvgpu import compile, schedules

    return lambda: compile(EXAMPLES / "linalg_gemm.mlir", arch, schedule=schedules.matmul()).cubin


def _triton(arch: str) -> Callable[[], bytes]:
    import triton
    from triton.backends.compiler import GPUTarget

    from compiling.triton_matmul import matmul

    tile, warps = _RECIPES[arch]
    kinds = dict(
        zip(matmul.arg_names, ["*fp16"] * 3 + ["i32"] * 3 + ["constexpr"] * 3, strict=True)
    )
    constants = dict(zip(matmul.arg_names[6:], tile, strict=True))
    # What Triton's launcher would promise of aligned arrays. Our kernel gets no such promise.
    promises = {(position,): [["tt.divisibility", 16]] for position in range(6)}
    target = GPUTarget("cuda", int(arch[3:5]), 32)
    return lambda: triton.compile(
        triton.compiler.ASTSource(matmul, kinds, constants, promises),
        target,
        {"num_warps": warps, "num_stages": 4},
    ).asm["cubin"]


def measure(side: int, arch: str) -> list[float]:
    """The first compile of a process, and then one that finds all but its cache warm."""
    compile = (_ours, _triton)[side](arch)
    times = []
    for _ in range(2):
        with tempfile.TemporaryDirectory() as cache:
            os.environ.update(MLIR_NVGPU_CACHE_DIR=cache, TRITON_CACHE_DIR=cache)
            start = now()
            assert compile()
            times.append(now() - start)
    return times


def rows() -> Iterator[Row]:
    for name, *statements in (
        ("Python, importing the package", "import mlir_nvgpu", "import triton"),
        (
            "The same, and all that a compile needs",
            "from mlir_nvgpu import compile",
            "import triton.language",
        ),
    ):
        sides = (partial(seconds, [sys.executable, "-c", each]) for each in statements)
        yield Row(name, *medians(5, *sides))
    for arch in _RECIPES:
        rounds = [[in_new_process(measure, side, arch) for side in (0, 1)] for _ in range(9)]
        for turn, name in enumerate(("first of its process", "a later one")):
            times = (statistics.median(each[side][turn] for each in rounds) for side in (0, 1))
            yield Row(f"Matmul to cubin for {arch}, {name}", *times)
