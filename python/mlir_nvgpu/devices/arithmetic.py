"""The scalar operations of a launch plan, with MLIR's semantics.

An integer is a Python int that holds its bits as a signed value, and a float is a NumPy scalar.
Each builder takes the types of the first operand and of the result, and returns the function.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from mlir_nvgpu.devices.types import ScalarType, wrap

Builder = Callable[[ScalarType, ScalarType], Callable[..., Any]]


def _integer(function: Callable[..., int], *, unsigned: bool = False) -> Builder:
    def build(operand: ScalarType, result: ScalarType) -> Callable[..., int]:
        mask, width = (1 << operand.width) - 1, result.width
        if unsigned:
            return lambda *values: wrap(function(*[value & mask for value in values]), width)
        return lambda *values: wrap(function(*values), width)

    return build


def _shift(function: Callable[[int, int], int], *, unsigned: bool = False) -> Builder:
    def build(operand: ScalarType, result: ScalarType) -> Callable[..., int]:
        def shift(value: int, amount: int) -> int:
            # Past the width the result is poison, so any value is right.
            return function(value, amount % operand.width)

        return _integer(shift, unsigned=unsigned)(operand, result)

    return build


def _float(function: Callable[..., Any]) -> Builder:
    def build(operand: ScalarType, result: ScalarType) -> Callable[..., Any]:
        dtype = result.dtype

        def evaluate(*values: Any) -> Any:
            with np.errstate(all="ignore"):
                return function(*values).astype(dtype)

        return evaluate

    return build


def _divide_towards_zero(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _divide_upwards(a: int, b: int) -> int:
    return -(-a // b)


_ORDERINGS = {"lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}

# Named as in the arith and math dialects; a comparison is named after its predicate.
OPERATIONS: dict[str, Builder] = {
    "addi": _integer(operator.add),
    "subi": _integer(operator.sub),
    "muli": _integer(operator.mul),
    "divsi": _integer(_divide_towards_zero),
    "divui": _integer(operator.floordiv, unsigned=True),
    "floordivsi": _integer(operator.floordiv),
    "ceildivsi": _integer(_divide_upwards),
    "ceildivui": _integer(_divide_upwards, unsigned=True),
    "remsi": _integer(lambda a, b: a - b * _divide_towards_zero(a, b)),
    "remui": _integer(operator.mod, unsigned=True),
    "minsi": _integer(min),
    "minui": _integer(min, unsigned=True),
    "maxsi": _integer(max),
    "maxui": _integer(max, unsigned=True),
    "andi": _integer(operator.and_),
    "ori": _integer(operator.or_),
    "xori": _integer(operator.xor),
    "shli": _shift(operator.lshift),
    "shrsi": _shift(operator.rshift),
    "shrui": _shift(operator.rshift, unsigned=True),
    "extsi": _integer(int),
    "trunci": _integer(int),
    "index_cast": _integer(int),
    "extui": _integer(int, unsigned=True),
    "index_castui": _integer(int, unsigned=True),
    "eq": _integer(operator.eq),
    "ne": _integer(operator.ne),
    **{f"s{name}": _integer(compare) for name, compare in _ORDERINGS.items()},
    **{f"u{name}": _integer(compare, unsigned=True) for name, compare in _ORDERINGS.items()},
    "addf": _float(np.add),
    "subf": _float(np.subtract),
    "mulf": _float(np.multiply),
    "divf": _float(np.divide),
    "negf": _float(np.negative),
    "sqrt": _float(np.sqrt),
    "extf": _float(np.positive),
    "truncf": _float(np.positive),
    "sitofp": _float(np.int64),
}
