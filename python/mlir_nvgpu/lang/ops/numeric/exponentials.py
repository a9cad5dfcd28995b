"""Takes a float32 on the GPU, and gives its `exp` or its `log`, more cheaply than libdevice."""

import math
from typing import Any

from mlir_nvgpu.lang.ir.arith import FastMath
from mlir_nvgpu.lang.ir.builder import builder
from mlir_nvgpu.lang.kinds import Kind
from mlir_nvgpu.lang.ops.numeric.arithmetic import apply, where
from mlir_nvgpu.lang.ops.numeric.casts import convert
from mlir_nvgpu.lang.tile import Tile

_LN2 = math.log(2)
# 2 * atanh(s) / s in powers of s * s, for s up to 1 / 3.
_ATANH_SERIES = 2.0, 0.66666412, 0.40021713, 0.27999248, 0.28023010


def _approximate(function: str, kind: Kind, *operands: Any) -> Tile:
    return apply(function, kind, *operands, fast_math=FastMath.APPROXIMATE)


def exp(kind: Kind, x: Any) -> Tile:
    if builder().fast_math:
        return _approximate("exp2", kind, apply("multiply", kind, x, 1 / _LN2))
    # The hardware gives no subnormals, so it gives the root, which the last product squares.
    half = apply("multiply", kind, x, 0.5 / _LN2)
    root = _approximate("exp2", kind, half)
    # What rounding has lost of the exponent is so small that its exp is one more than it.
    lost = apply("fma", kind, half, -2 * _LN2, x)
    corrected = apply("fma", kind, root, lost, root)
    # That is NaN where the root is zero or infinite, and then any positive number will do.
    return apply("fmax", kind, corrected, 2.0**-126) * root


def log(kind: Kind, x: Any) -> Tile:
    far = apply("multiply", kind, _approximate("log2", kind, x), _LN2)
    if builder().fast_math:
        return far
    # The hardware's error is absolute from 1 / 2 to 2, where the result passes through zero.
    x = convert(x, kind)
    ratio = _approximate("divide", kind, x - 1, x + 1)
    square, series = apply("multiply", kind, ratio, ratio), convert(_ATANH_SERIES[-1], kind)
    for coefficient in _ATANH_SERIES[-2::-1]:
        series = apply("fma", kind, series, square, coefficient)
    return where((x > 0.5) & (x < 2), apply("multiply", kind, series, ratio), far)
