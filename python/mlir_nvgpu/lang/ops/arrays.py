"""Takes a subscript of an array in global memory, and gives a view, a load or a store."""

import math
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
    as_shape,
    broadcast_shapes,
    is_float,
    is_integer,
)
from mlir_nvgpu.lang.ops.arithmetic import where
from mlir_nvgpu.lang.ops.casts import (
    as_tile,
    astype,
    broadcast,
    cast,
    index,
    integer,
)
from mlir_nvgpu.lang.ops.elements import map_elements
from mlir_nvgpu.lang.ops.shaping import indices_along, reshape
from mlir_nvgpu.lang.ops.subscripts import expand_key
from mlir_nvgpu.lang.ops.windows import Memory, Window, length_of
from mlir_nvgpu.lang.tile import InMemory, Tile, kind_of

if TYPE_CHECKING:
    import typing_extensions

    Element = typing_extensions.TypeVar("Element", default=Any)
else:
    Element = TypeVar("Element")

# The fewest bytes of a float that each atomic update takes, if it takes any. Integers need four.
_FLOAT_BYTES = {"add": 2, "max": 2, "min": 2, "exchange": 4}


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

    def locate(self, key: Any) -> "Array[Element] | Window | list[Any]":
        """A view, a window, or else the index of each element along each dimension."""
        entries = expand_key(key, self.ndim)
        if any(entry is None for entry in entries):
            raise Misuse("an array takes no new axes; add them to the tile that it gives")
        origin, whole, lengths, parts = list(self.fixed), [], {}, {}
        for dim, entry in zip(self.axes, entries, strict=True):
            last = entry
            if isinstance(entry, slice):
                if (length := length_of(entry)) is None:
                    whole.append(dim)
                    if not (entry.start is entry.stop is None):
                        parts[dim] = entry
                    continue
                lengths[dim], last = length, entry.stop
                entry = 0 if entry.start is None else entry.start
            if not is_integer(kind_of(entry).dtype):
                raise Misuse(f"an index must be an integer, not {kind_of(entry)}")
            is_from_end = not isinstance(entry, Tile) and not isinstance(last, Tile) and last < 0
            origin[dim] = self.memory.sizes[dim] + int(entry) if is_from_end else entry
        gathered = [dim for dim in self.axes if dim not in whole and kind_of(origin[dim]).shape]
        if whole and (lengths or gathered):
            raise Misuse(
                f"a tile needs a constant length along each axis, but axis "
                f"{self.axes.index(whole[0])} has none; write a slice such as i : i + 128"
            )
        if whole:
            memory = self.memory.subview(parts) if parts else self.memory
            return Array(memory, tuple(origin), tuple(whole))
        team("an access to an array")
        shape = as_shape([*lengths.values()])
        if not gathered:
            return Window(self.memory, tuple(origin), tuple(lengths), shape)
        if lengths:
            self._index_slices(origin, lengths, gathered)
        return origin

    def _index_slices(
        self, origin: list[Any], lengths: dict[int, int], gathered: list[int]
    ) -> None:
        """Turns the slices beside tiles of indices into indices too."""
        common = broadcast_shapes(*(origin[dim].shape for dim in gathered))
        others = [axis for axis, dim in enumerate(self.axes) if dim not in lengths]
        # As in NumPy, the other indices give the first axes unless they stand side by side.
        before = others[0] if others[-1] - others[0] < len(others) else 0
        sliced = [*lengths.values()]
        shape = (*sliced[:before], *common, *sliced[before:])
        for number, dim in enumerate(lengths):
            axis = number if number < before else number + len(common)
            origin[dim] = origin[dim] + indices_along(shape, axis)
        for dim in gathered:
            origin[dim] = reshape(origin[dim], (*origin[dim].shape, *[1] * len(sliced[before:])))

    def element_indices(self, key: Any) -> list[Any]:
        place = self.locate(key)
        if isinstance(place, Array):
            raise Misuse("this needs an index or a slice of constant length along every axis")
        return place.indices() if isinstance(place, Window) else place

    def predicate(self, indices: list[Any], mask: Any = True) -> Any:
        """Where `mask` is true and the indices are inside the array."""
        predicate = cast(mask, BOOL) if isinstance(mask, Tile) else bool(mask)
        for each, size in zip(indices, self.memory.sizes, strict=True):
            predicate = predicate & (astype(each, np.uint64) < astype(size, np.uint64))
        return predicate

    def load(self, *key: Any, mask: Any = True, other: Any = None) -> Any:
        """`self[key]`, with `other` in place of zero outside it and where `mask` is false."""
        place, stored = self.locate(key), self.memory.ir.type.element
        if isinstance(place, Array) and mask is True and other is None:
            return place
        if isinstance(place, Window) and mask is True:
            loaded = ir.memory.load_tile(place.address(), place.dims, place.shape)
            tile = cast(Tile(loaded), self.dtype)
            if other is not None:
                return where(place.is_inside(), tile, cast(other, self.dtype))
            tile.window = place
            return tile

        def load_element(predicate: Tile, *indices: Any) -> Tile:
            vector = ir.memory.load(self.memory.at(indices), as_tile(predicate).ir)
            return Tile(ir.memory.from_vector(vector))

        indices = self.element_indices(key)
        predicate = self.predicate(indices, mask)
        tile = cast(map_elements(load_element, [predicate, *indices], stored), self.dtype)
        return tile if other is None else where(predicate, tile, cast(other, self.dtype))

    def store(
        self,
        key: Any,
        value: Any,
        *,
        mask: Any = True,
        tma: bool = False,
        reduce: str | None = None,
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
        place, stored = self.locate(key), self.memory.ir.type.element
        value = cast(cast(value, self.dtype), stored)
        builder().written.add(self.memory.parameter)
        if tma and not (isinstance(place, Window) and len(place.dims) == 2 and mask is True):
            raise Misuse("TMA stores a tile at two slices, with no mask")
        if isinstance(place, Window) and mask is True:
            tile = ir.tiles.as_tensor(broadcast(value, place.shape).ir)
            is_async = tma and place.suits_tma() and builder().target.has("tma")
            ir.memory.store_tile(tile, place.address(), place.dims, tma=is_async, reduce=reduce)
            return

        def store_element(predicate: Tile, element: Tile, *indices: Any) -> None:
            vector = ir.memory.to_vector(element.ir)
            ir.memory.store(vector, self.memory.at(indices), as_tile(predicate).ir, reduce)

        indices = self.element_indices(key)
        map_elements(
            store_element,
            [self.predicate(indices, mask), broadcast_to_indices(value, indices), *indices],
        )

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


def broadcast_to_indices(value: Tile, indices: list[Any]) -> Tile:
    """`value`, once it is known to have one element for each of the places, or fewer."""
    return broadcast(value, broadcast_shapes(*(kind_of(each).shape for each in indices)))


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
