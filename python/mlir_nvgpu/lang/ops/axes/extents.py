"""Takes tiles whose axes have run-time lengths, and makes those lengths agree."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from mlir_nvgpu.lang import limits
from mlir_nvgpu.lang.errors import Misuse, TraceAgain
from mlir_nvgpu.lang.ir.builder import builder, launch, team
from mlir_nvgpu.lang.kinds import INT32, SizeClass
from mlir_nvgpu.lang.ops.axes.shaping import indices_along, take_spans
from mlir_nvgpu.lang.ops.debugging import assert_that
from mlir_nvgpu.lang.ops.numeric.arithmetic import where
from mlir_nvgpu.lang.ops.numeric.casts import astype
from mlir_nvgpu.lang.ops.teams import WARP_SIZE
from mlir_nvgpu.lang.tile import HasWholeAxes, Tile, TileLike, kind_of

# A thread of 16 warps may have 128 registers, and one of 32 warps only 64.
_ELEMENTS_IN_A_THREAD, _MOST_WARPS = 32, 16


class Extent(NamedTuple):
    """An axis takes `width` places in registers. Unless `length` is None, only so many count."""

    width: int
    length: Any = None

    @property
    def size(self) -> Any:
        return self.width if self.length is None else self.length


class PaddedTile(TileLike, HasWholeAxes):
    """A tile that spans whole axes of an array. Past their lengths it may hold anything.

    It is no `Tile`, so that an op which knows nothing of the padding refuses it.
    """

    def __init__(self, tile: Tile, lengths: Sequence[Any]) -> None:
        self.tile, self.lengths, self.kind = tile, tuple(lengths), tile.kind

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(each.size for each in extents_of(self))

    def __len__(self) -> int:
        raise Misuse("the length of a whole axis is known only at run time; loop over a range")

    def __repr__(self) -> str:
        sizes = (str(n) if length is None else ":" for n, length in extents_of(self))
        return f"{self.dtype}[{', '.join(sizes)}]"


def padded(tile: Any, lengths: Sequence[Any]) -> Any:
    if isinstance(tile, tuple):
        return tuple(padded(each, lengths) for each in tile)
    return tile if all(each is None for each in lengths) else PaddedTile(tile, lengths)


def extents_of(value: Any) -> list[Extent]:
    if isinstance(value, PaddedTile):
        return [*map(Extent, value.tile.shape, value.lengths)]
    return [*map(Extent, value.shape)] if isinstance(value, Tile) else []


def _is_from_call(size: Any) -> bool:
    return not isinstance(size, Tile) or size.ir.id in builder().argument_axes


def extent_within(size: Any, bound: Any) -> Extent:
    """Of an axis of `size` elements, which was cut from one of `bound`."""
    if not isinstance(bound, Tile):
        return Extent(bound) if size is bound and bound else Extent(max(bound, 2), size)
    b = builder()
    if (axis := b.argument_axes.get(bound.ir.id)) is None:
        raise Misuse(
            "a constant is needed here, or the size of an argument's axis, but this size is "
            "computed at run time; use a constant length, as in x[i : i + 128]"
        )
    sizes = SizeClass.of(b.shapes[axis[0]][axis[1]])
    if axis not in b.size_classes:
        with b.at_the_call():
            holds = (bound >= sizes.least) & (bound <= sizes.most)
            rule = f"the kernel is compiled for {sizes} along axis {axis[1]} of {axis[0]}"
            assert_that(holds, rule, is_reached=False)
        b.size_classes[axis] = sizes
    if size is bound and sizes.least == sizes.most > 0:
        return Extent(sizes.most, sizes.most)
    return Extent(max(sizes.most, 2), size)


def make_room(extents: Sequence[Extent]) -> None:
    """A grid that names no number of warps gets enough for its tiles to stay in registers."""
    b, warps = builder(), team("a tile").warps
    size = math.prod(each.width for each in extents)
    wanted = min(1 << (size // (WARP_SIZE * _ELEMENTS_IN_A_THREAD)).bit_length() >> 1, _MOST_WARPS)
    site, has_roles = launch("a tile").may_widen, launch("a tile").role_warps > 0
    if site and not has_roles and wanted > b.decisions.get(site, warps):
        b.decisions[site] = wanted
        raise TraceAgain
    if size > limits.WHOLE_AXES.most * WARP_SIZE * warps:
        raise Misuse(str(limits.WHOLE_AXES))


def require_size(size: Any, relation: Any, other: Any, rule: str) -> None:
    """The call checks it, unless only the GPU knows the sizes, or whether it comes here."""
    b = builder()
    if not isinstance(size, Tile) and not isinstance(other, Tile):
        if not relation(size, other):
            raise Misuse(f"{rule}, which does not hold for {size} and {other}")
    elif _is_from_call(size) and _is_from_call(other) and not any(r.guard for r in b.regions):
        with b.at_the_call():
            assert_that(relation(size, other), rule, is_reached=False)
    else:
        assert_that(relation(size, other), rule, is_reached=False)


def require_equal(a: Any, b: Any) -> None:
    if not (isinstance(a, Tile) and isinstance(b, Tile) and a.ir == b.ir):
        require_size(a, lambda a, b: a == b, b, "the axes that meet here must have one length")


def require_multiple(size: Any, factor: int) -> None:
    if factor > 1:
        rule = f"for this view, the last axis must be a multiple of {factor}"
        require_size(size, lambda size, factor: size % factor == 0, factor, rule)


def meet(a: Extent, b: Extent) -> Extent:
    require_equal(a.size, b.size)
    width = min(a.width, b.width)
    if a.length is None or b.length is None:
        return Extent(width)
    return Extent(width, a.length if isinstance(b.length, Tile) else b.length)


def broadcast_extents(*shapes: Sequence[Extent]) -> list[Extent]:
    common = [Extent(1)] * max(map(len, shapes))
    for shape in shapes:
        for axis, own in enumerate(shape, len(common) - len(shape)):
            if common[axis].width == 1 and (own.width > 1 or own.length is not None):
                common[axis] = own
            elif own.width > 1:
                common[axis] = meet(common[axis], own)
    return common


def fitted(value: Any, extents: Sequence[Extent]) -> Any:
    """The plain tile, without the padding that `extents` have no room for."""
    tile = value.tile if isinstance(value, PaddedTile) else value
    if not isinstance(tile, Tile) or not tile.shape:
        return tile
    pairs = zip(tile.shape, extents[-tile.ndim :], strict=True)
    return take_spans(tile, [range(min(own, each.width)) for own, each in pairs])


def is_within(extents: Sequence[Extent], axes: Sequence[int]) -> Any:
    """Which elements come before the ends of `axes`."""
    shape = tuple(each.width for each in extents)
    within: Any = True
    for axis in axes:
        width, length = extents[axis]
        if isinstance(length, Tile) or length not in (None, width):
            end = astype(length, INT32) if isinstance(length, Tile) else length
            own = indices_along(shape, axis, INT32) < end
            within = own if within is True else within & own
    return within


def filled(value: Any, axes: Sequence[int], filler: Any) -> Any:
    """The plain tile, with `filler` past the ends of `axes`."""
    extents = extents_of(value)
    tile, within = fitted(value, extents), is_within(extents, axes)
    return tile if within is True else where(within, tile, kind_of(tile).dtype.type(filler))
