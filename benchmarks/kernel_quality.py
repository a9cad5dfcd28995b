"""Holds the ready ops to what can be read without a GPU. The exit status is 1 if one falls short.

    python benchmarks/kernel_quality.py [WORD]    # the kernels with WORD in their name

No spills, notes from ptxas or bank conflicts; global accesses of 16 bytes or by TMA; and no more
SASS for each MMA in the main loop than Triton has for the same tile, if Triton is installed.
"""

import argparse
import importlib.util
import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import mlir_nvgpu as nv
import numpy as np
from kernels import sass
from mlir_nvgpu.arrays.dtypes import dtype_named

_LARGE = 4096


class Case(NamedTuple):
    name: str
    op: Any
    # The arguments of a call at its real size, and of one that the emulator is quick to run.
    arguments: Callable[[bool], tuple[list[Any], dict[str, Any]]]
    peers: Callable[[Any, Any], Iterator[str]] | None  # of Triton's module and the config
    reads_a_vector: bool = False


def _matmul(arch: str, dtype: str, form: str = "", m: int = _LARGE, k: int = _LARGE) -> Case:
    def arguments(is_real: bool) -> tuple[list[Any], dict[str, Any]]:
        rows, columns, depth = (m, _LARGE, k) if is_real else (min(m, 256), 256, 512)
        a, b = (np.zeros((size, depth), dtype_named(dtype)) for size in (rows, columns))
        extras: dict[str, dict[str, Any]] = {
            "residual": {"residual": np.zeros((rows, columns), a.dtype)},
            "bias": {"bias": np.zeros(columns, a.dtype)},
            "GELU": {"activation": "gelu"},
        }
        keywords = {key: x for word in extras if word in form for key, x in extras[word].items()}
        return [a, b.T.copy() if "row-major" in form else b.T], keywords

    result = {"int8": "int32", "float8_e4m3fn": "bfloat16"}.get(dtype, dtype)
    return Case(
        ", ".join(filter(None, [f"{arch} matmul", dtype, form])),
        nv.ops.matmul.options(arch=arch, device="emulator"),
        arguments,
        lambda triton, recipe: triton.matmul_listings(
            arch, dtype, result, "row-major" in form, recipe
        ),
        "bias" in form,
    )


def _attention(arch: str, size: int, causal: bool = False) -> Case:
    def arguments(is_real: bool) -> tuple[list[Any], dict[str, Any]]:
        x = np.zeros(
            (1, 4, _LARGE, size) if is_real else (1, 1, 384, size), dtype_named("bfloat16")
        )
        return [x, x, x], {"causal": causal}

    return Case(
        f"{arch} attention, head {size}{', causal' * causal}",
        nv.ops.attention.options(arch=arch, device="emulator"),
        arguments,
        lambda triton, config: triton.attention_listings(arch, "bfloat16", size, config),
    )


def cases() -> Iterator[Case]:
    for arch in ("sm_90a", "sm_80"):
        matmul = partial(_matmul, arch)
        yield from map(matmul, ("bfloat16", "float32", "int8"))
        yield matmul("bfloat16", "row-major B")
        yield matmul("float32", "row-major B")
        yield matmul("bfloat16", "16 rows", m=16)
        yield matmul("bfloat16", "residual")
        yield matmul("bfloat16", "bias, GELU, residual, K of 512", k=512)
        yield _matmul("sm_89" if arch == "sm_80" else arch, "float8_e4m3fn")
        yield from (_attention(arch, size) for size in (64, 128, 256))
        yield _attention(arch, 128, causal=True)


def _is_tile_of_triton(config: Any) -> bool:
    """Its sizes are powers of two."""
    sizes = (getattr(config, name, 1) for name in ("m", "n", "queries", "keys", "warps"))
    return all(size.bit_count() == 1 for size in sizes)


def examine(case: Case, has_triton: bool) -> tuple[list[object], list[str]]:
    """The cells of its row, and what falls short."""
    arrays, keywords = case.arguments(True)
    config, *others = case.op.candidates(*arrays, **keywords, multiprocessors=132)
    program = case.op.compile(*arrays, **keywords, config=config)
    listing, used = program.sass, program.resources.values()
    small, small_keywords = case.arguments(False)
    totals = [each.total for each in case.op.profile(*small, **small_keywords, config=config)]
    # A bias is a few cached bytes, which each thread reads for its own columns.
    accesses = "STG|LDGSTS" + "|LDG" * (not case.reads_a_vector)
    counts = {
        "bytes of spills": sum(each.spill_bytes for each in used),
        "notes": sum(len(each.notes) for each in used),
        "bank conflicts": sum(total.bank_conflicts for total in totals),
        "narrow global accesses": sass.narrow_accesses(listing, accesses),
    }
    faults = [f"{count} {name}" for name, count in counts.items() if count]

    config = next(filter(_is_tile_of_triton, [config, *others]))
    listing = case.op.compile(*arrays, **keywords, config=config).sass
    products = sass.main_loop(listing).products
    mma = sum(products) / len(products)
    ours = sass.instructions_per_product(listing, config.warps) * mma
    tile = "x".join(str(size) for size in config[:4] if not isinstance(size, str))
    tile = tile if hasattr(config, "m") else f"{config.queries}x{config.keys}"
    cells = [case.name, *counts.values(), tile, f"{ours:.2f}"]
    if not has_triton or case.peers is None:
        return [*cells, "-", "-"], faults
    peers = case.peers(importlib.import_module("kernels.triton_peers"), config)
    theirs = min(sass.instructions_per_product(each, config.warps) for each in peers) * mma
    faults += ["more instructions than Triton"] * (ours > theirs)
    return [*cells, f"{theirs:.2f}", f"{ours / theirs:.2f}"], faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("word", nargs="?", default="")
    word = parser.parse_args().word
    os.environ.setdefault("TRITON_DEFAULT_FP_FUSION", "1")
    has_triton = importlib.util.find_spec("triton") is not None
    print("| Kernel | Spills | Notes | Conflicts | Narrow | Tile | SASS per MMA | Triton | Ratio |")
    print("|---" * 9 + "|")
    shortfalls = []
    for case in cases():
        if word in case.name:
            cells, faults = examine(case, has_triton)
            print(f"| {' | '.join(map(str, cells))} |", flush=True)
            shortfalls += [f"{case.name}: {fault}" for fault in faults]
    sys.exit("\n".join(shortfalls) or 0)


if __name__ == "__main__":
    main()
