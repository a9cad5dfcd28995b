"""The ways to run a matmul, ranked by a model of their time.

The model counts cycles of one multiprocessor from the data sheets' rates. It only has to order the
recipes; `ops.matmul.tune` measures the first few.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

from mlir_nvgpu.dialects.nvgpu_hardware import PTX_NAMES, mma_instructions, wgmma_instructions
from mlir_nvgpu.schedules.problem import Problem, Target

Unit = Literal["wgmma", "mma_sync", "fma"]
Tile = tuple[int, int, int]

# For mbarriers, and for the epilogue's changes of layout.
_RESERVED_SHARED_BYTES = 16 << 10
_TYPICAL_SIZE = 4096  # stands in for a dynamic size
# What a multiprocessor does in a cycle: products of 16-bit numbers, and bytes read from L2.
_PRODUCTS = {"wgmma": 2048, "mma_sync": 1024, "fma": 128}
_LOADED_BYTES = 64
_LATENCY_CYCLES = 1000  # of filling an empty ring
_STORED_SUMS = 16  # in a cycle


class Recipe(NamedTuple):
    """The options of the steps in `matmul_script.py`."""

    unit: Unit
    m: int
    n: int
    k: int
    warps: int
    stages: int
    band: int = 8


class Wishes(NamedTuple):
    """What the caller has settled. None leaves the choice to `rank_recipes`."""

    tile: Tile | None = None
    warps: int | None = None
    stages: int | None = None
    band: int = 8
    tf32: bool = False
    multiprocessors: int | None = None


def rank_recipes(target: Target, problem: Problem, wishes: Wishes) -> list[Recipe]:
    """The most promising first."""
    recipes = dict.fromkeys(_recipes(target, problem, wishes))
    return sorted(recipes, key=lambda recipe: _cycles(recipe, problem, wishes))


def _recipes(target: Target, problem: Problem, wishes: Wishes) -> Iterator[Recipe]:
    unit = _choose_unit(target, problem, wishes.tf32)
    for m, n, k in [wishes.tile] if wishes.tile else _tiles(unit, problem, wishes):
        warps = _choose_warps(unit, target, m, n) if wishes.warps is None else wishes.warps
        recipe = Recipe(unit, m, n, k, warps, 1, wishes.band)
        stages = _choose_stages(target, problem, recipe) if wishes.stages is None else wishes.stages
        yield recipe._replace(stages=stages)


def _choose_unit(target: Target, problem: Problem, tf32: bool) -> Unit:
    names = (PTX_NAMES.get(operand.element) for operand in (problem.a, problem.b))
    inputs = {"tf32" if name == "f32" else name for name in names}
    sums = "f32" if problem.c.element in ("f16", "bf16") else PTX_NAMES.get(problem.c.element)
    # tf32x3 splits both operands in registers, and wgmma reads B only from shared memory.
    if (
        target.supports("sm_90a")
        and (tf32 or "tf32" not in inputs)
        and any(
            inputs <= {*row.inputs} and sums in row.accumulators for row in wgmma_instructions()
        )
    ):
        return "wgmma"
    rows = (row for row in mma_instructions() if not row.selectors and row.products == 1)
    if any(
        target.supports(row.target) and inputs <= {*row.inputs} and sums in row.accumulators
        for row in rows
    ):
        return "mma_sync"
    return "fma"


def _tiles(unit: Unit, problem: Problem, wishes: Wishes) -> Iterator[Tile]:
    bits = max(problem.a.bits, problem.b.bits, 4)
    if unit == "wgmma":
        largest, least = (128, 256, 1024 // bits), (64, 32, 256 // bits)
    elif unit == "fma" or bits == 64:
        largest, least = (64, 64, 16), (32, 32, 16)
    elif bits == 32 and not wishes.tf32:
        largest, least = (128, 64, 16), (32, 32, 16)
    else:
        largest, least = (128, 128, 512 // bits), (32, 32, 256 // bits)
    m, n, k = map(_shrink, largest, least, (problem.m, problem.n, problem.k))
    # Smaller tiles help only to give every multiprocessor work.
    parts = (1, 2, 4) if wishes.multiprocessors else (1,)
    for down, across in itertools.product(parts, parts):
        yield max(m // down, least[0]), max(n // across, least[1]), k


def _shrink(tile: int, least: int, size: int | None) -> int:
    """Halves a tile that a static size would leave half empty."""
    while size is not None and tile > least and tile >= 2 * size:
        tile //= 2
    return tile


def _choose_warps(unit: Unit, target: Target, m: int, n: int) -> int:
    if unit == "wgmma":
        return 8 if m * n > 64 * 128 else 4
    # Without cp.async the next tiles wait in registers, which leaves fewer for the sums.
    warps = 4 if m * n <= 128 * (128 if target.supports("sm_80") else 64) else 8
    while warps > 1 and m * n < warps * 32 * 32:
        warps //= 2
    return warps


def _choose_stages(target: Target, problem: Problem, recipe: Recipe) -> int:
    slot_bytes = recipe.k * (recipe.m * problem.a.bits + recipe.n * problem.b.bits) // 8
    room = (target.shared_bytes - _RESERVED_SHARED_BYTES) // max(slot_bytes, 1)
    steps = _pieces(problem.k, recipe.k) if problem.k else room
    return max(1, min(4 if target.supports("sm_80") else 2, room, steps))


def _pieces(size: int | None, piece: int) -> int:
    return -(-(_TYPICAL_SIZE if size is None else size) // max(piece, 1))


def _cycles(recipe: Recipe, problem: Problem, wishes: Wishes) -> float:
    unit, m, n, k = recipe[:4]
    bits = max(problem.a.bits, problem.b.bits)
    tiles = math.prod(size or 1 for size in problem.batch)
    tiles *= _pieces(problem.m, m) * _pieces(problem.n, n)
    passes = 3 if bits == 32 and not wishes.tf32 else 1
    multiplying = passes * m * n * k * bits / 16 / _PRODUCTS[unit]
    loading = (m + n) * k * bits / 8 / _LOADED_BYTES
    # Loads hide behind products, but not wholly: both use shared memory.
    summing = _pieces(problem.k, k) * max(multiplying + loading / 4, loading)
    waves = _pieces(tiles, wishes.multiprocessors or 1)
    return waves * (_LATENCY_CYCLES + summing + m * n / _STORED_SUMS)
