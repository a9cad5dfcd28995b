"""The time of a wgmma matmul, with constants that are fitted to a GPU's measured times.

`benchmarks/fit_matmul_model.py` fits them, and reports how far the model's choice is from the best.
"""

import math
from typing import NamedTuple

from mlir_nvgpu.schedules.recipe import LEAST_STEPS, Recipe


class Work(NamedTuple):
    """A problem as a recipe sees it, so after any swap of the operands."""

    batch: int
    m: int
    n: int
    k: int
    bytes: int  # of an operand's element
    adds_in_f32: bool
    is_tf32x3: bool
    epilogue: int
    stored_bytes: int
    loaded_bytes: int
    multiprocessors: int


class Costs(NamedTuple):
    """In cycles, or in cycles for each byte."""

    launch: float = 3000
    step: float = 30
    latency: float = 1200
    loaded_byte: float = 1 / 64
    l2_byte: float = 1 / 4200
    memory_byte: float = 1 / 2500
    tile: float = 600
    stored_byte: float = 1 / 32
    split: float = 1000
    second_launch: float = 4000


COSTS = Costs()


def count_tiles(work: Work, recipe: Recipe) -> int:
    rows = -(-work.m // (recipe.m * recipe.cluster)) * recipe.cluster
    return work.batch * rows * -(-work.n // recipe.n)


def count_parts(work: Work, recipe: Recipe) -> int:
    if not recipe.split_blocks:
        return recipe.split_cluster
    most = -(-work.k // recipe.k) // LEAST_STEPS
    return max(1, min(recipe.split_blocks // max(count_tiles(work, recipe), 1), most))


def count_slots(multiprocessors: int, cluster: int) -> int:
    """How many blocks run at once. A cluster lies in one group of about 17 multiprocessors."""
    lost = 0 if cluster <= 2 else multiprocessors // 11
    return max((multiprocessors - lost) // cluster, 1) * cluster


def cycles(work: Work, recipe: Recipe, costs: Costs = COSTS) -> float:
    _, m, n, k, warps, stages, *_ = recipe
    parts = count_parts(work, recipe)
    blocks = count_tiles(work, recipe) * parts
    slots = count_slots(work.multiprocessors, recipe.cluster * recipe.split_cluster)
    waves, steps = -(-blocks // slots), -(-work.k // (k * parts))
    line = k * work.bytes * (2 if recipe.split_operands else 1)
    factor = {None: 5.5, "tf32": 3, "bf16": 2}[recipe.split_operands] if work.is_tf32x3 else 1
    multiplying = m * max(n, 48) * k * work.bytes * factor / 4096
    reading = (m * (n + 64) / 64 + m + n) * line / 160
    loaded = (min(m, work.m) + min(n, work.n) / recipe.cluster) * line
    step = max(multiplying, reading, loaded * costs.loaded_byte, costs.latency / stages)
    summing = steps * (step + costs.step)
    area = min(m, work.m) * min(n, work.n) / recipe.split_cluster
    storing = costs.tile + area * (work.stored_bytes * costs.stored_byte + work.epilogue / 128)
    busy = waves * max(summing, storing) if recipe.take_turns else waves * (summing + storing)
    memory = (
        work.batch
        * costs.memory_byte
        * (
            (work.m + work.n) * work.k * work.bytes
            + work.m * work.n * (work.stored_bytes + work.loaded_bytes)
        )
    )
    total = math.pow(busy**6 + memory**6 + (blocks * steps * loaded * costs.l2_byte) ** 6, 1 / 6)
    if recipe.split_cluster > 1:
        total += waves * (costs.split + m * n * 4 / 48)
    elif parts > 1:
        total += costs.second_launch + 2 * blocks * area * 4 * costs.l2_byte
    return total + costs.launch
