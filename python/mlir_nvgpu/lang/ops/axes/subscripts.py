"""Takes a register tile and a subscript, and gives the elements that it names."""

import math
import operator
from typing import Any

from mlir_nvgpu.lang.errors import Misuse
from mlir_nvgpu.lang.ir.builder import team
from mlir_nvgpu.lang.kinds import (
    BOOL,
    INT32,
)
from mlir_nvgpu.lang.ops.axes.lookups import gather, spread_indices
from mlir_nvgpu.lang.ops.axes.reductions import reduce
from mlir_nvgpu.lang.ops.axes.shaping import indices_along, reshape, take_spans
from mlir_nvgpu.lang.ops.numeric.arithmetic import combine_terms, where
from mlir_nvgpu.lang.ops.numeric.casts import (
    arange,
    cast,
    integer,
    view,
)
from mlir_nvgpu.lang.ops.teams import WARP_SIZE
from mlir_nvgpu.lang.tile import Tile, implements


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


def length_of(entry: slice) -> int | None:
    """How far a slice's stop is from its start, if that is a constant."""
    start = 0 if entry.start is None else entry.start
    for bound in (start, entry.stop):
        integer(0 if bound is None else bound, "the bound of a slice")
    if entry.stop is None:
        return None
    terms = combine_terms((entry.stop, 1), (start, -1))
    return terms.get(None, 0) if terms.keys() <= {None} else None


def _is_indirect(entry: Any) -> bool:
    if isinstance(entry, slice):
        return isinstance(entry.start, Tile) or isinstance(entry.stop, Tile)
    return isinstance(entry, Tile) and bool(entry.shape)


def _indices_of(entry: Any, size: int) -> Any:
    if not isinstance(entry, slice):
        return entry if isinstance(entry, Tile) else range(size)[entry]
    if not _is_indirect(entry):
        span = range(size)[entry]
        return span.start + span.step * arange(len(span), INT32)
    if (length := length_of(entry)) is None:
        raise Misuse("a slice of a tile needs a constant length, as in i : i + 128")
    step = 1 if entry.step is None else entry.step
    return entry.start + step * arange(len(range(0, length, step)))


def _gather(tile: Tile, entries: list[Any]) -> Tile:
    tile = tile[tuple(None if entry is None else slice(None) for entry in entries)]
    entries = [slice(None) if entry is None else entry for entry in entries]
    indices = [*map(_indices_of, entries, tile.shape)]
    return gather(tile, spread_indices(indices, [isinstance(each, slice) for each in entries]))


@implements("getitem")
def subscript(tile: Tile, key: Any) -> Tile:
    entries, shape = expand_key(key, tile.ndim), []
    if origin := tile.sliced_at:
        # With constant bounds it is what `x[3:n]` is at one `n`. Else it may hold a halo of zeros.
        slices = [each for each in entries if isinstance(each, slice) and _is_indirect(each)]
        if any(origin.has_constant_bounds or length_of(each) is None for each in slices):
            tile.be_view()
    if any(map(_is_indirect, entries)):
        return _gather(tile, entries)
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
    if not tile.shape:
        return reshape(tile, tuple(shape))
    # A slice with fewer elements than threads would give each thread a copy of the rest too.
    is_small = math.prod(shape) < WARP_SIZE * team("a tile").warps
    for axis, span in enumerate(spans):
        if isinstance(span, Tile) or (is_small and len(span) == 1 < tile.shape[axis]):
            tile = _extract(tile, axis, span if isinstance(span, Tile) else span.start)
            spans[axis] = range(1)
    return reshape(take_spans(tile, spans), tuple(shape))


def _extract(tile: Tile, axis: int, place: Any) -> Tile:
    """The elements at one place along `axis`, or zeros if there is none at `place`."""
    bits = cast(tile, INT32) if tile.dtype == BOOL else view(tile, f"u{tile.dtype.itemsize}")
    is_there = indices_along(tile.shape, axis, INT32) == place
    picked = reduce(operator.or_, where(is_there, bits, 0), axis, keepdims=True)
    return cast(picked, BOOL) if tile.dtype == BOOL else view(picked, tile.dtype)
