"""MLIR's scalar and memref types as plain data, and the Python values that fit them."""

import numbers
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from mlir_nvgpu.arrays.array import Array, host_bytes, row_major_strides
from mlir_nvgpu.arrays.dtypes import FLOATS, INTEGERS, dtype_of, dtypes_of, round_to


def wrap(value: int, width: int) -> int:
    """The low `width` bits of `value`, read as two's complement."""
    half = 1 << (width - 1)
    return ((value + half) & (2 * half - 1)) - half


@dataclass(frozen=True)
class ScalarType:
    """An integer, held as a signed Python int, or a float, held as a NumPy scalar."""

    name: str

    @staticmethod
    def named(name: str) -> "ScalarType | None":
        return ScalarType(name) if name in FLOATS or name in INTEGERS else None

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtype_of(self.name)

    @property
    def is_float(self) -> bool:
        return self.name in FLOATS

    @property
    def width(self) -> int:
        return 1 if self.name == "i1" else 8 * self.dtype.itemsize

    def from_python(self, value: Any) -> Any:
        if self.is_float:
            if not isinstance(value, numbers.Real) and type(value).__name__ not in FLOATS.values():
                raise TypeError(f"expected a number for {self.name}, not {type(value).__name__}")
            return round_to(self.dtype, value)
        if not isinstance(value, numbers.Integral | np.bool_):
            raise TypeError(f"expected an integer for {self.name}, not {type(value).__name__}")
        number, width = int(value), self.width
        low = 0 if self.name.startswith("ui") else -(1 << (width - 1))
        high = 1 << (width - self.name.startswith("si"))
        if not low <= number < high:
            raise ValueError(f"{number} does not fit in {self.name}")
        return wrap(number, width)

    def to_python(self, value: Any) -> int | float:
        if self.is_float:
            return float(value)
        if self.name == "i1":
            return bool(value & 1)
        return operator.index(value) % (1 << self.width) if self.name[0] == "u" else int(value)

    def to_bits(self, value: Any) -> int:
        """The signed integer with the bytes that `value` has in memory."""
        if self.is_float:
            return int.from_bytes(value.tobytes(), "little", signed=True)
        return int(value & 1 if self.name == "i1" else value)

    def from_bytes(self, data: bytes) -> Any:
        if self.is_float:
            return np.frombuffer(data, self.dtype)[0]
        return wrap(int.from_bytes(data, "little"), self.width)

    def __str__(self) -> str:
        return self.name


class MemRef(NamedTuple):
    """A memref at run time. The offset and the strides count elements."""

    base: int
    offset: int
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    itemsize: int

    @property
    def address(self) -> int:
        return self.base + self.offset * self.itemsize

    def as_array(self) -> Array:
        """With elements that are only bytes."""
        strides = tuple([stride * self.itemsize for stride in self.strides])
        dtype = np.dtype(f"V{self.itemsize}")
        return Array(self.address, dtype, self.sizes, strides, True, None)

    def span(self) -> tuple[int, int]:
        return self.as_array().span()

    def as_numpy(self, dtype: DTypeLike) -> NDArray[Any]:
        """A view of a memref that is in host memory."""
        start, end = self.span()
        if start == end:
            return np.empty(self.sizes, dtype)
        memory = host_bytes(start, end - start)
        strides = [stride * self.itemsize for stride in self.strides]
        return np.ndarray(self.sizes, dtype, memory, self.address - start, strides)

    def fields(self) -> tuple[int, ...]:
        """The descriptor that compiled code takes, one 64-bit field after another."""
        return (self.base, self.base, self.offset, *self.sizes, *self.strides)


@dataclass(frozen=True)
class MemRefType:
    """None stands for whatever is dynamic: a size, a stride, the offset, or the whole shape."""

    text: str
    element: str
    shape: tuple[int | None, ...] | None
    strides: tuple[int | None, ...] | None  # None is row-major, at any size
    offset: int | None
    aligned_axis: int | None = None  # the unit stride of an argument with `nvgpu.aligned_rows`

    def describe(self, array: Array) -> MemRef:
        """The memref for `array` at its own address, once it is known to fit this type."""
        dtypes = dtypes_of(self.element)
        if array.dtype not in dtypes:
            expected = " or ".join(map(str, dtypes))
            raise TypeError(f"{self} needs an array of {expected}, not {array.dtype}")
        strides = self.fit(array.shape, array.element_strides())
        itemsize, offset = array.dtype.itemsize, self.offset or 0
        if self.aligned_axis is not None and not has_aligned_rows(array, self.aligned_axis):
            raise ValueError(
                "nvgpu.aligned_rows promises that the address, the length of a row and the other "
                f"strides are positive multiples of 16 bytes, but the shape is {array.shape}, the "
                f"strides {array.byte_strides}, and the address {array.address:#x}"
            )
        return MemRef(array.address - offset * itemsize, offset, array.shape, strides, itemsize)

    def covers(self, other: "MemRefType") -> bool:
        """Whether every memref of the other type is, as it stands, one of this type."""
        if self.shape is None or other.shape is None or self.strides is None:
            return self.shape is None
        strides = other.strides or (*[None] * (len(other.shape) - 1), 1)[: len(other.shape)]
        statics = (*self.shape, *self.strides, self.offset)
        return _agree(statics, (*other.shape, *strides, other.offset))

    def fit(self, sizes: tuple[int, ...], strides: tuple[int, ...]) -> tuple[int, ...]:
        """Checks a layout against this type, and returns its strides as the type spells them."""
        if self.shape is None:
            return strides
        if len(sizes) != len(self.shape) or not _agree(self.shape, sizes):
            raise ValueError(f"{self} does not take the shape {sizes}")
        if self.strides is None:
            wanted = row_major_strides(sizes)
        else:
            pairs = zip(self.strides, strides, strict=True)
            wanted = tuple([given if static is None else static for static, given in pairs])
        # No step is ever taken along a dimension of size one, or in an empty array.
        if wanted == strides or 0 in sizes:
            return wanted
        if any(size > 1 and a != b for size, a, b in zip(sizes, wanted, strides, strict=True)):
            raise ValueError(
                f"{self} needs the strides {wanted} at shape {sizes}, not {strides} "
                "(in elements); pass a contiguous copy, or give the memref a strided layout"
            )
        return wanted

    def __str__(self) -> str:
        return self.text


def has_aligned_rows(array: Array, unit_axis: int) -> bool:
    spans = list(array.byte_strides)
    spans[unit_axis] = array.shape[unit_axis] * array.dtype.itemsize
    if 0 in array.shape or array.address % 16:
        return False
    return all(span > 0 and span % 16 == 0 for span in spans)


def _agree(static: Sequence[int | None], given: Sequence[int | None]) -> bool:
    # Each call runs this for each array, and `all` over a generator takes twice as long.
    for a, b in zip(static, given, strict=True):  # noqa: SIM110
        if a is not None and a != b:
            return False
    return True
