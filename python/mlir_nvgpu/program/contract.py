"""What a function needs of the arrays that it writes, beyond their types."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from mlir_nvgpu.devices.arrays import Array
from mlir_nvgpu.devices.overlap import are_same, overlap, overlaps_itself

Pair = tuple[int, int]


class Contract(NamedTuple):
    """Arguments go by their positions."""

    written: tuple[int, ...] = ()
    apart: tuple[Pair, ...] = ()  # one that is written, and one that it must not overlap
    same: tuple[Pair, ...] = ()  # two that the code takes to be one array

    def check(self, arrays: Mapping[int, Array], name: Callable[[int], str]) -> None:
        for position in self.written:
            array = arrays[position]
            if not array.writable:
                raise ValueError(
                    f"{name(position)} is written, but the array is read-only; pass a writable copy"
                )
            if overlaps_itself(array):
                raise ValueError(
                    f"{name(position)} is written, but at the shape {array.shape} and strides of "
                    f"{array.byte_strides} bytes its elements share memory; pass a contiguous copy"
                )
        for position, other in self.apart:
            if overlap(arrays[position], arrays[other]):
                raise ValueError(
                    f"{name(position)} is written, and overlaps {name(other)}; pass a copy"
                )
        for position, other in self.same:
            if not are_same(arrays[position], arrays[other]):
                raise ValueError(f"{name(position)} must be the same array as {name(other)}")
