"""Takes a builtin that no operator overloading reaches, and gives its form for run-time values."""

import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from mlir_nvgpu.arrays import dtypes
from mlir_nvgpu.lang.errors import Misuse
from mlir_nvgpu.lang.kinds import PYTHON_KINDS, DType, as_dtype, is_float
from mlir_nvgpu.lang.ops.debugging import formatted, print_values
from mlir_nvgpu.lang.ops.loops import Loop, run_time_range
from mlir_nvgpu.lang.ops.numeric.arithmetic import apply, where
from mlir_nvgpu.lang.ops.numeric.casts import cast, convert
from mlir_nvgpu.lang.ops.numeric.maths import INVERSES, fma
from mlir_nvgpu.lang.tile import FUNCTIONS, RunTime, Tile, has_whole_axes, is_number, kind_of


def _to_python(python_type: type, value: Tile) -> Tile:
    if value.shape:
        raise Misuse(
            f"a tile of shape {value.shape} is not one {python_type.__name__}; "
            "use any(), all(), np.where, or & and |"
        )
    return convert(value, PYTHON_KINDS[python_type])


def _to_numpy(dtype: DType, value: Any) -> Any:
    return value.astype(dtype) if has_whole_axes([value]) else cast(value, dtype)


def truth(value: Any) -> Any:
    return _to_python(bool, value) if isinstance(value, Tile) else bool(value)


def negate(value: Any) -> Any:
    return truth(value) == 0


def _all(values: Iterable[Any]) -> Any:
    return functools.reduce(operator.and_, map(truth, values), True)


def _any(values: Iterable[Any]) -> Any:
    return functools.reduce(operator.or_, map(truth, values), False)


def _is_sequence(value: Any) -> bool:
    return isinstance(value, tuple | list)


def equals(a: Any, b: Any) -> Any:
    if _is_sequence(a) and _is_sequence(b) and isinstance(a, list) == isinstance(b, list):
        return len(a) == len(b) and _all(map(equals, a, b))
    return operator.eq(*_comparable(a, b))


def differs(a: Any, b: Any) -> Any:
    if _is_sequence(a) and _is_sequence(b):
        return negate(equals(a, b))
    return operator.ne(*_comparable(a, b))


def _comparable(*pair: Any) -> Iterable[Any]:
    """An array's dtype is NumPy's, which would never equal PyTorch's."""
    if not any(isinstance(each, np.dtype) for each in pair):
        return pair
    return (dtypes.as_dtype(x) if repr(type(x)) == "<class 'torch.dtype'>" else x for x in pair)


def is_identical(a: Any, b: Any) -> Any:
    """Python has only one True and one False."""
    are_flags = all(is_number(each) and kind_of(each) == PYTHON_KINDS[bool] for each in (a, b))
    return a == b if are_flags else a is b


def _is_instance(value: Any, classes: Any) -> bool:
    """A run-time scalar is also what it would be in plain Python."""
    if isinstance(value, Tile) and not value.shape:
        example = value.dtype.type(0)
        if isinstance(example.item() if value.kind.weak else example, classes):
            return True
    return isinstance(value, classes)


def is_in(value: Any, values: Any) -> Any:
    if _is_run_time(value) or _is_run_time(values):
        return _any(equals(value, each) for each in values)
    return value in values


def _is_run_time(value: Any) -> bool:
    return any(map(_is_run_time, value)) if _is_sequence(value) else isinstance(value, RunTime)


def _either(condition: Any, a: Any, b: Any) -> Tile:
    """Only a Python int that is chosen has to fit the dtype of the other."""
    if kind_of(a) != kind_of(b) and not kind_of(condition).shape:
        if isinstance(a, Tile) and a.kind == PYTHON_KINDS[int]:
            a = where(condition, a, 0)
        if isinstance(b, Tile) and b.kind == PYTHON_KINDS[int]:
            b = where(condition, 0, b)
    return where(condition, a, b)


def _extreme(builtin: Any, is_better: Any, *values: Any, **options: Any) -> Any:
    candidates = list(values[0] if len(values) == 1 else values)
    if options or not _is_run_time(candidates):
        return builtin(candidates, **options)
    return functools.reduce(lambda best, new: _either(is_better(new, best), new, best), candidates)


