"""`ops.matmul`: checks a call, and finds the payload and the recipes for it."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from mlir_nvgpu import schedules
from mlir_nvgpu.arrays.array import Array
from mlir_nvgpu.arrays.dtypes import as_dtype, dtype_name, dtype_named, epsilon
from mlir_nvgpu.arrays.storage import Storage, stored_element
from mlir_nvgpu.ops.broadcasting import Axis, join_axes, spread, tidy_view
from mlir_nvgpu.ops.gemm.activations import ACTIVATIONS
from mlir_nvgpu.ops.gemm.payload import NUMBER_DTYPES, Input, MatmulVariant
from mlir_nvgpu.ops.op import Op
from mlir_nvgpu.ops.tasks import Operand, Task, fresh, viewed
from mlir_nvgpu.schedules.recipe import Recipe, size_class
from mlir_nvgpu.schedules.recipes import rank_recipes

# The dtypes that can be multiplied with each other.
_FAMILIES = (
    {"float16"},
    {"bfloat16"},
    {"float32"},
    {"float64"},
    {"float8_e4m3fn", "float8_e5m2"},
    {"int8", "uint8"},
)
_MAX_BATCH_AXES = 3  # a tensor map has five axes


class Matmul(Op):
    name = "matmul"
    operand_names = ("a", "b", "scale_a", "scale_b", "bias", "residual")
    setting_names = ("activation", "dtype", "tf32", "fast_sums")
    config_type = Recipe

    def __call__(
        self,
        a: Any,
        b: Any,
        *,
        scale_a: Any = None,
        scale_b: Any = None,
        bias: Any = None,
        activation: str | None = None,
        residual: Any = None,
        dtype: Any = None,
        tf32: bool = False,
        fast_sums: bool = False,
        config: Recipe | None = None,
    ) -> Any:
        """`activation((a @ b) * scale_a * scale_b + bias) + residual`, as a new array of `dtype`.

        Batch axes, and the four optional operands, broadcast as in NumPy. `activation` is "relu",
        "gelu", "gelu_tanh" or "silu". float32 runs as three tf32 products, or as one with `tf32`.
        With `fast_sums`, Hopper keeps only about 14 bits of the sums of fp8.
        """
        return self._call(
            (a, b, scale_a, scale_b, bias, residual), (activation, dtype, tf32, fast_sums), config
        )

    def _task(self, operands: dict[str, Operand], *settings: Any) -> Task:
        return _MatmulTask(operands, *settings)


def _result_shape(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...]:
    if min(len(a), len(b)) < 2:
        raise ValueError(
            f"a has the shape {a} and b {b}, but each needs two axes or more; "
            "make a vector a row with a[None] or a column with b[:, None]"
        )
    if a[-1] != b[-2]:
        raise ValueError(f"a of shape {a} has {a[-1]} columns, but b of shape {b} has {b[-2]} rows")
    # NumPy's `broadcast_shapes` takes no symbols.
    pairs = [*itertools.zip_longest(a[-3::-1], b[-3::-1], fillvalue=1)][::-1]
    if any(m != 1 and n != 1 and m != n for m, n in pairs):
        raise ValueError(f"the batch axes of a {a} and of b {b} do not broadcast")
    return (*(n if m == 1 else m for m, n in pairs), a[-2], b[-1])


def default_dtype(dtypes: list[np.dtype[Any]], activation: str | None) -> np.dtype[Any]:
    """Of the result, from those of the operands, A's first."""
    a = dtypes[0]
    if a.kind in "iu":
        fit = all(each.kind in "biu" and np.can_cast(each, np.int32) for each in dtypes)
        return np.dtype(np.int32 if fit and activation in (None, "relu") else np.float32)
    return dtype_named("bfloat16") if a.itemsize == 1 else a


