"""What a function needs of the arrays that it writes, as the attributes of its arguments say."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from mlir_nvgpu.arrays.array import Array
from mlir_nvgpu.arrays.overlap import are_same, overlap, overlaps_itself
from mlir_nvgpu.errors import KernelError


class OverlapError(KernelError, ValueError):
    """A bad argument, and a failed assertion where compiled host code makes the same check."""


class Apart(NamedTuple):
    written: int
    other: int
    may_be_same: bool


class Contract(NamedTuple):
    """Arguments go by their positions."""

    written: tuple[int, ...] = ()
    distinct: tuple[int, ...] = ()  # those of them whose elements must not share memory
    apart: tuple[Apart, ...] = ()
    same: tuple[tuple[int, int], ...] = ()  # two that the code takes to be one array

    def check(self, arrays: Mapping[int, Array], name: Callable[[int], str]) -> None:
        """An array that is left out is a new one, which needs no check."""
        for position in filter(arrays.__contains__, self.written):
            array, is_distinct = arrays[position], position in self.distinct
            # Thread-level code may leave it alone, and a write to a host array would be found.
            if not array.writable and (array.on_gpu or is_distinct):
                raise ValueError(
                    f"{name(position)} is written, but the array is read-only or immutable; "
                    "pass a writable array, or have the function return a new one"
                )
            if is_distinct and overlaps_itself(array):
                raise ValueError(
                    f"{name(position)} is written, but at the shape {array.shape} and strides of "
                    f"{array.byte_strides} bytes its elements share memory; pass a contiguous copy"
                )
        for position, other, may_be_same in self.apart:
            a, b = arrays.get(position), arrays.get(other)
            if a and b and overlap(a, b, unless_same=may_be_same):
                problem = f"{name(position)} is written, and overlaps {name(other)}; pass a copy"
                raise OverlapError("assertion", problem)
        for position, other in self.same:
            if not are_same(arrays[position], arrays[other]):
                raise ValueError(f"{name(position)} must be the same array as {name(other)}")
