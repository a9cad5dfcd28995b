"""Tutorial 1, vector add: a grid, slices of arrays, and a compile-time constant."""

from functools import partial

import numpy as np
from mlir_nvgpu import lang as nl
from support import Case, compare, report


# Parameters before `*` have their values at run time. Those after it are constants.
@nl.kernel
def add(
    x: nl.Vector[np.float32], y: nl.Vector[np.float32], *, width: int = 1024
) -> nl.Array[np.float32]:
    # What stands outside the grid runs on the host, at each call.
    assert len(x) == len(y)
    out = nl.empty(x.shape, x.dtype)
    # What stands inside runs once for each block, on all of its threads together.
    with nl.grid(nl.cdiv(len(x), width)) as block:
        part = slice(block * width, (block + 1) * width)
        # A slice of constant length is a tile in registers. Past the end of its array it reads
        # zeros and writes nothing, so the last block needs no mask.
        out[part] = x[part] + y[part]
    return out


def check(length: int, arch: str, device: str) -> float:
    x, y = np.random.default_rng(0).standard_normal((2, length), np.float32)
    return compare(add.options(arch=arch, device=device)(x, y), x + y)


CASES: dict[str, Case] = {
    f"{length} on {arch}": partial(check, length, arch)
    for length in (1, 4100, 5001)
    for arch in ("sm_90a", "sm_80")
}

if __name__ == "__main__":
    ones = np.ones(5000, np.float32)
    compiled = add.compile(ones, ones)
    report("Vector add of 5000 elements", compiled, check(5000, compiled.arch, "auto"))
