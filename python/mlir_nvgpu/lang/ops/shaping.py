"""Takes register tiles, and gives their elements in another shape or order."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from mlir_nvgpu.lang import ir
from mlir_nvgpu.lang.errors import Misuse
from mlir_nvgpu.lang.kinds import (
    INT64,
    Kind,
    Shape,
    promote,
)
from mlir_nvgpu.lang.ops.casts import (
    arange,
    as_tile,
    cast,
    convert,
)
from mlir_nvgpu.lang.tile import Tile, implements, kind_of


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
    return Tile(ir.tiles.reshape(tile.ir, shape))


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


def named_axes(tile: Tile, axis: Any) -> tuple[int, ...]:
    return normalize_axis_tuple(range(tile.ndim) if axis is None else axis, tile.ndim)


def indices_along(shape: Shape, axis: int, dtype: Any = INT64) -> Tile:
    """The index along `axis`, ready to be broadcast to `shape`."""
    return reshape(arange(shape[axis], dtype), (shape[axis], *[1] * len(shape[axis + 1 :])))
