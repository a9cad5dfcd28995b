"""Elementwise functions of floats."""

from functools import partial
from typing import Any

import numpy as np

from mlir_nvgpu.lang.arithmetic import apply, common_kind, widened
from mlir_nvgpu.lang.builder import Misuse
from mlir_nvgpu.lang.kinds import FLOAT32, FLOAT64, is_float
from mlir_nvgpu.lang.tile import Tile, implements

_SAME_NAME = "exp exp2 expm1 log log2 log10 log1p sqrt cbrt sin cos tan sinh cosh tanh copysign"
_INVERSES = "sin cos tan tan2 sinh cosh tanh"
_ROUNDINGS = {"floor": "floor", "ceil": "ceil", "trunc": "trunc", "rint": "roundeven"}


def _function(op: str, *operands: Any, flags: str = "") -> Any:
    kind = common_kind(*operands)
    if not is_float(kind.dtype):
        kind = kind._replace(dtype=np.promote_types(kind.dtype, FLOAT64 if kind.weak else "f2"))
    if flags and kind.dtype.itemsize > FLOAT32.itemsize:
        raise Misuse(f"the fast functions take float32 or narrower, not {kind}; use astype")
    return widened(partial(apply, op, flags=flags), kind, *operands)


def _round(op: str, value: Tile) -> Any:
    return _function(op, value) if is_float(value.dtype) else value


for _name in _SAME_NAME.split():
    implements(_name)(partial(_function, f"math.{_name}"))
for _name in _INVERSES.split():
    implements(f"arc{_name}", f"a{_name}")(partial(_function, f"math.a{_name}"))
for _name, _op in _ROUNDINGS.items():
    implements(_name)(partial(_round, f"math.{_op}"))
implements("round")(partial(_round, "math.roundeven"))
implements("isnan")(lambda value: value != value)
implements("isinf")(lambda value: (abs(value) == np.inf) & (value == value))
implements("isfinite")(lambda value: value - value == 0)


@implements("erf")
def erf(value: Any) -> Any:
    """The error function."""
    return _function("math.erf", value)


def rsqrt(value: Any) -> Any:
    """`1 / sqrt(value)`, within two units in the last place."""
    return _function("math.rsqrt", value)


def fma(a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, rounded once."""
    return _function("math.fma", a, b, c)


def fast_exp2(value: Any) -> Any:
    """`2 ** value` in one instruction: within two units in the last place, with no subnormals."""
    return _function("math.exp2", value, flags="afn")


def fast_tanh(value: Any) -> Any:
    """`tanh` in one instruction, to 11 bits."""
    return _function("math.tanh", value, flags="afn")


def fast_divide(a: Any, b: Any) -> Any:
    """`a / b` within two units in the last place, for `abs(b)` from 2**-126 to 2**126."""
    return _function("arith.divf", a, b, flags="afn")
