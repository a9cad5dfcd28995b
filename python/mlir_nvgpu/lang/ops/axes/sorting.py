"""Takes a register tile, and gives its elements or their places in order along an axis.

Elements are compared as integer keys of the same order, in which NaN is the largest.
"""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from mlir_nvgpu.lang import ir
from mlir_nvgpu.lang.errors import Misuse
from mlir_nvgpu.lang.kinds import BOOL, FLOAT32, FLOAT64, INT32, INT64, DType, is_float
from mlir_nvgpu.lang.ops.axes.scans import widened
from mlir_nvgpu.lang.ops.axes.shaping import concatenate, indices_along, reshape, take_spans
from mlir_nvgpu.lang.ops.numeric.arithmetic import where
from mlir_nvgpu.lang.ops.numeric.casts import astype, broadcast, full, view
from mlir_nvgpu.lang.tile import Tile, implements


def _flip_negatives(bits: Any) -> Any:
    """The bits of floats become integers of the same order, and the reverse."""
    return bits ^ (bits >> (8 * bits.dtype.itemsize - 1) & np.iinfo(bits.dtype).max)


def _to_keys(tile: Tile, *, joins_zeros: bool) -> Tile:
    tile = widened(tile)
    signed = INT64 if tile.dtype.itemsize > INT32.itemsize else INT32
    if is_float(tile.dtype):
        keys = _flip_negatives(view(tile + 0.0 if joins_zeros else tile, signed))
        return where(tile != tile, np.iinfo(signed).max, keys)
    is_unsigned = tile.dtype == f"u{signed.itemsize}"
    return astype(tile, signed) ^ np.iinfo(signed).min if is_unsigned else astype(tile, signed)


def _from_keys(keys: Tile, dtype: DType) -> Tile:
    if is_float(dtype):
        return astype(
            view(_flip_negatives(keys), FLOAT64 if keys.dtype == INT64 else FLOAT32), dtype
        )
    is_unsigned = dtype != BOOL and dtype == f"u{keys.dtype.itemsize}"
    return astype(keys ^ np.iinfo(keys.dtype).min if is_unsigned else keys, dtype)


def _first(tile: Tile, count: int, axis: int) -> Tile:
    return take_spans(tile, [range(count if n == axis else s) for n, s in enumerate(tile.shape)])


def _bitonic(columns: list[Tile], axis: int) -> list[Tile]:
    """Sorts by the first tile, and among equals by the second, if there is one."""
    shape = list(columns[0].shape)
    length = shape[axis]
    levels = (length - 1).bit_length()
    shape[axis] = (1 << levels) - length
    if shape[axis]:
        ends = [full(shape, np.iinfo(each.dtype).max, each.dtype) for each in columns]
        columns = [concatenate(pair, axis) for pair in zip(columns, ends, strict=True)]
    places = indices_along(columns[0].shape, axis, INT32)
    for level in range(levels):
        # Two sorted halves are compared mirrored, so that every step sorts upwards.
        for bit in range(level, -1, -1):
            bits = (2 << bit) - 1 if bit == level else 1 << bit
            others = [Tile(ir.tiles.swap(each.ir, axis, bits)) for each in columns]
            is_low = places & 1 << bit == 0
            own, other = columns[0], others[0]
            if len(columns) == 1:
                columns = [where(is_low, np.minimum(own, other), np.maximum(own, other))]
                continue
            stays = is_low == ((own < other) | ((own == other) & (columns[1] < others[1])))
            columns = [where(stays, *pair) for pair in zip(columns, others, strict=True)]
    return [_first(each, length, axis) for each in columns]


def _sort_with_places(keys: Tile, axis: int) -> list[Tile]:
    places = broadcast(indices_along(keys.shape, axis, INT32), keys.shape)
    if keys.dtype == INT64:
        return _bitonic([keys, places], axis)
    [pairs] = _bitonic([astype(keys, INT64) << 32 | places], axis)
    return [astype(pairs >> 32, INT32), astype(pairs, INT32)]


def _with_axis(tile: Tile, axis: int | None) -> tuple[Tile, int]:
    return (reshape(tile, -1), 0) if axis is None else (tile, normalize_axis_index(axis, tile.ndim))


@implements("sort")
def sort(tile: Tile, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Tile:
    tile, axis = _with_axis(tile, axis)
    return _from_keys(_bitonic([_to_keys(tile, joins_zeros=False)], axis)[0], tile.dtype)


@implements("argsort")
def argsort(tile: Tile, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Tile:
    """It is always stable."""
    tile, axis = _with_axis(tile, axis)
    return astype(_sort_with_places(_to_keys(tile, joins_zeros=True), axis)[1], INT64)


def _pick_least(keys: Any, count: int, axis: int) -> list[Tile]:
    """One minimum after another, which for few is less work than a sort."""
    places: Any = broadcast(indices_along(keys.shape, axis, INT32), keys.shape)
    shape = tuple(count if n == axis else size for n, size in enumerate(keys.shape))
    ranks = indices_along(shape, axis, INT32)
    found: list[Tile] = []
    for rank in range(count):
        key = keys.min(axis, keepdims=True)
        place = where(keys == key, places, np.iinfo(INT32).max).min(axis, keepdims=True)
        pairs = zip((key, place), found or (key, place), strict=True)
        found = [where(ranks == rank, *pair) for pair in pairs]
        is_taken = places == place
        keys, places = (where(is_taken, np.iinfo(each.dtype).max, each) for each in (keys, places))
    return found


def top_k(tile: Any, k: int, axis: int = -1) -> tuple[Any, Any]:
    """The `k` largest along `axis`, from the largest down, and their places as int32.

    NaN is the largest, and of equals the earlier comes first.
    """
    if not isinstance(tile, Tile) or not tile.shape:
        raise Misuse(f"top_k takes a tile, not {tile!r}")
    tile, axis = _with_axis(tile, axis)
    if not 1 <= operator.index(k) <= (length := tile.shape[axis]):
        raise Misuse(f"k is {k}, but must be from 1 to {length}")
    keys = ~_to_keys(tile, joins_zeros=True)
    if k <= 2 * length.bit_length():
        keys, places = _pick_least(keys, k, axis)
    else:
        keys, places = (_first(each, k, axis) for each in _sort_with_places(keys, axis))
    return _from_keys(~keys, tile.dtype), places
