"""Takes two tiles and an accumulator, and gives their MMA on the fastest unit that can run it."""

import math
from typing import Any

from mlir_nvgpu.lang import ir
from mlir_nvgpu.lang.errors import Misuse
from mlir_nvgpu.lang.ir.builder import builder, team
from mlir_nvgpu.lang.ir.types import element_type
from mlir_nvgpu.lang.kinds import (
    BOOL,
    FLOAT32,
    INT32,
    DType,
    Kind,
    Shape,
    as_dtype,
    is_float,
)
from mlir_nvgpu.lang.ops.memory.shared import Shared
from mlir_nvgpu.lang.ops.numeric.casts import convert
from mlir_nvgpu.lang.ops.teams import WARPGROUP_WARPS
from mlir_nvgpu.lang.tile import Tile, implements

# How many times its own work a padded product may cost, and still beat plain multiply-adds.
_MOST_PADDING = 4
# How much more padding than that of `mma.sync` a wgmma makes up for.
_WGMMA_LEAD = 4 / 3


def _input_type(dtype: DType) -> str:
    return "u" * (dtype.kind == "u") + element_type(dtype)


def _units(a: Any, b: Any, sums: DType) -> dict[str, Shape]:
    """Each unit that can run the product, the fastest first, with its multiples of M, N and K."""
    first, warps = team("dot")
    sizes = a.shape[0], b.shape[1], a.shape[1]
    types = _input_type(a.dtype), _input_type(b.dtype), _input_type(sums)
    units: dict[str, Shape] = dict(builder().target.tensor_units(*types, sizes).items())
    if first % WARPGROUP_WARPS or warps % WARPGROUP_WARPS:
        units.pop("wgmma", None)
    units["fma"] = 1, 1, 1

    def cost(unit: str) -> tuple[bool, float]:
        pairs = zip(sizes, units[unit], strict=True)
        work = math.prod(-(-size // step) * step / size for size, step in pairs)
        # A tensor core that needs no padding needs no masks either.
        is_exact = work == 1 and unit != "fma"
        return not is_exact, work * {"wgmma": 1 / _WGMMA_LEAD, "fma": _MOST_PADDING}.get(unit, 1)

    return {unit: units[unit] for unit in sorted(units, key=cost)}


@implements("matmul")
def dot(
    a: Any,
    b: Any,
    acc: Any = None,
    *,
    dtype: Any = None,
    unit: str | None = None,
    tf32: bool = False,
) -> Any:
    """`a @ b + acc`, of tiles in registers or in shared memory.

    The accumulator has the dtype of `acc`, or `dtype`, or else the inputs' widened to 32 bits.
    `unit` is "wgmma", "mma_sync" or "fma". On the first two, float32 takes three products of
    tf32, or with `tf32` one, which keeps 10 bits of each input.
    """
    for operand in (a, b):
        if not isinstance(operand, Tile | Shared) or len(operand.shape) != 2:
            raise Misuse(f"dot multiplies tiles that have two axes, not {operand!r}")
    if a.shape[1] != b.shape[0]:
        raise Misuse(f"{a.kind} has {a.shape[1]} columns, but {b.kind} has {b.shape[0]} rows")
    if BOOL in (a.dtype, b.dtype) or not (
        a.dtype == b.dtype
        or (a.dtype.itemsize == b.dtype.itemsize == 1 and is_float(a.dtype) == is_float(b.dtype))
    ):
        raise Misuse(
            f"dot multiplies numbers of one dtype, not {a.dtype} and {b.dtype}; use astype"
        )
    if dtype is None and isinstance(acc, Tile) and not acc.kind.weak:
        dtype = acc.dtype
    elif dtype is None:
        dtype = a.dtype if a.dtype.itemsize >= 4 else FLOAT32 if is_float(a.dtype) else INT32
    kind = Kind(as_dtype(dtype), (a.shape[0], b.shape[1]))
    accumulator = convert(0 if acc is None else acc, kind)
    units = _units(a, b, kind.dtype)
    if unit not in (None, *units):
        raise Misuse(
            f"{unit!r} cannot multiply {a.kind} by {b.kind} into {kind.dtype} on "
            f"{team('dot').warps} warps of {builder().target.arch}; {' and '.join(units)} can"
        )
    unit = unit or next(iter(units))
    mma_shape = units[unit] if unit == "mma_sync" else None
    return Tile(ir.tiles.dot(unit, a.ir, b.ir, accumulator.ir, mma_shape=mma_shape, tf32=tf32))


# The third parameter of np.dot is no accumulator.
implements("dot")(lambda a, b: dot(a, b))
