"""Takes two tiles or numbers, and gives their quotient, which is correctly rounded."""

import math
from typing import Any

import numpy as np

from mlir_nvgpu.lang import ir
from mlir_nvgpu.lang.ir.arith import FastMath
from mlir_nvgpu.lang.ir.builder import builder
from mlir_nvgpu.lang.kinds import FLOAT32, FLOAT64, Kind, is_float
from mlir_nvgpu.lang.ops.numeric.arithmetic import apply, common_kind, in_float32
from mlir_nvgpu.lang.ops.numeric.casts import broadcast, cast, view
from mlir_nvgpu.lang.ops.numeric.hints import rarely
from mlir_nvgpu.lang.tile import Tile, implements, kind_of

# From this many elements in each thread, and for each divisor, a reciprocal is worth sharing.
_LEAST_SHARED = 4
# Within these powers of two, no step of the short division overflows or loses a bit.
_DIVISOR_EXPONENT, _DIVIDEND_EXPONENT = 24, 100


def _by_reciprocal(kind: Kind, a: Tile, b: Tile) -> Tile:
    """One Newton step on `a * (1 / b)` rounds correctly (Markstein), at half the instructions."""
    reciprocal = apply("divide", b.kind, 1.0, b)
    guess = apply("multiply", kind, a, reciprocal)
    # With these signs, a zero keeps its own if the divisor is positive.
    quotient = apply("fma", kind, -apply("fma", kind, b, guess, -a), reciprocal, guess)
    is_plain = (b > 2.0**-_DIVISOR_EXPONENT) & (b < 2.0**_DIVISOR_EXPONENT)
    # Twice the bits have no sign, and one less than that sets zero above all the rest.
    bits, least = view(a, np.uint32), np.float32(2.0**-_DIVIDEND_EXPONENT).view(np.uint32)
    is_extreme = (bits + bits - 1 < 2 * least) | (abs(a) > 2.0**_DIVIDEND_EXPONENT)
    rare = broadcast(rarely(is_extreme | ~is_plain), kind.shape)
    return Tile(ir.arith.select_general(rare.ir, apply("divide", kind, a, b).ir, quotient.ir))


def _divide(kind: Kind, a: Any, b: Any) -> Tile:
    team, size = builder().team, math.prod(kind.shape)
    is_power_of_two = not isinstance(b, Tile) and abs(math.frexp(b)[0]) == 0.5
    if team is None or kind.dtype != FLOAT32 or is_power_of_two:
        return apply("divide", kind, a, b)
    divisors = math.prod(kind_of(b).shape)
    if builder().fast_math:
        if divisors < size:
            divisor = cast(b, FLOAT32)
            return apply("multiply", kind, a, _divide(divisor.kind, 1.0, divisor))
        return apply("divide", kind, a, b, fast_math=FastMath.APPROXIMATE)
    if size < _LEAST_SHARED * max(divisors, 32 * team.warps):
        return apply("divide", kind, a, b)
    return _by_reciprocal(kind, cast(a, FLOAT32), cast(b, FLOAT32))


@implements("divide")
def divide(a: Any, b: Any) -> Tile:
    kind = common_kind(a, b)
    kind = kind if is_float(kind.dtype) else kind._replace(dtype=FLOAT64)
    return in_float32(_divide, kind, a, b)
