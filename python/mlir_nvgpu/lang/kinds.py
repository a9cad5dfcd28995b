"""The types of run-time values, and NumPy's rules for mixing them."""

import functools
from typing import Any, NamedTuple

import numpy as np

from mlir_nvgpu.arrays.storage import stored_element
from mlir_nvgpu.lang.ir.builder import Misuse

DType = np.dtype[Any]
Shape = tuple[int, ...]

BOOL, INT32, INT64, FLOAT32, FLOAT64 = map(np.dtype, ("bool", "int32", "int64", "f4", "f8"))


@functools.cache
def element_type(dtype: DType) -> str:
    try:
        return "i1" if dtype == BOOL else stored_element(dtype)
    except TypeError as error:
        raise Misuse(str(error)) from None


def as_dtype(dtype: Any) -> DType:
    checked: DType = np.dtype(dtype)
    element_type(checked)
    return checked


def is_float(dtype: DType) -> bool:
    return dtype.kind not in "biu"


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "iu"


def category(dtype: DType) -> int:
    """Booleans, integers and floats, in the order in which they absorb one another."""
    return 2 if is_float(dtype) else int(dtype != BOOL)


def matrix_shape(shape: Shape) -> tuple[int, int]:
    """The dialect's tiles all have two axes."""
    rows, columns = (1, 1, *shape)[-2:]
    return rows, columns


def tensor_type(shape: Shape, dtype: DType) -> str:
    rows, columns = matrix_shape(shape)
    return f"tensor<{rows}x{columns}x{element_type(dtype)}>"


class Kind(NamedTuple):
    """A `weak` scalar is one of Python's own numbers, which takes the dtype of what it meets."""

    dtype: DType
    shape: Shape = ()
    weak: bool = False

    @property
    def ir(self) -> str:
        return tensor_type(self.shape, self.dtype) if self.shape else element_type(self.dtype)

    def __str__(self) -> str:
        if self.weak:
            return ("bool", "int", "float")[category(self.dtype)]
        return f"{self.dtype}{list(self.shape) if self.shape else ''}"


PYTHON_KINDS = {
    bool: Kind(BOOL, weak=True),
    int: Kind(INT64, weak=True),
    float: Kind(FLOAT64, weak=True),
}


@functools.lru_cache(maxsize=4096)
def promote(*kinds: Kind) -> Kind:
    """The kind of the result of arithmetic on these."""
    shape = broadcast_shapes(*(kind.shape for kind in kinds))
    widest = max((kind.dtype for kind in kinds if kind.weak), key=category, default=BOOL)
    strong = [kind.dtype for kind in kinds if not kind.weak]
    if not strong:
        return Kind(widest, weak=True)
    dtype = functools.reduce(_promote_dtypes, strong)
    return Kind(widest if category(widest) > category(dtype) else dtype, shape)


def _promote_dtypes(a: DType, b: DType) -> DType:
    # NumPy's own promotion knows little about bf16 and fp8, but its ufuncs do.
    return a if a == b else np.add.resolve_dtypes((a, b, None))[-1]


def broadcast_shapes(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(str(shape) for shape in shapes if shape)
        raise Misuse(f"the shapes {listed} cannot be broadcast together") from None
