"""Takes scalar code and some tiles, and gives the tile of its results on each element."""

from collections.abc import Callable, Sequence
from typing import Any

from mlir_nvgpu.lang import ir
from mlir_nvgpu.lang.ir.builder import Region, builder
from mlir_nvgpu.lang.ir.types import Value
from mlir_nvgpu.lang.kinds import INT32, DType, Kind, broadcast_shapes
from mlir_nvgpu.lang.ops.casts import as_tile, broadcast, convert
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
