"""Takes a call of a kernel that `torch.compile` is tracing, and records it as a custom op."""

import hashlib
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from mlir_nvgpu.arrays.array import as_array
from mlir_nvgpu.arrays.dtypes import as_dtype, dtype_name, dtype_of
from mlir_nvgpu.arrays.types import MemRefType
from mlir_nvgpu.lang.compiled import Compiled
from mlir_nvgpu.lang.parameters import constant_key

_SYMBOLS = torch.SymInt, torch.SymFloat, torch.SymBool
_SCHEMA_TYPES = {bool: "bool", int: "SymInt", float: "float", type(None): "Tensor?"}

# A graph holds only plain values, so kernels and other constants go by their numbers here.
_objects: list[Any] = []
_ops: dict[Any, Any] = {}


def call(launcher: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """`torch.compile` traces this function."""
    named = [(name, _packed(value)) for name, value in keywords.items()]
    results = _record(_number_of(launcher), list(arguments), named)
    return tuple(results) if len(results) > 1 else results[0] if results else None


def _packed(value: Any) -> tuple[str, Any]:
    if value is None or isinstance(value, (int, float, str, torch.dtype, torch.Tensor)):
        return "plain", value
    if type(value) is tuple:
        return "tuple", [_packed(each) for each in value]
    return "object", _number_of(value)


def _unpacked(form: str, value: Any) -> Any:
    if form == "tuple":
        return tuple(_unpacked(*each) for each in value)
    return _objects[value] if form == "object" else _pinned(value)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _number_of(value: Any) -> int:
    if not any(each is value for each in _objects):
        _objects.append(value)
    return [each is value for each in _objects].index(True)


def _pinned(value: Any) -> Any:
    """Its value, for which alone the graph then holds."""
    return value.node.pytype(value) if isinstance(value, _SYMBOLS) else value


def _example(value: Any) -> Any:
    """A number as it is in this call, or an array of the tensor's layout that has no memory."""
    if not isinstance(value, torch.Tensor):
        return value.node.hint if isinstance(value, _SYMBOLS) else value
    element: NDArray[Any] = np.empty(1, f"u{value.element_size()}")
    strides = [_example(stride) * element.itemsize for stride in value.stride()]
    return as_strided(element, [*map(_example, value.shape)], strides).view(as_dtype(value.dtype))


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _record(number: int, arguments: list[Any], named: list[Any]) -> list[Any]:
    launcher = _objects[number]
    arguments, constants = launcher.bind(arguments, {name: _unpacked(*v) for name, v in named})
    examples = [*map(_example, arguments)]
    compiled = launcher.compile(*examples, **constants)
    given = [at for at, each in enumerate(arguments) if each is not None]
    written = tuple(given[at] for at in compiled.contract.written)
    shapes = compiled.result_shapes
    if None in shapes or (shapes and compiled.plan is None):
        raise TypeError(
            f"under torch.compile, {launcher.__name__} can return only arrays, and only if it has "
            "no run-time control flow outside its grids; pass it an array to write instead"
        )
    sizes = _result_sizes(compiled, [examples[at] for at in given]) if shapes else []
    # For each result, the argument that it is, or None if it is new.
    aliases = tuple(given[each] if isinstance(each, int) else None for each in sizes)
    names = dict(zip(compiled.parameter_names, given, strict=True))
    new = []
    for shape, own, result in zip(shapes, sizes, compiled.signature.results, strict=True):
        if isinstance(own, int):
            continue
        if None in shape:
            # The host computes a size, so the graph holds only for these arguments.
            for each in arguments:
                for size in each.shape if isinstance(each, torch.Tensor) else [each]:
                    if isinstance(size, torch.SymInt):
                        _pinned(size)
            shape = own
        axes = tuple((names[n[0]], n[1]) if isinstance(n, tuple) else n for n in shape)
        new.append((axes, getattr(torch, dtype_name(dtype_of(result.element)))))
    types = tuple(_SCHEMA_TYPES.get(type(each), "Tensor") for each in examples)
    settings = tuple((name, constant_key(value)) for name, value in constants.items())
    form = types, written, aliases, tuple(new)
    if (key := (number, settings, form)) not in _ops:
        _ops[key] = _define(launcher, constants, *form)
    made = _ops[key](*arguments)
    rest = iter(made if len(new) > 1 else [made])
    return [next(rest) if at is None else arguments[at] for at in aliases]


def _result_sizes(compiled: Compiled, examples: list[Any]) -> list[Any]:
    """For each result its shape, or the position of the argument that it is. Nothing runs."""
    signature = compiled.signature
    values: list[Any] = []
    for kind, each in zip(signature.parameters, compiled.with_counts(examples), strict=True):
        if isinstance(kind, MemRefType):
            values.append(kind.describe(as_array(each)))
        else:
            number = kind.from_python(each)
            values.append(kind.to_bits(number) if kind.is_float else number)
    runner: Any = SimpleNamespace(launch=id, free=id, allocate=lambda buffer: 1 << 20)
    assert compiled.plan is not None
    results = compiled.plan.run(values, runner)
    return [values.index(each) if each in values else each.sizes for each in results]


def _define(
    launcher: Any,
    constants: dict[str, Any],
    types: tuple[str, ...],
    written: tuple[int, ...],
    aliases: tuple[int | None, ...],
    new: tuple[Any, ...],
) -> Any:
    def returned(tensors: list[Any]) -> Any:
        return tensors[0] if len(tensors) == 1 else tuple(tensors) or None

    def run(*arguments: Any) -> Any:
        results = launcher.run(arguments, constants)
        listed = results if len(aliases) > 1 else [results]
        return returned([each for each, at in zip(listed, aliases, strict=False) if at is None])

    def feign(*arguments: Any) -> Any:
        model = next(each for each in arguments if isinstance(each, torch.Tensor))
        return returned(
            [
                model.new_empty(
                    [arguments[n[0]].shape[n[1]] if isinstance(n, tuple) else n for n in axes],
                    dtype=dtype,
                )
                for axes, dtype in new
            ]
        )

    parameters = (f"{kind}{f'(m{at}!)' * (at in written)} a{at}" for at, kind in enumerate(types))
    schema = f"({', '.join(parameters)}) -> ({', '.join(['Tensor'] * len(new))})"
    # PyTorch's caches know an op by its name, so that must tell all that they assume of it.
    digest = hashlib.sha256(repr((schema, aliases, new)).encode()).hexdigest()[:16]
    name = f"mlir_nvgpu::kernel_{len(_ops)}_{digest}"
    op = torch.library.custom_op(
        name, run, mutates_args=[f"a{at}" for at in written], schema=schema
    )
    op.register_fake(feign)
    return op
