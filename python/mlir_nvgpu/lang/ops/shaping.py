"""Takes a register tile, and gives its transpose, a slice of it, or a reduction."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from mlir_nvgpu.lang import ir
from mlir_nvgpu.lang.errors import Misuse
from mlir_nvgpu.lang.ir.builder import team
from mlir_nvgpu.lang.ir.types import Value
from mlir_nvgpu.lang.kinds import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    Kind,
    Shape,
    as_shape,
    is_float,
)
from mlir_nvgpu.lang.ops.arithmetic import where
from mlir_nvgpu.lang.ops.casts import (
    arange,
    as_tile,
    astype,
    cast,
    convert,
    integer,
    view,
)
from mlir_nvgpu.lang.ops.teams import WARP_SIZE
from mlir_nvgpu.lang.tile import Tile, implements


@implements("transpose")
def transpose(tile: Tile) -> Tile:
    if tile.ndim < 2:
        return tile
    result = Tile(ir.tiles.transpose(tile.ir))
    result.window = tile.window and tile.window.transposed()
    return result


def reshape(tile: Tile, shape: Shape) -> Tile:
    """Adds or drops axes of size 1."""
    if not tile.shape:
        return convert(tile, Kind(tile.dtype, as_shape(shape)))
    return Tile(ir.tiles.reshape(tile.ir, as_shape(shape)))


def expand_key(key: Any, rank: int) -> list[Any]:
    """A subscript with one entry for each axis, besides its `None`s."""
    entries = list(key) if isinstance(key, tuple) else [key]
    missing = rank - sum(entry is not None and entry is not ... for entry in entries)
    dots = [place for place, entry in enumerate(entries) if entry is ...]
    if missing < 0 or len(dots) > 1:
        raise Misuse(f"there are too many indices for {rank} {'axis' if rank == 1 else 'axes'}")
    place = dots[0] if dots else len(entries)
    entries[place : place + 1] = [slice(None)] * missing
    return entries


@implements("getitem")
def subscript(tile: Tile, key: Any) -> Tile:
    entries, shape = expand_key(key, tile.ndim), []
    spans: list[Any] = []
    for entry in entries:
        if entry is None:
            shape.append(1)
            continue
        whole = range(tile.shape[len(spans)])
        if not isinstance(entry, slice):
            place = integer(entry, "an index into a tile")
            spans.append(place if isinstance(place, Tile) else whole[whole[place] :][:1])
            continue
        spans.append(span := whole[entry])
        shape.append(len(span))
        if not span or span.step != 1 or len(whole) % len(span) or span.start % len(span):
            raise Misuse(
                f"a slice must be one of the equal parts of its axis, but this is "
                f"{span.start}:{span.stop}:{span.step} of {len(whole)}"
            )
    if not tile.shape:
        return reshape(tile, tuple(shape))
    # A slice with fewer elements than threads would give each thread a copy of the rest too.
    is_small = math.prod(shape) < WARP_SIZE * team("a tile").warps
    for axis, span in enumerate(spans):
        if isinstance(span, Tile) or (is_small and len(span) == 1 < tile.shape[axis]):
            tile = _extract(tile, axis, span if isinstance(span, Tile) else span.start)
            spans[axis] = range(1)
    if (lengths := tuple(map(len, spans))) != tile.shape:
        tile = Tile(ir.tiles.slice_(tile.ir, [span.start for span in spans], lengths))
    return reshape(tile, tuple(shape))


def _extract(tile: Tile, axis: int, place: Any) -> Tile:
    """One row or column, or zeros if there is none at `place`."""
    bits = cast(tile, INT32) if tile.dtype == BOOL else view(tile, f"u{tile.dtype.itemsize}")
    is_there = indices_along(tile.shape, axis, INT32) == place
    picked = reduce(operator.or_, where(is_there, bits, 0), axis, keepdims=True)
    return cast(picked, BOOL) if tile.dtype == BOOL else view(picked, tile.dtype)


def _axes(tile: Tile, axis: Any) -> tuple[int, ...]:
    return normalize_axis_tuple(range(tile.ndim) if axis is None else axis, tile.ndim)


def reduce(
    combine: Callable[[Any, Any], Any], tile: Any, axis: Any = None, keepdims: bool = False
) -> Any:
    """Combines the elements along `axis`, in any order and grouping."""
    tile = as_tile(tile)
    axes, sizes = _axes(tile, axis), list(enumerate(tile.shape))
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
    is_narrow = is_float(tile.dtype) and tile.dtype.itemsize < FLOAT32.itemsize
    return reduce(combine, cast(tile, FLOAT32) if is_narrow else tile, axis, keepdims)


def _accumulation(combine: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def accumulation(
        tile: Tile, axis: Any = None, dtype: Any = None, out: None = None, keepdims: bool = False
    ) -> Any:
        if dtype is None:
            integer = np.uint64 if tile.dtype.kind == "u" else INT64
            dtype = tile.dtype if is_float(tile.dtype) else integer
        return astype(_accumulate(combine, astype(tile, dtype), axis, keepdims), dtype)

    return accumulation


implements("sum")(_accumulation(operator.add))
implements("prod")(_accumulation(operator.mul))


def _average(tile: Tile, axis: Any, dtype: Any, keepdims: bool, ddof: float = 0) -> Any:
    if dtype is None:
        dtype = tile.dtype if is_float(tile.dtype) else FLOAT64
    count = max(math.prod(tile.shape[number] for number in _axes(tile, axis)) - ddof, 0)
    return astype(_accumulate(operator.add, astype(tile, dtype), axis, keepdims) / count, dtype)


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


def indices_along(shape: Shape, axis: int, dtype: Any = INT64) -> Tile:
    """The index along `axis`, ready to be broadcast to `shape`."""
    return reshape(arange(shape[axis], dtype), (shape[axis], *[1] * len(shape[axis + 1 :])))


def _arg_extreme(extreme: Callable[..., Any]) -> Callable[..., Any]:
    def arg_extreme(
        tile: Tile, axis: int | None = None, out: None = None, *, keepdims: bool = False
    ) -> Any:
        place: Any = np.int32(0)
        for number in _axes(tile, axis):
            place = place * tile.shape[number] + indices_along(tile.shape, number, INT32)
        found = (tile == extreme(tile, axis, keepdims=True)) | (tile != tile)
        return cast(
            _reduce_min(where(found, place, np.iinfo(INT32).max), axis, keepdims=keepdims), INT64
        )

    return arg_extreme


implements("argmax")(_arg_extreme(_reduce_max))
implements("argmin")(_arg_extreme(_reduce_min))
