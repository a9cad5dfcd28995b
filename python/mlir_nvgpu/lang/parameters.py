"""Takes a parameter's annotation and its argument, and gives what the kernel is compiled for."""

import inspect
import numbers
import typing
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from mlir_nvgpu.arrays import array as arrays
from mlir_nvgpu.arrays.storage import Storage
from mlir_nvgpu.lang.errors import Misuse
from mlir_nvgpu.lang.kinds import BOOL, PYTHON_KINDS, DType, Kind, as_dtype, is_float, is_integer
from mlir_nvgpu.lang.ops.memory.arrays import Array
from mlir_nvgpu.lang.tile import is_number, kind_of


class Parameter(NamedTuple):
    """With no annotation it takes any array or number, and None as a constant."""

    name: str
    is_array: bool | None = None
    kind: Kind | None = None
    dtype: DType | None = None
    rank: int | None = None
    is_optional: bool = True

    @staticmethod
    def annotated(name: str, annotation: Any) -> "Parameter":
        if annotation in (inspect.Parameter.empty, Any):
            return Parameter(name)
        choices = typing.get_args(annotation)
        if len(choices) == 2 and type(None) in choices:
            [other] = set(choices) - {type(None)}
            return Parameter.annotated(name, other)._replace(is_optional=True)
        base = typing.get_origin(annotation) or annotation
        if isinstance(base, type) and issubclass(base, Array):
            dtype = as_dtype(choices[0]) if choices and choices[0] is not Any else None
            return Parameter(name, True, None, dtype, base.rank, is_optional=False)
        if annotation in PYTHON_KINDS:
            return Parameter(name, False, PYTHON_KINDS[annotation], is_optional=False)
        if isinstance(annotation, type) and issubclass(annotation, np.generic):
            return Parameter(name, False, Kind(as_dtype(annotation)), is_optional=False)
        raise Misuse(
            f"{name} is annotated with {annotation!r}, but a run-time parameter is an Array, a "
            "Vector, a Matrix, int, float, bool or a NumPy scalar type; constants go after `*`"
        )

    def specialize(self, value: Any) -> tuple[Storage | Kind | None, arrays.Array | None]:
        """What to compile for, and the description of `value` if it is an array."""
        if value is None and self.is_optional:
            return None, None
        if self.is_array or (self.is_array is None and not is_number(value)):
            array = arrays.as_array(value)
            return self._storage(array), array
        if not is_number(value):
            raise TypeError(f"expected {self.kind}, not {type(value).__name__}")
        kind = self.kind or kind_of(value)
        if not is_float(kind.dtype):
            _check_integer(value, kind)
        return kind, None

    def _storage(self, array: arrays.Array) -> Storage:
        rank = len(array.shape)
        if self.dtype is not None and array.dtype != self.dtype:
            raise TypeError(f"expected an array of {self.dtype}, not {array.dtype}")
        if self.rank not in (None, rank):
            raise ValueError(f"expected an array with ndim {self.rank}, not of shape {array.shape}")
        as_dtype(array.dtype)
        return Storage.of(array)


def _check_integer(value: Any, kind: Kind) -> None:
    if not isinstance(value, numbers.Integral | np.bool_):
        raise TypeError(f"expected {kind}, not {type(value).__name__}")
    limits = np.iinfo(kind.dtype) if is_integer(kind.dtype) else None
    if not (limits.min <= int(value) <= limits.max if limits else value in (0, 1)):
        raise ValueError(f"{value} does not fit in {BOOL if limits is None else kind.dtype}")


def constant_key(value: Any) -> Any:
    """Tells apart what Python finds equal but compiles differently, such as 1, 1.0 and True."""
    if isinstance(value, tuple | list):
        return type(value), *map(constant_key, value)
    if isinstance(value, float | np.floating):
        return type(value), repr(value)
    if hasattr(value, "__dataclass_fields__") and not isinstance(value, type):
        return type(value), *(constant_key(getattr(value, n)) for n in value.__dataclass_fields__)
    if not isinstance(value, Hashable):
        raise TypeError(f"a constant must be hashable, which a {type(value).__name__} is not")
    return type(value), value
