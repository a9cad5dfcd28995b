"""How `matmul` picks its unit, tile, warps and stages."""

from typing import Literal, NamedTuple

from mlir_nvgpu.dialects.nvgpu_hardware import PTX_NAMES, mma_instructions, wgmma_instructions
from mlir_nvgpu.schedules.problem import Problem, Target

Unit = Literal["wgmma", "mma_sync", "fma"]

# For mbarriers, and for the epilogue's changes of layout.
_RESERVED_SHARED_BYTES = 16 << 10


class Recipe(NamedTuple):
    unit: Unit
    m: int
    n: int
    k: int
    warps: int
    stages: int


def choose_recipe(
    target: Target,
    problem: Problem,
    tile: tuple[int, int, int] | None,
    warps: int | None,
    stages: int | None,
    tf32: bool,
) -> Recipe:
    """Fills in whichever of `tile`, `warps` and `stages` are None."""
    unit = _choose_unit(target, problem, tf32)
    m, n, k = tile or _choose_tile(unit, problem, tf32)
    if warps is None:
        warps = _choose_warps(unit, target, m, n)
    if stages is None:
        slot_bytes = k * (m * problem.a.bits + n * problem.b.bits) // 8
        room = (target.shared_bytes - _RESERVED_SHARED_BYTES) // max(slot_bytes, 1)
        steps = -(-problem.k // max(k, 1)) if problem.k else room
        stages = max(1, min(4 if target.supports("sm_80") else 2, room, steps))
    return Recipe(unit, m, n, k, warps, stages)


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


def _choose_tile(unit: Unit, problem: Problem, tf32: bool) -> tuple[int, int, int]:
    bits = max(problem.a.bits, problem.b.bits, 4)
    if unit == "wgmma":
        largest, least = (128, 256, 1024 // bits), (64, 32, 256 // bits)
    elif unit == "fma" or bits == 64:
        largest, least = (64, 64, 16), (32, 32, 16)
    elif bits == 32 and not tf32:
        largest, least = (128, 64, 16), (32, 32, 16)
    else:
        largest, least = (128, 128, 512 // bits), (32, 32, 256 // bits)
    m, n, k = map(_shrink, largest, least, (problem.m, problem.n, problem.k))
    return m, n, k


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
