"""Takes scalar code and some tiles, and gives the tile of its results on each element."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mlir_nvgpu.lang import ir
from mlir_nvgpu.lang.errors import Misuse
from mlir_nvgpu.lang.ir.builder import Region, builder, team
from mlir_nvgpu.lang.ir.types import Value
from mlir_nvgpu.lang.kinds import INT32, DType, Kind, as_dtype, broadcast_shapes
from mlir_nvgpu.lang.ops.numeric.casts import as_tile, broadcast, convert, view
from mlir_nvgpu.lang.tile import Tile, kind_of


def map_elements(function: Callable[..., Any], values: Sequence[Any], dtype: DType = INT32) -> Any:
    """The tile of `function`'s results. Its effects happen once for each element."""
    shape = broadcast_shapes(*(kind_of(value).shape for value in values))
    tiles = [broadcast(value, shape) for value in values if kind_of(value).shape] or [as_tile(0)]

    def run(*elements: Value[Kind]) -> Value[Kind]:
        scalars = map(Tile, elements)
        result = function(*(next(scalars) if kind_of(value).shape else value for value in values))
        return convert(0 if result is None else result, Kind(dtype)).ir

    return Tile(ir.tiles.map_(run, [tile.ir for tile in tiles]))


def only_if(condition: Any, action: Callable[[], Any], otherwise: Tile | None = None) -> Any:
    """The result of `action`, or `otherwise` where it does not run."""
    if not isinstance(condition, Tile):
        return action() if condition else otherwise
    b = builder()
    with b.inside(Region()) as taken:
        result = action()
        if otherwise is not None:
            ir.scf.yield_([result.ir])
    if otherwise is None:
        return ir.scf.if_(condition.ir, taken)
    with b.inside(Region()) as skipped:
        ir.scf.yield_([otherwise.ir])
    ir.scf.if_(condition.ir, taken, skipped, [merged := b.new_value(otherwise.kind)])
    return Tile(merged)


def inline_ptx(text: str, *operands: Any, dtype: Any) -> Any:
    """Runs PTX on each element, in which `$0` is the result and `$1` the first operand.

    They are registers of 16, 32 or 64 bits, which any instruction of that width takes. `view` packs
    several elements into one. The text must have no other effect.
    """
    team("inline_ptx")
    result, tiles = as_dtype(dtype), [*map(as_tile, operands)]
    if min(each.itemsize for each in (result, *(tile.dtype for tile in tiles))) < 2:
        raise Misuse("PTX has no registers of 8 bits; use astype, or pack four with view")
    for number in re.findall(r"\$(\d*)", text.replace("$$", "")):
        if not number or int(number) > len(tiles):
            raise Misuse(f"the PTX names ${number}, but has only $0 to ${len(tiles)}")
    bits = np.dtype(f"u{result.itemsize}")

    def run(*scalars: Tile) -> Tile:
        return Tile(ir.gpu.inline_ptx(text, [each.ir for each in scalars], Kind(bits)))

    words = [view(tile, f"u{tile.dtype.itemsize}") for tile in tiles]
    return view(map_elements(run, words, bits), result)
