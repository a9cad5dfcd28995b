"""Tutorial 7, a mixture of experts: top-k, a sort, a scan, and a product of gathered rows."""

from functools import partial
from typing import Any

import numpy as np
from mlir_nvgpu import lang as nl
from support import Case, compare, report


@nl.kernel
def experts(x: nl.Matrix, scores: nl.Matrix, w: nl.Array, *, count: int, k: int, most: int) -> Any:
    """Row `t * k + n` of the result is token `t` through its `n`th best expert."""
    assert len(x) * k <= most
    order, ends = nl.empty(most, np.int32), nl.empty(count, np.int32)
    out = nl.empty((len(x) * k, w.shape[1]), x.dtype)
    with nl.grid(1):
        _, best = nl.top_k(scores[: most // k, :count], k)
        # Rows past the last token go to an expert that does not exist, and so sort last.
        chosen = np.where(nl.arange(most) < len(out), best.ravel(), count)
        order[:most] = np.argsort(chosen)
        ends[:count] = np.bincount(chosen, minlength=count).cumsum()
    with nl.grid(nl.cdiv(w.shape[1], 128), count) as (j, expert):
        columns, end = nl.span(j * 128, 128), ends[expert]
        # Before the first expert's end comes a zero, as anywhere outside an array.
        for first in range(ends[expert - 1], end, 64):
            rows = order[:end].load(nl.span(first, 64), other=-1)
            sums = nl.zeros((64, 128))
            # The compiler pipelines this loop, and gathers 16 bytes at a time.
            for start in range(0, x.shape[1], 64):
                inner = nl.span(start, 64)
                sums = nl.dot(x[rows // k, inner], w[expert, columns, inner].T, sums)
            out[rows, columns] = sums
    return out


def make(tokens: int) -> list[Any]:
    random = np.random.default_rng(0)
    shapes = (tokens, 192), (tokens, 4), (4, 160, 192)
    return [(random.standard_normal(shape) / 4).astype(np.float16) for shape in shapes]


def check(tokens: int, arch: str, device: str) -> float:
    x, scores, w = make(tokens)
    out = experts.options(arch=arch, device=device)(x, scores, w, count=4, k=2, most=512)
    best = np.argsort(-scores, kind="stable")[:, :2]
    expected = np.einsum("tk,tenk->ten", x.astype(np.float64), w[best]).reshape(out.shape)
    return compare(out, expected, rtol=2e-3, atol=1e-3)


CASES: dict[str, Case] = {
    f"{tokens} tokens on {arch}": partial(check, tokens, arch)
    for tokens in (1, 150)
    for arch in ("sm_90a", "sm_80")
}

if __name__ == "__main__":
    compiled = experts.compile(*make(150), count=4, k=2, most=512)
    report("Two of four experts for 150 tokens", compiled, check(150, compiled.arch, "auto"))
