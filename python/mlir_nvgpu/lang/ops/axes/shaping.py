"""Takes register tiles, and gives their elements in another shape or order."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from mlir_nvgpu.lang import ir
from mlir_nvgpu.lang.errors import Misuse
from mlir_nvgpu.lang.kinds import (
    BOOL,
    INT64,
    Kind,
    Shape,
    as_dtype,
    as_shape,
    promote,
)
from mlir_nvgpu.lang.ops.numeric.casts import (
    arange,
    as_tile,
    astype,
    broadcast_to,
    cast,
    convert,
    view,
)
from mlir_nvgpu.lang.tile import Ramp, Tile, implements, kind_of


@implements("transpose", "permute_dims")
def transpose(tile: Tile, axes: Any = None) -> Tile:
    order = normalize_axis_tuple(range(tile.ndim)[::-1] if axes is None else axes, tile.ndim)
    if len(order) != tile.ndim:
        raise Misuse(f"{axes} is not an order of the {tile.ndim} axes of the tile")
    if order == tuple(range(tile.ndim)):
        return tile
    result = Tile(ir.tiles.transpose(tile.ir, order))
    result.window = tile.window and tile.window.transposed(order)
    return result


def _stand_in(shape: Shape) -> Any:
    """An array with no memory, on which NumPy works out a new shape or refuses it."""
    return np.broadcast_to(False, shape)


def _reordering(function: Callable[..., Any]) -> Callable[..., Tile]:
    """Each axis of the stand-in has its own number as its size."""
    return lambda tile, *axes, **named: transpose(
        tile, function(_stand_in(tuple(range(tile.ndim))), *axes, **named).shape
    )


@implements("reshape")
def reshape(tile: Tile, shape: Any) -> Tile:
    shape = _stand_in(tile.shape).reshape(shape).shape
    if not tile.shape:
        return convert(tile, Kind(tile.dtype, shape))
    result = Tile(ir.tiles.reshape(tile.ir, shape))
    result.bounds = tile.bounds
    now, before = _long_axes(shape), _long_axes(tile.shape)
    if (ramp := tile.ramp) and ramp.axis in before and [*now.values()] == [*before.values()]:
        axis = dict(zip(before, now, strict=True))[ramp.axis]
        result.ramp = Ramp(axis, lambda: _reshape_start(ramp.start(), result, axis))
    return result


def _long_axes(shape: Shape) -> dict[int, int]:
    """The sizes above 1, by their axes from the end."""
    return {axis - len(shape): size for axis, size in enumerate(shape) if size > 1}


def _reshape_start(start: Any, ramp: Tile, axis: int) -> Any:
    if not kind_of(start).shape:
        return start
    shape = list(ramp.shape)
    shape[axis] = 1
    return reshape(start, shape)


def _reshaping(function: Callable[..., Any]) -> Callable[..., Tile]:
    return lambda tile, axis=None: reshape(tile, function(_stand_in(tile.shape), axis).shape)


implements("swapaxes")(_reordering(np.swapaxes))
implements("moveaxis")(_reordering(np.moveaxis))
implements("squeeze")(_reshaping(np.squeeze))
expand_dims = implements("expand_dims")(_reshaping(np.expand_dims))
implements("ravel")(lambda tile: reshape(tile, -1))


def take_spans(tile: Tile, spans: Sequence[range]) -> Tile:
    """The elements at `spans`, which has a range for each axis."""
    if not all(spans):
        raise Misuse(f"no axis of a tile is empty, but this takes {tuple(map(len, spans))}")
    spans = [span if span[1:] else range(span.start, span.start + 1) for span in spans]
    if spans == [*map(range, tile.shape)]:
        return tile
    return Tile(ir.tiles.slice_(tile.ir, spans))


@implements("flip")
def flip(tile: Tile, axis: Any = None) -> Tile:
    axes = named_axes(tile, axis)
    return take_spans(
        tile, [range(n)[:: -1 if own in axes else 1] for own, n in enumerate(tile.shape)]
    )


@implements("split")
def split(tile: Tile, indices_or_sections: Any, axis: int = 0) -> list[Tile]:
    axis, spans = normalize_axis_index(axis, tile.ndim), [*map(range, tile.shape)]
    parts = np.split(np.arange(tile.shape[axis]), indices_or_sections)
    owns = [range(int(part[0]), int(part[-1]) + 1) if part.size else range(0) for part in parts]
    return [take_spans(tile, [*spans[:axis], own, *spans[axis + 1 :]]) for own in owns]


@implements("unstack")
def unstack(tile: Tile, *, axis: int = 0) -> tuple[Tile, ...]:
    shape = _stand_in(tile.shape).take(0, axis).shape
    return tuple(reshape(part, shape) for part in split(tile, tile.shape[axis], axis))


@implements("concatenate", "concat")
def concatenate(tiles: Sequence[Any], axis: int | None = 0) -> Tile:
    if axis is None:
        return concatenate([reshape(as_tile(tile), -1) for tile in tiles])
    kinds = [*map(kind_of, tiles)]
    # This raises if they cannot be joined.
    rank = np.concatenate([_stand_in(kind.shape) for kind in kinds], axis).ndim
    dtype = promote(*(Kind(kind.dtype) for kind in kinds)).dtype
    return Tile(ir.tiles.concatenate([cast(tile, dtype).ir for tile in tiles], axis % rank))


@implements("stack")
def stack(tiles: Sequence[Any], axis: int = 0) -> Tile:
    return concatenate([expand_dims(as_tile(tile), axis) for tile in tiles], axis)


@implements("roll")
def roll(tile: Tile, shift: Any, axis: Any = None) -> Tile:
    if axis is None:
        return reshape(roll(reshape(tile, -1), shift, 0), tile.shape)
    for distance, own in np.broadcast(np.asarray(shift), np.asarray(axis)):
        if cut := int(-distance) % tile.shape[own]:
            tile = concatenate(split(tile, [cut], int(own))[::-1], int(own))
    return tile


@implements("repeat")
def repeat(tile: Tile, repeats: Any, axis: int | None = None) -> Tile:
    if axis is None:
        return repeat(reshape(tile, -1), repeats, 0)
    after = normalize_axis_index(axis, tile.ndim) + 1
    head, tail = tile.shape[:after], tile.shape[after:]
    copies = broadcast_to(expand_dims(tile, after), (*head, operator.index(repeats), *tail))
    return reshape(copies, (*head[:-1], -1, *tail))


@implements("tile")
def tile_up(tile: Tile, reps: Any) -> Tile:
    counts = as_shape(reps)
    rank = max(tile.ndim, len(counts))
    pairs = [*zip(*((*[1] * rank, *each)[-rank:] for each in (counts, tile.shape)), strict=True)]
    single = reshape(tile, [n for _, size in pairs for n in (1, size)])
    copies = broadcast_to(single, [n for pair in pairs for n in pair])
    return reshape(copies, [count * size for count, size in pairs])


@implements("view")
def view_as(tile: Tile, dtype: Any) -> Tile:
    """As NumPy's `view`: another width changes the last axis, whose low bytes come first."""
    dtype = as_dtype(dtype)
    if BOOL in (dtype, tile.dtype):
        raise Misuse(f"{tile.dtype} cannot be seen as {dtype}; use astype")
    own, other = tile.dtype.itemsize, dtype.itemsize
    if own == other:
        return view(tile, dtype)
    shape, bits = np.empty(tile.shape, tile.dtype).view(dtype).shape, view(tile, f"u{own}")
    if other < own:
        parts = [astype(bits >> 8 * first, f"u{other}") for first in range(0, own, other)]
        return view(reshape(stack(parts, -1), shape), dtype)
    parts = [*unstack(reshape(bits, (*shape, -1)), axis=-1)]
    words = (astype(part, f"u{other}") << 8 * own * place for place, part in enumerate(parts))
    return view(functools.reduce(operator.or_, words), dtype)


def named_axes(tile: Tile, axis: Any) -> tuple[int, ...]:
    return normalize_axis_tuple(range(tile.ndim) if axis is None else axis, tile.ndim)


def indices_along(shape: Shape, axis: int, dtype: Any = INT64) -> Tile:
    """The index along `axis`, ready to be broadcast to `shape`."""
    return reshape(arange(shape[axis], dtype), (shape[axis], *[1] * len(shape[axis + 1 :])))
