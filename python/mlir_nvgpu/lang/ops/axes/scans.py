"""Takes register tiles, and combines each element with those before it along an axis."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from mlir_nvgpu.lang import ir
from mlir_nvgpu.lang.errors import Misuse
from mlir_nvgpu.lang.ir.types import Value
from mlir_nvgpu.lang.kinds import FLOAT32, INT64, Kind, broadcast_shapes, is_float
from mlir_nvgpu.lang.ops.axes.shaping import reshape
from mlir_nvgpu.lang.ops.numeric.casts import as_tile, astype, broadcast, cast, convert
from mlir_nvgpu.lang.tile import Tile, implements

_ASSOCIATIVE = (
    "add multiply maximum minimum fmax fmin bitwise_and bitwise_or bitwise_xor "
    "logical_and logical_or logical_xor"
)


def broadcast_together(values: Sequence[Any]) -> tuple[Tile, ...]:
    tiles = [*map(as_tile, values)]
    shape = broadcast_shapes(*(tile.shape for tile in tiles))
    return tuple(broadcast(tile, shape) for tile in tiles)


def scan(function: Callable[[Any, Any], Any], x: Any, axis: int = -1) -> Any:
    """Element `i` along `axis` is elements 0 to `i`, combined by `function(earlier, later)`.

    `function` must be associative, and need not commute. Of a tuple of tiles, it takes two tuples
    of their elements and gives one, as in `lambda p, q: (p[0] * q[0], p[1] * q[0] + q[1])`.
    """
    if not isinstance(x, tuple | list):
        return scan(lambda a, b: (function(*a, *b),), (x,), axis)[0]
    tiles = broadcast_together(x)
    axis = normalize_axis_index(axis, tiles[0].ndim)

    def combine(*values: Value[Kind]) -> list[Value[Kind]]:
        elements = tuple(map(Tile, values))
        results = function(elements[: len(tiles)], elements[len(tiles) :])
        if not isinstance(results, tuple | list) or len(results) != len(tiles):
            raise Misuse(f"the function must give a tuple of {len(tiles)} values, not {results!r}")
        return [convert(new, old.type).ir for new, old in zip(results, values, strict=False)]

    return tuple(map(Tile, ir.tiles.scan(combine, [tile.ir for tile in tiles], axis)))


def widened(tile: Tile) -> Tile:
    """Narrow floats accumulate in float32."""
    is_narrow = is_float(tile.dtype) and tile.dtype.itemsize < FLOAT32.itemsize
    return cast(tile, FLOAT32) if is_narrow else tile


def ufunc_dtype(ufunc: np.ufunc, tile: Tile, dtype: Any) -> Any:
    """The dtype in which NumPy reduces or accumulates."""
    if ufunc.__name__ not in _ASSOCIATIVE.split():
        raise Misuse(f"np.{ufunc.__name__} is not associative, so only a loop can accumulate it")
    if dtype is not None:
        return dtype
    if ufunc in (np.add, np.multiply) and not is_float(tile.dtype):
        return np.uint64 if tile.dtype.kind == "u" else INT64
    return bool if ufunc.__name__.startswith("logical") else tile.dtype


@implements("ufunc.accumulate")
def _accumulate(ufunc: np.ufunc, tile: Tile, axis: int = 0, dtype: Any = None) -> Any:
    dtype = ufunc_dtype(ufunc, tile, dtype)
    return astype(scan(ufunc, widened(astype(tile, dtype)), axis), dtype)


def _cumulate(
    ufunc: np.ufunc, tile: Tile, axis: int | None = None, dtype: Any = None, out: None = None
) -> Any:
    return _accumulate(ufunc, reshape(tile, -1) if axis is None else tile, axis or 0, dtype)


implements("cumsum")(partial(_cumulate, np.add))
implements("cumprod")(partial(_cumulate, np.multiply))