def _whole(name: str) -> Callable[[Tile], Tile]:
    def whole(value: Tile) -> Tile:
        return _to_python(int, FUNCTIONS[name](value) if is_float(value.dtype) else value)

    return whole


def _round(value: Any, ndigits: Any = None) -> Any:
    if ndigits is None:
        return _whole("rint")(value)
    # Larger powers of ten are not floats.
    if not 0 <= operator.index(ndigits) <= 22:
        raise Misuse("on run-time values, round takes 0 to 22 digits; scale the value first")
    if not is_float(value.dtype):
        return value
    power = float(10**ndigits)
    scaled = value * power
    nearest = FUNCTIONS["rint"](scaled)
    if not value.kind.weak:
        return nearest / power  # as NumPy does
    # Python rounds the exact product, so what rounding took from that decides a seeming tie.
    lost = fma(value, power, -scaled)
    is_tie = (abs(scaled - nearest) == 0.5) & (lost != 0)
    nearest = where(is_tie, scaled + FUNCTIONS["copysign"](0.5, lost), nearest)
    rounded = FUNCTIONS["copysign"](nearest / power, value)
    return convert(where(abs(scaled) < 2.0**53, rounded, value), value.kind)


def _remainder(x: Any, y: Any) -> Any:
    """IEEE's: the distance from the nearest multiple of `y`, or from the even one of two."""
    size, step, kind = abs(x), abs(y), PYTHON_KINDS[float]
    below = apply("fmod", kind, size, step)
    above, is_odd = step - below, apply("fmod", kind, size, 2 * step) >= step
    nearest = where((below > above) | ((below == above) & is_odd), -above, below)
    return nearest * FUNCTIONS["copysign"](1.0, x)


def _log(x: Any, base: Any = None) -> Any:
    return FUNCTIONS["log"](x) if base is None else _log(x) / _log(base)


def _on_floats(function: Callable[..., Any]) -> Callable[..., Any]:
    """The functions of `math` compute in Python's floats, whatever they are given."""
    return lambda *values: function(
        *(_to_python(float, each) if isinstance(each, Tile) else float(each) for each in values)
    )


_AS_IN_NUMPY = (
    "cbrt copysign cos cosh erf exp exp2 expm1 fabs isfinite isinf isnan log10 log1p log2 sin sinh "
    "sqrt tan tanh"
)
_MATH: dict[str, Callable[..., Any]] = {
    **{name: FUNCTIONS[name] for name in _AS_IN_NUMPY.split()},
    **{f"a{name}": FUNCTIONS[f"arc{name}"] for name in INVERSES.split()},
    "log": _log,
    "pow": operator.pow,
    "remainder": _remainder,
}


_ALWAYS: dict[Any, Callable[..., Any]] = {
    print: print_values,
    # A range stays one, so that a loop over it is not unrolled.
    reversed: lambda items: items[::-1] if isinstance(items, range) else reversed(items),
    all: _all,
    any: _any,
    max: functools.partial(_extreme, max, operator.gt),
    min: functools.partial(_extreme, min, operator.lt),
}
_AT_RUN_TIME: dict[Any, Callable[..., Any]] = {
    **{each: functools.partial(_to_python, each) for each in PYTHON_KINDS},
    **{getattr(math, name): _whole(name) for name in ("floor", "ceil", "trunc")},
    **{getattr(math, name): _on_floats(function) for name, function in _MATH.items()},
    isinstance: _is_instance,
    str: lambda value: formatted(value, None, ""),
    round: _round,
    range: run_time_range,
    enumerate: lambda items, start=0: (Loop.enumerated if isinstance(items, Loop) else enumerate)(
        items, start
    ),
    len: lambda value: value.shape[0] if getattr(value, "shape", ()) else len(value),
}


def replacement_for(function: Any, arguments: list[Any]) -> Any:
    """What to call in place of `function`."""
    is_builtin = isinstance(function, type | type(len))
    if is_builtin and function in _ALWAYS:
        return _ALWAYS[function]
    if not is_builtin or not any(isinstance(each, RunTime) for each in arguments):
        return function
    if function in _AT_RUN_TIME:
        return _AT_RUN_TIME[function]
    if isinstance(function, type) and issubclass(function, np.generic):
        return functools.partial(_to_numpy, as_dtype(function))
    return function
