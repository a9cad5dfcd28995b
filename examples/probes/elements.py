"""Element types under their PTX, MLIR and NumPy names."""

from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from support import Array


@dataclass(frozen=True)
class Element:
    mlir: str
    dtype: type[Any]
    bits: int

    @property
    def is_integer(self) -> bool:
        return np.issubdtype(self.dtype, np.integer)

    @property
    def per_register(self) -> int:
        return max(1, 32 // self.bits)

    def bytes(self, count: int) -> int:
        return count * self.bits // 8

    def random(self, random: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """Any integers, or floats so plain that their products and sums are exact in any order."""
        if not self.is_integer:
            return random.integers(-4, 5, shape).astype(self.dtype)
        low = 0 if np.issubdtype(self.dtype, np.unsignedinteger) else -(1 << self.bits - 1)
        return random.integers(low, low + (1 << self.bits), shape, dtype=self.dtype)

    def addends(self, random: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """Values for an accumulator to start from, far from overflow."""
        return random.integers(-100, 101, shape).astype(self.dtype)

    def pack(self, values: Array) -> Array:
        """The bytes of each row, with 4-bit values two to a byte and the first one low."""
        raw = np.ascontiguousarray(values).view(np.uint8)
        return raw[..., ::2] & 15 | raw[..., 1::2] << 4 if self.bits == 4 else raw


ELEMENTS = {
    "f16": Element("f16", np.float16, 16),
    "bf16": Element("bf16", ml_dtypes.bfloat16, 16),
    "tf32": Element("f32", np.float32, 32),
    "f32": Element("f32", np.float32, 32),
    "f64": Element("f64", np.float64, 64),
    "e4m3": Element("f8E4M3FN", ml_dtypes.float8_e4m3fn, 8),
    "e5m2": Element("f8E5M2", ml_dtypes.float8_e5m2, 8),
    "s4": Element("i4", np.int8, 4),
    "u4": Element("ui4", np.uint8, 4),
    "s8": Element("i8", np.int8, 8),
    "u8": Element("ui8", np.uint8, 8),
    "s16": Element("i16", np.int16, 16),
    "u16": Element("ui16", np.uint16, 16),
    "s32": Element("i32", np.int32, 32),
    "u32": Element("ui32", np.uint32, 32),
    "s64": Element("i64", np.int64, 64),
    "u64": Element("ui64", np.uint64, 64),
}
