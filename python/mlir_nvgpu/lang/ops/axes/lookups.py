"""Takes a register tile and indices that are known at run time, and gathers or counts by them."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from mlir_nvgpu.lang import ir
from mlir_nvgpu.lang.errors import Misuse
from mlir_nvgpu.lang.kinds import FLOAT64, INT32, INT64, broadcast_shapes, is_integer
from mlir_nvgpu.lang.ops.axes.shaping import indices_along, reshape
from mlir_nvgpu.lang.ops.numeric.arithmetic import where
from mlir_nvgpu.lang.ops.numeric.casts import astype, bounds_of, broadcast, full
from mlir_nvgpu.lang.tile import Tile, implements, kind_of


def check_index(index: Any) -> None:
    if not is_integer(kind_of(index).dtype):
        raise Misuse(f"an index must be an integer, not {kind_of(index)}")


def spread_indices(entries: Sequence[Any], sliced: Sequence[bool]) -> list[Any]:
    """Gives a subscript's indices the axes that NumPy does. Each that is `sliced` is a vector."""
    others = [n for n, is_sliced in enumerate(sliced) if not is_sliced]
    common = broadcast_shapes(*(kind_of(entries[n]).shape for n in others))
    # The other indices give the first axes, unless they stand side by side.
    before = others[0] if others and others[-1] - others[0] < len(others) else 0
    spread, slices = [], sum(sliced)
    for number, entry in enumerate(entries):
        earlier = sum(sliced[:number])
        after = slices - before
        if sliced[number]:
            after = slices - earlier - 1 + len(common) * (earlier < before)
        shape = kind_of(entry).shape
        spread.append(reshape(entry, (*shape, *[1] * after)) if shape else entry)
    return spread


def _is_inside(index: Any, size: int) -> Any:
    low, high = bounds_of(index) or (-1, size)
    if low >= 0 and high < size:
        return True
    is_narrow = kind_of(index).dtype.itemsize <= INT32.itemsize
    return astype(index, np.uint32 if is_narrow else np.uint64) < size


def gather(tile: Tile, indices: Sequence[Any]) -> Tile:
    """`indices` has an entry for each axis. As in an array, one outside gives zero."""
    place: Any = np.int32(0)
    inside: Any = True
    for index, size in zip(indices, tile.shape, strict=True):
        check_index(index)
        inside = inside & _is_inside(index, size)
        place = place * size + astype(index, INT32)
    found = Tile(ir.tiles.take(reshape(tile, -1).ir, ir.tiles.as_tensor(place.ir)))
    found = reshape(found, place.shape)
    return found if inside is True else where(inside, found, tile.dtype.type(0))


@implements("take_along_axis")
def take_along_axis(tile: Tile, indices: Any, axis: int | None = -1) -> Tile:
    if axis is None:
        return take_along_axis(reshape(tile, -1), indices, 0)
    if len(kind_of(indices).shape) != tile.ndim:
        raise Misuse(f"the indices need {tile.ndim} axes, as the tile has, not {kind_of(indices)}")
    axis = normalize_axis_index(axis, tile.ndim)
    own = [indices_along(tile.shape, n, INT32) for n in range(tile.ndim)]
    return gather(tile, [*own[:axis], indices, *own[axis + 1 :]])


@implements("take")
def take(tile: Tile, indices: Any, axis: int | None = None) -> Any:
    if axis is None:
        return reshape(tile, -1)[indices]
    return tile[(*[slice(None)] * normalize_axis_index(axis, tile.ndim), indices)]


@implements("bincount")
def bincount(tile: Tile, weights: Any = None, minlength: int = 0) -> Tile:
    """A tile's shape is constant, so it has `minlength` bins, and leaves out what lies outside."""
    check_index(tile)
    if operator.index(minlength) < 1 or tile.ndim != 1:
        raise Misuse("on run-time values, np.bincount takes a vector, and its bins as minlength=")
    terms = full(tile.shape, 1, INT32) if weights is None else astype(weights, FLOAT64)
    is_wide = tile.dtype.itemsize > INT32.itemsize
    places = astype(np.minimum(astype(tile, np.uint64), minlength) if is_wide else tile, INT32)
    sums = Tile(ir.tiles.bincount(broadcast(terms, tile.shape).ir, places.ir, minlength))
    return astype(sums, INT64) if weights is None else sums
