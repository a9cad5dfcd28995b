"""Takes an array's memory and slices of it, and gives the window in which a tile lies."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mlir_nvgpu.arrays.storage import Storage
from mlir_nvgpu.lang import ir
from mlir_nvgpu.lang.errors import Misuse
from mlir_nvgpu.lang.ir.builder import builder
from mlir_nvgpu.lang.ir.memory import Address
from mlir_nvgpu.lang.ir.types import MemRef, Value
from mlir_nvgpu.lang.kinds import INT32, DType, Shape
from mlir_nvgpu.lang.ops.arithmetic import clip, combine_terms, terms_of
from mlir_nvgpu.lang.ops.casts import astype, from_index, index, integer
from mlir_nvgpu.lang.ops.shaping import indices_along
from mlir_nvgpu.lang.tile import Tile


@dataclass(frozen=True, eq=False)
class Memory:
    ir: Value[MemRef]
    sizes: tuple[Any, ...]
    parameter: str = ""  # that it is, or is a part of

    @staticmethod
    def of_argument(parameter: str, memref: Value[MemRef]) -> "Memory":
        sizes = (ir.memory.size(memref, dim) for dim in range(memref.type.storage.rank))
        return Memory(memref, tuple(map(from_index, sizes)), parameter)

    @property
    def storage(self) -> Storage:
        return self.ir.type.storage

    @property
    def dtype(self) -> DType:
        return self.storage.dtype

    def subview(self, slices: dict[int, slice]) -> "Memory":
        """The part that `slices` leave of their dimensions."""
        starts, sizes = [0] * len(self.sizes), list(self.sizes)
        for dim, entry in slices.items():
            stop = sizes[dim] if entry.stop is None else _clamp(entry.stop, sizes[dim], sizes[dim])
            starts[dim] = 0 if entry.start is None else _clamp(entry.start, stop, sizes[dim])
            sizes[dim] = stop - starts[dim]
        view = ir.memory.subview(self.ir, [*map(index, starts)], [*map(index, sizes)])
        return Memory(view, tuple(sizes), self.parameter)

    def at(self, indices: Any) -> Address:
        builder().accessed.add(self.parameter)
        return Address(self.ir, [*map(index, indices)])


class Window(NamedTuple):
    """Where a tile lies: its origin, and the dimension that each of its axes runs along."""

    memory: Memory
    origin: tuple[Any, ...]
    dims: tuple[int, ...]
    shape: Shape

    def transposed(self, order: tuple[int, ...]) -> "Window":
        dims, shape = (tuple(each[axis] for axis in order) for each in (self.dims, self.shape))
        return self._replace(dims=dims, shape=shape)

    def address(self) -> Address:
        return self.memory.at(self.origin)

    def suits_tma(self) -> bool:
        storage = self.memory.storage
        if not storage.is_aligned or storage.unit_axis not in self.dims or storage.rank > 5:
            return False
        start = terms_of(self.origin[storage.unit_axis])
        factors = (self.shape[self.dims.index(storage.unit_axis)], *start.values())
        has_whole_rows = self.shape[1 - self.dims.index(storage.unit_axis)] % 8 == 0
        return has_whole_rows and all(
            factor * storage.dtype.itemsize % 16 == 0 for factor in factors
        )

    def is_inside(self) -> Any:
        """Which elements are in the array. Each takes one comparison of 32 bits for each axis."""
        inside: Any = True
        for dim, (origin, size) in enumerate(zip(self.origin, self.memory.sizes, strict=True)):
            if dim not in self.dims:
                inside = inside & (astype(origin, np.uint64) < astype(size, np.uint64))
        for axis, dim in enumerate(self.dims):
            start, length = integer(self.origin[dim], "an index"), self.shape[axis]
            first = astype(clip(-start, 0, length), np.uint32)
            end = astype(clip(self.memory.sizes[dim] - start, 0, length), np.uint32)
            places = astype(indices_along(self.shape, axis, INT32), np.uint32)
            inside = inside & (places - first < end - first)
        return inside

    def indices(self) -> list[Any]:
        """The index of each element, along each dimension."""
        indices = list(self.origin)
        for axis, dim in enumerate(self.dims):
            indices[dim] = indices[dim] + indices_along(self.shape, axis)
        return indices


def span(start: Any, length: int) -> slice:
    """The slice `start : start + length`."""
    return slice(start, start + length)


def length_of(entry: slice) -> int | None:
    """The length of a slice that gives a tile, and None for one that gives a view."""
    if entry.step is not None:
        raise Misuse("a slice of an array takes no step; index it with a tile, such as 2 * arange")
    start = 0 if entry.start is None else entry.start
    for bound in (start, entry.stop):
        integer(0 if bound is None else bound, "the bound of a slice")
    if entry.stop is None:
        return None
    terms = combine_terms((entry.stop, 1), (start, -1))
    return terms[None] if terms.keys() == {None} and terms[None] > 0 else None


def _clamp(bound: Any, limit: Any, size: Any) -> Any:
    bound = integer(bound, "the bound of a slice")
    is_from_end = not isinstance(bound, Tile) and bound < 0
    return integer(clip(size + bound if is_from_end else bound, 0, limit), "a bound")
