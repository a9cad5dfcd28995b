"""The scalar steps of a launch plan, with MLIR's semantics.

A plan's number is a word, as symbolic/arithmetic.h has it: an integer of any width as its signed
value, or the bits of a float.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mlir_nvgpu.arrays.dtypes import round_to
from mlir_nvgpu.arrays.types import ScalarType
from mlir_nvgpu.symbolic.symbols import Untraceable, apply_to, computer, is_unknown, require

F64, I64 = ScalarType("f64"), ScalarType("i64")
_DIVISIONS = {"divsi", "divui", "floordivsi", "ceildivsi", "ceildivui", "remsi", "remui"}


def to_word(scalar: ScalarType, value: Any) -> Any:
    return scalar.to_bits(value) if scalar.is_float else value


def from_word(scalar: ScalarType, word: int) -> Any:
    if not scalar.is_float:
        return word
    return scalar.from_bytes(word.to_bytes(scalar.dtype.itemsize, "little", signed=True))


def operation(
    name: str, source: ScalarType, target: ScalarType, where: str = ""
) -> Callable[..., Any]:
    """One of `symbols.OPERATIONS`, from operands of the type `source`."""
    if _is_narrow(source):
        wide = operation(name, F64, target)
        return lambda *operands: wide(*(_convert(source, F64, each) for each in operands))
    if _is_narrow(target):
        # A double has over twice the digits, so to round through one changes no result.
        wide = operation(name, source, F64)
        return lambda *operands: _convert(F64, target, wide(*operands))
    apply = computer(name, _name(source), _name(target))
    if name not in _DIVISIONS:
        return apply
    rule = f"{where}the host function divides by zero"

    def divide(a: Any, b: Any) -> Any:
        require(b, rule, ZeroDivisionError)
        return apply(a, b)

    return divide


def _name(scalar: ScalarType) -> str:
    return scalar.name if scalar.is_float else f"i{scalar.width}"


def _is_narrow(scalar: ScalarType) -> bool:
    """Whether it is a float that C lacks."""
    return scalar.is_float and scalar.width < 32


def _convert(source: ScalarType, target: ScalarType, number: Any) -> Any:
    if is_unknown(number):
        narrow = source if _is_narrow(source) else target
        raise Untraceable(f"computes with {narrow} on the host; pass that value in")
    return apply_to(partial(_round, source, target), number)


def _round(source: ScalarType, target: ScalarType, word: int) -> int:
    with np.errstate(all="ignore"):
        return target.to_bits(round_to(target.dtype, from_word(source, word)))
