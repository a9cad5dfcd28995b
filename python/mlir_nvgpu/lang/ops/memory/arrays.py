"""Takes a subscript of an array in global memory, and gives a view, a load or a store."""

import math
import operator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

import numpy as np

from mlir_nvgpu.lang import ir
from mlir_nvgpu.lang.errors import Misuse
from mlir_nvgpu.lang.ir.builder import builder, team
from mlir_nvgpu.lang.kinds import (
    BOOL,
    DType,
    as_dtype,
    broadcast_shapes,
    is_float,
)
from mlir_nvgpu.lang.ops.axes.lookups import check_index, spread_indices
from mlir_nvgpu.lang.ops.axes.subscripts import expand_key, length_of
from mlir_nvgpu.lang.ops.memory.windows import Memory, Window, span
from mlir_nvgpu.lang.ops.numeric.arithmetic import terms_of, where
from mlir_nvgpu.lang.ops.numeric.casts import (
    arange,
    broadcast,
    cast,
    index,
    integer,
    zeros,
)
from mlir_nvgpu.lang.tile import InMemory, Tile, kind_of

if TYPE_CHECKING:
    import typing_extensions

    Element = typing_extensions.TypeVar("Element", default=Any)
else:
    Element = TypeVar("Element")

# The fewest bytes of a float that each atomic update takes, if it takes any. Integers need four.
_FLOAT_BYTES = {"add": 2, "max": 2, "min": 2, "exchange": 4}
# Up to this step, loading the elements between costs less than loading each by itself.
_LONGEST_STEP = 8


