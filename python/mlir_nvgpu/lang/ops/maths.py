"""Elementwise functions of floats."""

from functools import partial
from typing import Any

import numpy as np

from mlir_nvgpu.lang.ir.builder import Misuse
from mlir_nvgpu.lang.kinds import FLOAT32, FLOAT64, is_float, is_integer
from mlir_nvgpu.lang.ops.arithmetic import apply, common_kind, widened
from mlir_nvgpu.lang.tile import Tile, implements, kind_of

_SAME_NAME = "exp exp2 expm1 log log2 log10 log1p sqrt cbrt sin cos tan sinh cosh tanh copysign"
INVERSES = "sin cos tan tan2 sinh cosh tanh"


def _function(op: str, *operands: Any, flags: str = "") -> Any:
    kind = common_kind(*operands)
    if not is_float(kind.dtype):
        dtypes = [kind.dtype if each.weak else each.dtype for each in map(kind_of, operands)]
        floats = [np.promote_types(each, FLOAT64 if kind.weak else "f2") for each in dtypes]
        kind = kind._replace(dtype=np.result_type(*floats))
    if flags and kind.dtype.itemsize > FLOAT32.itemsize:
        raise Misuse(f"the fast functions take float32 or narrower, not {kind}; use astype")
    return widened(partial(apply, op, flags=flags), kind, *operands)


def _round(op: str, value: Tile) -> Any:
    return _function(op, value) if is_float(value.dtype) else value


def _is_finite(value: Tile) -> Any:
    if not is_float(value.dtype):
        return value == value
    return (value > -np.inf) & (value < np.inf)


for _name in _SAME_NAME.split():
    implements(_name)(partial(_function, f"math.{_name}"))
for _name in INVERSES.split():
    implements(f"arc{_name}")(partial(_function, f"math.a{_name}"))
for _name in ("floor", "ceil", "trunc"):
    implements(_name)(partial(_round, f"math.{_name}"))
implements("fabs")(partial(_function, "math.absf"))
implements("rint")(partial(_function, "math.roundeven"))
implements("round")(lambda value: value if is_integer(value.dtype) else np.rint(value))
implements("isnan")(lambda value: value != value)
implements("isinf")(lambda value: (value == value) ^ _is_finite(value))
implements("isfinite")(_is_finite)


@implements("erf")
def erf(value: Any) -> Any:
    """The error function."""
    return _function("math.erf", value)


def rsqrt(value: Any) -> Any:
    """`1 / sqrt(value)`, within two units in the last place."""
    return _function("math.rsqrt", value)


def fma(a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, rounded once."""
    kind = common_kind(a, b, c)
    is_half = is_float(kind.dtype) and kind.dtype.itemsize == 2
    return apply("math.fma", kind, a, b, c) if is_half else _function("math.fma", a, b, c)


def fast_exp2(value: Any) -> Any:
    """`2 ** value` in one instruction: within two units in the last place, with no subnormals."""
    return _function("math.exp2", value, flags="afn")


def fast_tanh(value: Any) -> Any:
    """`tanh` in one instruction, to 11 bits."""
    return _function("math.tanh", value, flags="afn")


def fast_divide(a: Any, b: Any) -> Any:
    """`a / b` within two units in the last place, for `abs(b)` from 2**-126 to 2**126."""
    return _function("arith.divf", a, b, flags="afn")
