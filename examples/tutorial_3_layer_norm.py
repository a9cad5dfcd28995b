"""Tutorial 3, layer norm with dropout: helpers, run-time loops and branches, random numbers."""

from functools import partial
from typing import Any

import numpy as np
from mlir_nvgpu import lang as nl
from support import Case, compare, report


# A helper is an ordinary function. It is inlined, and may branch and loop on run-time values.
def row_means(x: nl.Matrix, rows: slice, width: int, term: Any) -> Any:
    total: Any = 0.0  # A Python number takes the dtype and shape of what the loop makes of it.
    for start in range(0, x.shape[1], width):
        values = x[rows, start : start + width].astype(np.float32)
        total += np.where(nl.arange(width) < x.shape[1] - start, term(values), 0.0)
    return np.sum(total, axis=1, keepdims=True) / x.shape[1]


@nl.kernel
def layer_norm(
    x: nl.Matrix,
    weight: nl.Vector,
    bias: nl.Vector,
    out: nl.Matrix,
    dropout: float,
    seed: int,
    *,
    height: int = 4,
    width: int = 128,
    epsilon: float = 1e-5,
) -> None:
    length = x.shape[1]
    assert x.shape == out.shape and len(weight) == len(bias) == length
    with nl.grid(nl.cdiv(len(x), height)) as block:
        rows = nl.span(block * height, height)
        mean = row_means(x, rows, width, lambda values: values)
        scale = nl.rsqrt(row_means(x, rows, width, lambda values: (values - mean) ** 2) + epsilon)
        for start in range(0, length, width):
            columns = nl.span(start, width)
            y = (x[rows, columns] - mean) * scale * weight[columns] + bias[columns]
            if dropout > 0:
                # A random number depends only on the seed and its counter, here the place in x.
                row = block * height + nl.arange(height)[:, None]
                place = row * length + start + nl.arange(width)
                y = np.where(nl.random.uniform(seed, place) < dropout, 0.0, y * (1 / (1 - dropout)))
            out[rows, columns] = y


def check(rows: int, length: int, dropout: float, arch: str, device: str) -> float:
    random = np.random.default_rng(0)
    x = (2 + random.standard_normal((rows, length))).astype(np.float16)
    weight, bias = random.standard_normal((2, length), np.float32)
    out = np.empty(x.shape, np.float32)
    layer_norm.options(arch=arch, device=device)(x, weight, bias, out, dropout, 42)
    wide = x.astype(np.float64)
    y = (wide - wide.mean(1, keepdims=True)) / np.sqrt(wide.var(1, keepdims=True) + 1e-5)
    # Outside a kernel, the generator gives the same numbers for NumPy arrays.
    dropped = nl.random.uniform(42, np.arange(x.size).reshape(x.shape)) < dropout
    return compare(out, np.where(dropped, 0, (y * weight + bias) / (1 - dropout)), atol=1e-5)


CASES: dict[str, Case] = {
    f"{rows}x{length}, dropout {dropout}, on {arch}": partial(check, rows, length, dropout, arch)
    for rows, length, dropout in ((9, 301, 0.25), (9, 301, 0.0), (2, 1000, 0.5))
    for arch in ("sm_90a", "sm_80")
}

if __name__ == "__main__":
    vector, matrix = np.zeros(1000, np.float32), np.zeros((30, 1000), np.float32)
    compiled = layer_norm.compile(matrix.astype(np.float16), vector, vector, matrix, 0.1, 42)
    report("Layer norm of 30x1000", compiled, check(30, 1000, 0.1, compiled.arch, "auto"))
