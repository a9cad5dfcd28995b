"""Arrays in global memory. A subscript gives a view, or a tile if its lengths are constant."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from mlir_nvgpu.devices.launch import capability
from mlir_nvgpu.devices.storage import Storage
from mlir_nvgpu.lang.arithmetic import combine_terms, terms_of, where
from mlir_nvgpu.lang.builder import Misuse, builder, team
from mlir_nvgpu.lang.conversion import (
    as_tensor,
    as_tile,
    astype,
    broadcast,
    cast,
    from_index,
    from_tensor,
    index,
    integer,
)
from mlir_nvgpu.lang.elements import each_element
from mlir_nvgpu.lang.kinds import (
    BOOL,
    DType,
    Kind,
    Shape,
    as_dtype,
    broadcast_shapes,
    element_type,
    is_integer,
    tensor_type,
)
from mlir_nvgpu.lang.shaping import expand_key, positions, reshape
from mlir_nvgpu.lang.tile import RunTime, Tile, compute, kind_of

if TYPE_CHECKING:
    import typing_extensions

    Element = typing_extensions.TypeVar("Element", default=Any)
else:
    Element = TypeVar("Element")


def stored_dtype(dtype: DType) -> DType:
    return np.dtype(np.uint8) if dtype == BOOL else dtype


@dataclass(frozen=True, eq=False)
class Memory:
    name: str
    type: str
    storage: Storage
    sizes: tuple[Any, ...]

    @staticmethod
    def of_argument(name: str, storage: Storage) -> "Memory":
        dims = (f"memref.dim {name}, {index(axis)} : {storage.ir}" for axis in range(storage.rank))
        sizes = tuple(from_index(builder().pure(dim)) for dim in dims)
        return Memory(name, storage.ir, storage, sizes)

    @property
    def dtype(self) -> DType:
        return self.storage.dtype

    def at(self, indices: Any) -> str:
        return f"{self.name}[{', '.join(map(index, indices))}]"


class Window(NamedTuple):
    """Where a tile lies: its corner, and the dimension that each of its axes runs along."""

    memory: Memory
    corner: tuple[Any, ...]
    dims: tuple[int, ...]
    shape: Shape

    def transposed(self) -> "Window":
        return self._replace(dims=self.dims[::-1], shape=self.shape[::-1])

    @property
    def text(self) -> str:
        return f"{self.memory.at(self.corner)} dims {[-1, -1, *self.dims][-2:]}"

    def suits_tma(self) -> bool:
        storage = self.memory.storage
        if not storage.is_aligned or storage.unit_axis not in self.dims or storage.rank > 5:
            return False
        start = terms_of(self.corner[storage.unit_axis])
        factors = (self.shape[self.dims.index(storage.unit_axis)], *start.values())
        has_whole_rows = self.shape[1 - self.dims.index(storage.unit_axis)] % 8 == 0
        return has_whole_rows and all(
            factor * storage.dtype.itemsize % 16 == 0 for factor in factors
        )

    def indices(self) -> list[Any]:
        """The index of each element, along each dimension."""
        indices = list(self.corner)
        for axis, dim in enumerate(self.dims):
            indices[dim] = indices[dim] + positions(self.shape, axis)
        return indices


def span(start: Any, length: int) -> slice:
    """The slice `start : start + length`."""
    return slice(start, start + length)


def _length(entry: slice) -> int:
    if entry.step is not None or entry.stop is None:
        raise Misuse("a slice of an array needs a stop, and takes no step; or index it with a tile")
    start = 0 if entry.start is None else integer(entry.start, "the start of a slice")
    terms = combine_terms((integer(entry.stop, "the stop of a slice"), 1), (start, -1))
    if terms.keys() != {""} or terms[""] < 1:
        raise Misuse(
            "a slice loads or stores a tile, so its length must be a positive constant, as in "
            "x[i : i + 128]; what lies outside the array is zero"
        )
    return terms[""]


@dataclass(frozen=True, eq=False, repr=False)
class Array(RunTime, Generic[Element]):
    """An array of any rank. As an annotation it may name its dtype: `Array[np.float16]`."""

    rank: ClassVar[int | None] = None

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
        corner, whole, lengths = list(self.fixed), [], {}
        for dim, entry in zip(self.axes, entries, strict=True):
            if isinstance(entry, slice):
                if entry.start is entry.stop is entry.step is None:
                    whole.append(dim)
                    continue
                lengths[dim], entry = _length(entry), 0 if entry.start is None else entry.start
            if not is_integer(kind_of(entry).dtype):
                raise Misuse(f"an index must be an integer, not {kind_of(entry)}")
            is_from_end = not isinstance(entry, Tile) and entry < 0
            corner[dim] = self.memory.sizes[dim] + int(entry) if is_from_end else entry
        gathered = [dim for dim in self.axes if dim not in whole and kind_of(corner[dim]).shape]
        if whole and (lengths or gathered):
            raise Misuse(
                f"a tile needs a constant length along each axis, but axis "
                f"{self.axes.index(whole[0])} is whole; write 0:length in place of `:`"
            )
        if whole:
            return replace(self, fixed=tuple(corner), axes=tuple(whole))
        team("an access to an array")
        if len(lengths) > 2:
            raise Misuse(f"a tile has at most two axes, but there are {len(lengths)} slices")
        if not gathered:
            return Window(self.memory, tuple(corner), tuple(lengths), tuple(lengths.values()))
        if lengths:
            self._index_slice(corner, lengths, gathered)
        return corner

    def _index_slice(self, corner: list[Any], lengths: dict[int, int], gathered: list[int]) -> None:
        """Turns the one slice beside one vector of indices into indices too."""
        if len(lengths) > 1 or len(gathered) > 1 or corner[gathered[0]].ndim > 1:
            raise Misuse("beside a slice there can be only one tile of indices, with one axis")
        [(dim, length)] = lengths.items()
        corner[dim] = corner[dim] + positions((length,), 0)
        rows = min(dim, gathered[0], key=self.axes.index)
        corner[rows] = reshape(corner[rows], (len(corner[rows]), 1))

    def element_indices(self, key: Any) -> list[Any]:
        place = self.locate(key)
        if isinstance(place, Array):
            raise Misuse("this needs an index or a slice of constant length along every axis")
        return place.indices() if isinstance(place, Window) else place

    def holds(self, indices: list[Any], mask: Any = True) -> Any:
        """Where `mask` is true and the indices are inside the array."""
        holds = cast(mask, BOOL) if isinstance(mask, Tile) else bool(mask)
        for each, size in zip(indices, self.memory.sizes, strict=True):
            holds = holds & (astype(each, np.uint64) < astype(size, np.uint64))
        return holds

    def load(self, *key: Any, mask: Any = True, other: Any = None) -> Any:
        """`self[key]`, with `other` in place of zero outside it and where `mask` is false."""
        place, stored = self.locate(key), stored_dtype(self.dtype)
        if isinstance(place, Array) and mask is True and other is None:
            return place
        if isinstance(place, Window) and mask is True:
            types = f"{self.memory.type} -> {tensor_type(place.shape, stored)}"
            name = builder().result(f"nvgpu.tile.load {place.text} : {types}")
            tile = cast(from_tensor(name, Kind(stored, place.shape)), self.dtype)
            if other is not None:
                return where(self.holds(place.indices()), tile, cast(other, self.dtype))
            tile.window = place
            return tile

        def load_element(holds: Tile, *indices: Any) -> Tile:
            b, run = builder(), f"vector<1x{element_type(stored)}>"
            place = f"{self.memory.at(indices)}, predicate = {as_tile(holds).name}"
            name = b.result(f"nvgpu.load {place} : {self.memory.type} -> {run}")
            return compute(f"vector.extract {name}[0] : {Kind(stored).ir} from {run}", Kind(stored))

        indices = self.element_indices(key)
        holds = self.holds(indices, mask)
        tile = cast(each_element(load_element, [holds, *indices], stored), self.dtype)
        return tile if other is None else where(holds, tile, cast(other, self.dtype))

    def store(self, key: Any, value: Any, *, mask: Any = True, tma: bool = False) -> None:
        """`self[key] = value`, but only where `mask` is true.

        With `tma`, the store goes on in the background where the chip and the array allow it.
        """
        place, stored = self.locate(key), stored_dtype(self.dtype)
        value = cast(cast(value, self.dtype), stored)
        if tma and not (isinstance(place, Window) and len(place.dims) == 2 and mask is True):
            raise Misuse("TMA stores a tile at two slices, with no mask")
        if isinstance(place, Window) and mask is True:
            tile = as_tensor(broadcast(value, place.shape))
            is_async = tma and place.suits_tma() and capability(builder().arch) >= 90
            types = f"{'{tma} ' * is_async}: {tile.kind.ir} to {self.memory.type}"
            builder().emit(f"nvgpu.tile.store {tile.name}, {place.text} {types}")
            return

        def store_element(holds: Tile, element: Tile, *indices: Any) -> None:
            b, run = builder(), f"vector<1x{element.kind.ir}>"
            name = b.pure(f"vector.broadcast {element.name} : {element.kind.ir} to {run}")
            place = f"{self.memory.at(indices)}, predicate = {as_tile(holds).name}"
            b.emit(f"nvgpu.store {name}, {place} : {run} to {self.memory.type}")

        indices = self.element_indices(key)
        each_element(store_element, [self.holds(indices, mask), fit(value, indices), *indices])

    def __getitem__(self, key: Any) -> Any:
        return self.load(*(key if isinstance(key, tuple) else [key]))

    __setitem__ = store

    def __len__(self) -> int:
        raise Misuse("the length of an array is known only at run time; use its shape")

    def __iter__(self) -> Any:
        raise Misuse("an array cannot be iterated over; loop over range(len(array))")

    def __repr__(self) -> str:
        return f"<array of {self.dtype} with {self.ndim} axes>"


def fit(value: Tile, indices: list[Any]) -> Tile:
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
    memref = f"memref<{'?x' * len(sizes)}{element_type(stored_dtype(dtype))}>"
    name = b.result(f"gpu.alloc({', '.join(map(index, sizes))}) : {memref}")
    return Array.of(
        Memory(name, memref, Storage(dtype, len(sizes), len(sizes) - 1, False), tuple(sizes))
    )
