"""Runs a program's f16 `gemm(a, b, c)` on random matrices."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import mlir_nvgpu as nv
import numpy as np

from support import Case, compare, report


class Size(NamedTuple):
    m: int
    n: int
    k: int

    def __str__(self) -> str:
        return f"{self.m}x{self.n}x{self.k}"


def check_gemm(program: nv.Program, size: Size) -> float:
    random = np.random.default_rng(size)
    # The scale keeps the elements of C near 1 at any K.
    a = (random.standard_normal((size.m, size.k)) / np.sqrt(size.k)).astype(np.float16)
    b = random.standard_normal((size.k, size.n)).astype(np.float16)
    c = np.full((size.m, size.n), np.nan, np.float16)
    program["gemm"](a, b, c)
    # Rounding to f16 is allowed half an ulp, and the f32 sums a little more.
    return compare(c, a.astype(np.float64) @ b.astype(np.float64), rtol=2**-11, atol=1e-4)


def gemm_cases(
    source: Callable[[], str | Path],
    arch: str,
    sizes: Iterable[Size],
    schedule: nv.schedules.Script | None = None,
) -> dict[str, Case]:
    def run(size: Size, device: str) -> float:
        return check_gemm(nv.compile(source(), arch, schedule=schedule, device=device), size)

    return {str(size): partial(run, size) for size in sizes}


def show_gemm(
    title: str,
    source: str | Path,
    arch: str,
    size: Size,
    schedule: nv.schedules.Script | None = None,
) -> None:
    program = nv.compile(source, arch, schedule=schedule)
    report(f"{title} {size}", program, check_gemm(program, size))
