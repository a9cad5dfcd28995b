"""Compiles attention.mlir, a fused attention on wgmma, and checks it against NumPy."""

from functools import partial
from pathlib import Path

import mlir_nvgpu as nv
import numpy as np
from support import Case, compare, report

HEAD_SIZE = 64


def compile_attention(device: str) -> nv.Program:
    return nv.compile(Path(__file__).with_suffix(".mlir"), arch="sm_90a", device=device)


def check_attention(program: nv.Program, heads: int, queries: int, keys: int) -> float:
    random = np.random.default_rng(0)
    q, k, v = (
        random.standard_normal((heads, length, HEAD_SIZE)).astype(np.float16)
        for length in (queries, keys, keys)
    )
    o = np.full_like(q, np.nan)
    program["attention"](q, k, v, o)
    weights = np.exp(q.astype(np.float64) @ k.astype(np.float64).mT / np.sqrt(HEAD_SIZE))
    # The kernel rounds its weights to f16, and its result again.
    return compare(o, weights @ v / weights.sum(axis=-1, keepdims=True), rtol=2**-11, atol=1e-3)


def _case(heads: int, queries: int, keys: int, device: str) -> float:
    return check_attention(compile_attention(device), heads, queries, keys)


CASES: dict[str, Case] = {
    "one tile": partial(_case, 1, 64, 64),
    "few keys": partial(_case, 2, 10, 3),
    "ragged": partial(_case, 3, 150, 500),
}

if __name__ == "__main__":
    attention = compile_attention("auto")
    report("Attention, 4 heads of 300x64", attention, check_attention(attention, 4, 300, 300))
