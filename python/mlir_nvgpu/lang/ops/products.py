"""Takes two tiles and an accumulator, and gives their MMA on the fastest unit that can run it."""

from typing import Any

from mlir_nvgpu.devices.config import capability
from mlir_nvgpu.dialects.nvgpu_hardware import PTX_NAMES, mma_instructions, wgmma_instructions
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
    as_dtype,
    is_float,
)
from mlir_nvgpu.lang.ops.casts import convert
from mlir_nvgpu.lang.ops.shared import Shared
from mlir_nvgpu.lang.ops.teams import WARPGROUP_WARPS
from mlir_nvgpu.lang.tile import Tile, implements

_WGMMA_ROWS = 64


def _ptx_name(dtype: DType) -> str:
    if is_float(dtype):
        return PTX_NAMES[element_type(dtype)]
    return f"{'u' if dtype.kind == 'u' else 's'}{8 * dtype.itemsize}"


def _units(a: Any, b: Any, sums: DType) -> dict[str, tuple[int, ...] | None]:
    """Each unit that can run the product, the fastest first, with the shape of its instruction."""
    arch, (first, warps) = builder().arch, team("dot")
    (m, k), (_, n) = a.shape, b.shape
    inputs = {"tf32" if each.dtype == FLOAT32 else _ptx_name(each.dtype) for each in (a, b)}

    def takes(row: Any) -> bool:
        return inputs <= set(row.inputs) and _ptx_name(sums) in row.accumulators and k % row.k == 0

    units: dict[str, tuple[int, ...] | None] = {}
    has_warpgroups = arch == "sm_90a" and first % WARPGROUP_WARPS == warps % WARPGROUP_WARPS == 0
    fits = (takes(row) and (n - 1) % max(row.n) + 1 in row.n for row in wgmma_instructions())
    if has_warpgroups and m % _WGMMA_ROWS == 0 and any(fits):
        units["wgmma"] = None
    rows = [
        row
        for row in mma_instructions()
        if takes(row)
        and not row.selectors
        and row.products == 1
        and capability(row.target) <= capability(arch)
        and m % row.m == n % row.n == 0
    ]
    if rows:
        best = max(rows, key=lambda row: row.m * row.n * row.k)
        units["mma_sync"] = best.m, best.n, best.k
    return units | {"fma": None}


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
            f"{team('dot').warps} warps of {builder().arch}; {' and '.join(units)} can"
        )
    unit = unit or next(iter(units))
    return Tile(ir.tiles.dot(unit, a.ir, b.ir, accumulator.ir, mma_shape=units[unit], tf32=tf32))


# The third parameter of np.dot is no accumulator.
implements("dot")(lambda a, b: dot(a, b))