class _MatmulTask(Task):
    variant: MatmulVariant

    def __init__(
        self,
        operands: dict[str, Operand],
        activation: str | None,
        dtype: Any,
        tf32: bool,
        fast_sums: bool,
    ) -> None:
        a, b = operands["a"], operands["b"]
        if not isinstance(a, Array) or not isinstance(b, Array):
            raise TypeError("a and b must be arrays")
        if not any({dtype_name(a.dtype), dtype_name(b.dtype)} <= family for family in _FAMILIES):
            known = "; ".join(" or ".join(sorted(family)) for family in _FAMILIES)
            raise TypeError(f"a is {a.dtype} and b is {b.dtype}, but both must be one of: {known}")
        for name, each in operands.items():
            if isinstance(each, Array) and each.dtype == bool:
                raise TypeError(f"{name} is an array of bool, but must hold numbers; use astype")
        shape = _result_shape(a.shape, b.shape)
        _check_scales(operands)
        self.shape, self.dtype = shape, _choose_dtype(operands, activation, dtype)
        operands = {**operands, "out": fresh(shape, self.dtype)}
        arrays = {name: each for name, each in operands.items() if isinstance(each, Array)}
        axes = _lay_out(arrays, shape)
        if len(axes) - 2 > _MAX_BATCH_AXES:
            raise ValueError(
                f"the strides and the broadcasts of {shape[:-2]} leave {len(axes) - 2} separate "
                f"batch axes, but the limit is {_MAX_BATCH_AXES}; pass contiguous copies"
            )
        # Loops are numbered as the axes are, and the last one runs along K.
        depth = Axis(a.shape[-1], {"a": a.byte_strides[-1], "b": b.byte_strides[-2]})
        loops = [*axes, depth]
        inputs: list[Input] = []
        self.views = views = []
        for name, operand in operands.items():
            view = None
            if isinstance(operand, Array):
                used = _used_loops(name, axes)
                sizes = [loops[loop].size for loop in used]
                view = tidy_view(operand, sizes, [loops[loop].strides[name] for loop in used])
                inputs.append(Input(name, Storage.of(viewed(operand, view)), used))
            elif operand is not None:
                inputs.append(Input(name, type(operand), ()))
            views.append(view)
        self.sizes = tuple(loop.size for loop in loops)
        tf32 = bool(tf32) and a.dtype == np.float32
        is_fp8 = dtype_name(a.dtype).startswith("float8")
        self.variant = MatmulVariant(tuple(inputs), activation, tf32, bool(fast_sums) and is_fp8)
        noise = 2**-7 if self.variant.fast_sums else 2**-10 if is_fp8 else 1e-4
        self.tolerance = max(2 * epsilon(self.dtype), noise * (self.dtype.kind != "i"))

    @staticmethod
    def class_of(sizes: tuple[int, ...]) -> tuple[int, ...]:
        return (*sizes[:-3], size_class(sizes[-3]), size_class(sizes[-2]), sizes[-1])

    @staticmethod
    def rank(
        variant: MatmulVariant,
        sizes: tuple[int, ...],
        target: schedules.Target,
        multiprocessors: int,
    ) -> Iterator[Recipe]:
        return rank_recipes(target, *variant.describe(sizes, multiprocessors))


def _check_scales(operands: dict[str, Operand]) -> None:
    """Broadcasting alone would let a vector meant for the rows of a square result scale columns."""
    for name, axis, each in (("scale_a", -1, "row of a"), ("scale_b", -2, "column of b")):
        scale = operands[name]
        if isinstance(scale, Array) and (1, 1, *scale.shape)[axis] != 1:
            form = "(M, 1)" if name == "scale_a" else "(1, N)"
            raise ValueError(
                f"{name} has the shape {scale.shape}, but must hold one number, "
                f"or one for each {each} in the shape {form}"
            )


def _lay_out(arrays: dict[str, Array], shape: tuple[int, ...]) -> list[Axis]:
    along_k = {"a": -1, "b": -2}
    strides = {}
    for name, array in arrays.items():
        sizes = list(array.shape)
        if name in along_k:
            sizes[along_k[name]] = 1
        strides[name] = spread(name, array._replace(shape=tuple(sizes)), shape)
    return join_axes(shape, strides)


def _used_loops(name: str, axes: list[Axis]) -> tuple[int, ...]:
    m, n, k = range(len(axes) - 2, len(axes) + 1)
    varying = [loop for loop, axis in enumerate(axes) if axis.strides[name]]
    if name == "out":
        return tuple(range(k))
    if name == "a":
        # A batch loop needs A or B to run along it.
        return (
            *(loop for loop in range(m) if loop in varying or not axes[loop].strides["b"]),
            m,
            k,
        )
    return (*(loop for loop in varying if loop < m), k, n) if name == "b" else tuple(varying)


def _choose_dtype(
    operands: dict[str, Operand], activation: str | None, dtype: Any
) -> np.dtype[Any]:
    if activation not in (None, *ACTIVATIONS):
        raise ValueError(f"activation is {activation!r}, but must be one of {tuple(ACTIVATIONS)}")
    dtypes = [
        each.dtype if isinstance(each, Array) else NUMBER_DTYPES[type(each)]
        for each in operands.values()
        if each is not None
    ]
    if dtypes[0] == np.float64 and activation not in (None, "relu"):
        raise ValueError(f"{activation} is as accurate as float32 only, so it takes no float64")
    default = default_dtype(dtypes, activation)
    try:
        result = default if dtype is None else as_dtype(dtype)
        is_float = not stored_element(result).startswith("i")
    except TypeError as error:
        raise TypeError(f"dtype is {dtype!r}: {error}") from None
    if result == default or is_float:
        return result
    raise TypeError(
        f"dtype is {result}, but must be a float, or int32 if all operands are integers "
        "and the activation is None or relu"
    )
