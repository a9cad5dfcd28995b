"""Takes a register tile, and combines its elements along some of its axes."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from mlir_nvgpu.lang import ir
from mlir_nvgpu.lang.ir.types import Value
from mlir_nvgpu.lang.kinds import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    Kind,
    as_dtype,
    is_float,
)
from mlir_nvgpu.lang.ops.axes.scans import broadcast_together, scan, ufunc_dtype, widened
from mlir_nvgpu.lang.ops.axes.shaping import indices_along, named_axes, reshape, take_spans
from mlir_nvgpu.lang.ops.numeric.arithmetic import where
from mlir_nvgpu.lang.ops.numeric.casts import (
    as_tile,
    astype,
    cast,
    convert,
)
from mlir_nvgpu.lang.tile import Tile, implements


def _reduce_together(
    combine: Callable[[Any, Any], Any], tiles: tuple[Tile, ...], axis: Any, keepdims: bool
) -> tuple[Tile, ...]:
    axes = named_axes(tiles[0], axis)
    for own in axes:
        spans = [range(size)[-(n == own) :] for n, size in enumerate(tiles[0].shape)]
        tiles = tuple(take_spans(tile, spans) for tile in scan(combine, tiles, own))
    shape = [size for n, size in enumerate(tiles[0].shape) if keepdims or n not in axes]
    return tuple(reshape(tile, shape) for tile in tiles)


def reduce(
    combine: Callable[[Any, Any], Any], tile: Any, axis: Any = None, keepdims: bool = False
) -> Any:
    """Combines the elements along `axis`, in any order and grouping.

    Of a tuple of tiles, `combine` takes two tuples of their elements, and gives one.
    """
    if isinstance(tile, tuple | list):
        return _reduce_together(combine, broadcast_together(tile), axis, keepdims)
    tile = as_tile(tile)
    axes, sizes = named_axes(tile, axis), list(enumerate(tile.shape))
    kept = tuple(1 if number in axes else size for number, size in sizes)

    def combined(left: Value[Kind], right: Value[Kind]) -> Value[Kind]:
        return convert(combine(Tile(left), Tile(right)), left.type).ir

    if kept != tile.shape:
        tile = Tile(ir.tiles.reduce(combined, tile.ir, kept))
    return (
        tile if keepdims else reshape(tile, tuple(n for number, n in sizes if number not in axes))
    )


def _accumulate(combine: Callable[[Any, Any], Any], tile: Tile, axis: Any, keepdims: bool) -> Any:
    """Narrow floats give a float32."""
    if tile.dtype == BOOL:
        return (_reduce_max if combine is operator.add else _reduce_min)(
            tile, axis, keepdims=keepdims
        )
    return reduce(combine, widened(tile), axis, keepdims)


def _accumulation(combine: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def accumulation(
        tile: Tile, axis: Any = None, dtype: Any = None, out: None = None, keepdims: bool = False
    ) -> Any:
        dtype = ufunc_dtype(np.add, tile, dtype)
        return astype(_accumulate(combine, astype(tile, dtype), axis, keepdims), dtype)

    return accumulation


implements("sum")(_accumulation(operator.add))
implements("prod")(_accumulation(operator.mul))


@implements("ufunc.reduce")
def _ufunc_reduce(
    ufunc: np.ufunc, tile: Tile, axis: Any = 0, dtype: Any = None, keepdims: bool = False
) -> Any:
    dtype = ufunc_dtype(ufunc, tile, dtype)
    return astype(reduce(ufunc, widened(astype(tile, dtype)), axis, keepdims), dtype)


def _average(tile: Tile, axis: Any, dtype: Any, keepdims: bool, ddof: float = 0) -> Any:
    """The sizes of whole axes are known only at run time."""
    if dtype is None:
        dtype = tile.dtype if is_float(tile.dtype) else FLOAT64
    dtype = as_dtype(dtype)
    wide = FLOAT32 if is_float(dtype) and dtype.itemsize < FLOAT32.itemsize else dtype
    count: Any = math.prod(tile.shape[number] for number in named_axes(tile, axis)) - ddof
    count = where(count > 0, count, 0) if isinstance(count, Tile) else max(count, 0)
    return (tile.astype(dtype).sum(axis, wide, keepdims=keepdims) / count).astype(dtype)


@implements("mean")
def mean(
    tile: Tile, axis: Any = None, dtype: Any = None, out: None = None, keepdims: bool = False
) -> Any:
    return _average(tile, axis, dtype, keepdims)


@implements("var")
def variance(
    tile: Tile,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    ddof: float = 0,
    keepdims: bool = False,
) -> Any:
    return _average((tile - _average(tile, axis, dtype, True)) ** 2, axis, dtype, keepdims, ddof)


def _extreme(combine: Callable[[Any, Any], Any], *, of_truth: bool = False) -> Callable[..., Any]:
    def extreme(tile: Tile, axis: Any = None, out: None = None, keepdims: bool = False) -> Any:
        tile = cast(tile, BOOL) if of_truth else tile
        wide = cast(tile, INT32) if tile.dtype == BOOL else tile
        return cast(reduce(combine, wide, axis, keepdims), tile.dtype)

    return extreme


_reduce_max = implements("max", "amax")(_extreme(np.maximum))
_reduce_min = implements("min", "amin")(_extreme(np.minimum))
implements("any")(_extreme(np.maximum, of_truth=True))
implements("all")(_extreme(np.minimum, of_truth=True))


def _arg_extreme(extreme: Callable[..., Any]) -> Callable[..., Any]:
    def arg_extreme(
        tile: Tile, axis: int | None = None, out: None = None, *, keepdims: bool = False
    ) -> Any:
        place: Any = np.int32(0)
        for number in named_axes(tile, axis):
            place = place * tile.shape[number] + indices_along(tile.shape, number, INT32)
        found = (tile == extreme(tile, axis, keepdims=True)) | (tile != tile)
        return cast(
            _reduce_min(where(found, place, np.iinfo(INT32).max), axis, keepdims=keepdims), INT64
        )

    return arg_extreme


implements("argmax")(_arg_extreme(_reduce_max))
implements("argmin")(_arg_extreme(_reduce_min))
