"""Tutorial 2, softmax: NumPy's functions, reductions, and a value for what is out of bounds."""

from functools import partial
from typing import Any

import numpy as np
from mlir_nvgpu import lang as nl
from support import Case, compare, report


# With no dtype named, it is compiled for each one that it is called with.
@nl.kernel
def softmax(x: nl.Matrix, out: nl.Matrix, *, width: int) -> None:
    assert x.shape == out.shape
    assert x.shape[1] <= width
    with nl.grid(len(x)) as row:
        # Zeros past the end of the row would count, so ask for what does not.
        scores = x.load(row, slice(0, width), other=-np.inf).astype(np.float32)
        weights = np.exp(scores - scores.max())
        # The store casts to the array's dtype.
        out[row, :width] = weights * (1 / weights.sum())


def check(rows: int, columns: int, dtype: Any, arch: str, device: str) -> float:
    x = (3 * np.random.default_rng(0).standard_normal((rows, columns))).astype(dtype)
    out = np.empty_like(x)
    softmax.options(arch=arch, device=device)(x, out, width=1 << (columns - 1).bit_length())
    weights = np.exp(x.astype(np.float64))
    expected = weights / weights.sum(axis=1, keepdims=True)
    return compare(out, expected, rtol=16 * np.finfo(dtype).eps, atol=1e-7)


CASES: dict[str, Case] = {
    f"{rows}x{columns} of {dtype.__name__} on {arch}": partial(check, rows, columns, dtype, arch)
    for rows, columns, dtype in ((7, 781, np.float32), (3, 1000, np.float16), (5, 3, np.float32))
    for arch in ("sm_90a", "sm_80")
}

if __name__ == "__main__":
    x = np.zeros((64, 1000), np.float32)
    compiled = softmax.compile(x, x, width=1024)
    report("Softmax of 64x1000", compiled, check(64, 1000, np.float32, compiled.arch, "auto"))