@dataclass(frozen=True, eq=False, repr=False)
class Array(InMemory, Generic[Element]):
    """An array of any rank. As an annotation it may name its dtype: `Array[np.float16]`."""

    rank: ClassVar[int | None] = None
    how_to_load = "load a tile of it with slices of constant length, as in x[i : i + 128]"

    memory: Memory
    fixed: tuple[Any, ...]  # for each dimension of the memory, its index or None
    axes: tuple[int, ...]  # the dimensions that have none, in this view's order

    @staticmethod
    def of(memory: Memory) -> "Array[Any]":
        return Array(memory, (None,) * len(memory.sizes), tuple(range(len(memory.sizes))))

    @property
    def dtype(self) -> DType:
        return self.memory.dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(self.memory.sizes[dim] for dim in self.axes)

    @property
    def ndim(self) -> int:
        return len(self.axes)

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    @property
    def T(self) -> "Array[Element]":
        return replace(self, axes=self.axes[::-1])

    def transpose(self, *axes: int) -> "Array[Element]":
        if sorted(axes) != list(range(self.ndim)):
            raise Misuse(f"{axes} is not an order of the {self.ndim} axes of the array")
        return replace(self, axes=tuple(self.axes[axis] for axis in axes))

    def locate(self, key: Any) -> "Array[Element] | Window":
        """A view, or else where a tile lies."""
        entries = expand_key(key, self.ndim)
        if any(entry is None for entry in entries):
            raise Misuse("an array takes no new axes; add them to the tile that it gives")
        origin, whole, lengths, slices = list(self.fixed), [], {}, {}
        for dim, entry in zip(self.axes, entries, strict=True):
            last = entry
            if isinstance(entry, slice):
                slices[dim] = entry
                if not (length := _count(entry)):
                    whole.append(dim)
                    continue
                lengths[dim], last = length, entry.start if _step(entry) < 0 else entry.stop
                entry = 0 if entry.start is None else entry.start
            check_index(entry)
            is_from_end = not isinstance(entry, Tile) and not isinstance(last, Tile) and last < 0
            origin[dim] = self.memory.sizes[dim] + int(entry) if is_from_end else entry
        is_gather = any(dim not in slices and kind_of(origin[dim]).shape for dim in self.axes)
        has_steps = any(_step(entry) != 1 for entry in slices.values())
        if whole and (is_gather or has_steps):
            raise Misuse(
                f"a gather, or a slice with a step, needs a constant length along each axis, but "
                f"axis {self.axes.index(whole[0])} has none; write a slice such as i : i + 128"
            )
        if whole or (slices and builder().team is None):
            parts = {d: s for d, s in slices.items() if not (s.start is s.stop is None)}
            fixed = tuple(None if dim in slices else index for dim, index in enumerate(origin))
            return Array(self.memory.subview(parts) if parts else self.memory, fixed, tuple(slices))
        team("an access to an array")
        if not is_gather and not has_steps:
            return Window(self.memory, tuple(origin), tuple(lengths), tuple(lengths.values()))
        for dim, length in lengths.items():
            step, start = _step(slices[dim]), integer(origin[dim], "the bound of a slice")
            origin[dim] = start + (arange(length) if step == 1 else step * arange(length))
        spread = spread_indices(
            [origin[dim] for dim in self.axes], [d in slices for d in self.axes]
        )
        for dim, indices in zip(self.axes, spread, strict=True):
            origin[dim] = indices
        return Window.of_indices(self.memory, origin)

    def window(self, key: Any, mask: Any = True) -> Window:
        """Where a tile lies, which has all the axes of `mask` too."""
        place = self.locate(key)
        if isinstance(place, Array):
            raise Misuse("this needs an index or a slice of constant length along every axis")
        if broadcast_shapes(place.shape, kind_of(mask).shape) == place.shape:
            return place
        indices = place.indices()
        indices[0] = indices[0] + zeros(kind_of(mask).shape, np.int64)
        return Window.of_indices(self.memory, indices)

    def _without_steps(self, key: Any) -> tuple[Any, Any] | None:
        """For a short step along the contiguous axis: the key without it, and one for that tile."""
        entries = expand_key(key, self.ndim)
        if any(isinstance(each, Tile) and each.shape for each in entries):
            return None
        for axis, (dim, entry) in enumerate(zip(self.axes, entries, strict=False)):
            if dim != self.memory.storage.unit_axis or not isinstance(entry, slice):
                continue
            step, start = _step(entry), 0 if entry.start is None else entry.start
            is_from_end = not isinstance(start, Tile) and start < 0
            if 1 < step <= _LONGEST_STEP and (count := _count(entry)) and not is_from_end:
                skipped = terms_of(start).get(None, 0) % step
                entries[axis] = span(start - skipped, count * step)
                before = sum(isinstance(each, slice) for each in entries[:axis])
                return tuple(entries), (*[slice(None)] * before, slice(skipped, None, step))
        return None

    def load(self, *key: Any, mask: Any = True, other: Any = None, cache: str | None = None) -> Any:
        """`self[key]`, with `other` in place of zero outside it and where `mask` is false.

        `cache` is "evict_first", "evict_last" or "no_allocate": how long L1 is to keep it.
        """
        if mask is True and other is None:
            if isinstance(place := self.locate(key), Array):
                return place
            if dense := self._without_steps(key):
                return self.load(*dense[0], cache=cache)[dense[1]]
        else:
            place = self.window(key, mask)
        tile = cast(Tile(ir.memory.load_tile(place.access(mask, cache), place.shape)), self.dtype)
        if other is not None:
            is_read = place.is_inside() if mask is True else place.is_inside() & cast(mask, BOOL)
            return where(is_read, tile, cast(other, self.dtype))
        if mask is True and not place.offsets and -1 not in place.dims:
            tile.window = place
        return tile

    def store(
        self,
        key: Any,
        value: Any,
        *,
        mask: Any = True,
        tma: bool = False,
        reduce: str | None = None,
        cache: str | None = None,
    ) -> None:
        """`self[key] = value`, but only where `mask` is true.

        With `tma`, the store goes on in the background where the chip and the array allow it.
        `reduce` is "add", "max", "min", "and", "or" or "xor": each element is then combined with
        the one in the array, atomically, and in no order among all that reduce into it.
        """
        if reduce is not None:
            if reduce not in ("add", "max", "min", "and", "or", "xor"):
                raise Misuse(f"a store reduces by add, max, min, and, or or xor, not by {reduce!r}")
            self.check_update(reduce, f"a store that reduces by {reduce}")
        place = self.window(key, mask)
        value = cast(cast(value, self.dtype), self.memory.ir.type.element)
        builder().written.add(self.memory.parameter)
        access = place.access(mask, cache)
        if tma and (access.is_indirect or len(place.dims) != 2):
            raise Misuse("TMA stores a tile at two slices, with no mask")
        is_async = tma and place.suits_tma() and builder().target.has("tma")
        tile = ir.tiles.as_tensor(broadcast(value, place.shape).ir)
        ir.memory.store_tile(tile, access, tma=is_async, reduce=reduce)

    def check_update(self, update: str, what: str) -> None:
        """Refuses an atomic update that the array's dtype does not have."""
        fewest_bytes = _FLOAT_BYTES.get(update) if is_float(self.dtype) else 4
        if fewest_bytes is None or self.dtype.itemsize < fewest_bytes:
            floats = _FLOAT_BYTES.get(update)
            others = f", and floats of {8 * floats} bits or more" if floats else ""
            raise Misuse(f"{what} takes integers of 32 or 64 bits{others}, not {self.dtype}")

    def __getitem__(self, key: Any) -> Any:
        return self.load(*(key if isinstance(key, tuple) else [key]))

    __setitem__ = store

    def __len__(self) -> int:
        raise Misuse("the length of an array is known only at run time; use its shape")

    def __iter__(self) -> Any:
        raise Misuse("an array cannot be iterated over; loop over range(len(array))")

    def __repr__(self) -> str:
        return f"<{self.ndim}-D array of {self.dtype}>"


def _step(entry: slice) -> int:
    if not (step := 1 if entry.step is None else operator.index(entry.step)):
        raise Misuse("the step of a slice must not be zero")
    return step


def _count(entry: slice) -> int:
    """How many elements a slice gives its tile, and zero if it gives a view."""
    return len(range(0, length_of(entry) or 0, _step(entry)))


class Vector(Array[Element]):
    """The annotation of an array with one axis."""

    rank = 1


class Matrix(Array[Element]):
    """The annotation of an array with two axes."""

    rank = 2


def empty(shape: Any, dtype: Any) -> Array[Any]:
    """A new array in the device's memory, which the kernel may return."""
    b, dtype = builder(), as_dtype(dtype)
    if b.team is not None or len(b.regions) > 1:
        raise Misuse("an array is allocated outside any grid, and outside run-time control flow")
    sizes = [integer(size, "a size") for size in (shape if isinstance(shape, tuple) else [shape])]
    return Array.of(Memory(ir.memory.allocate(dtype, [*map(index, sizes)]), tuple(sizes)))
