"""The scalar operations of a launch plan, with MLIR's semantics.

An integer is a Python int that holds its bits as a signed value, and a float is a NumPy scalar.
Each builder takes the types of the first operand and of the result. It returns a function, or a
Python expression of the operands `{0}` and `{1}`, which saves a call.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from mlir_nvgpu.arrays.dtypes import round_to
from mlir_nvgpu.arrays.types import ScalarType

Builder = Callable[[ScalarType, ScalarType], str | Callable[..., Any]]


def _integer(expression: str, *, unsigned: bool = False, wraps: bool = True) -> Builder:
    def build(operand: ScalarType, result: ScalarType) -> str:
        mask, half = (1 << operand.width) - 1, 1 << (result.width - 1)
        operands = [f"({{{i}}} & {mask})" if unsigned else f"{{{i}}}" for i in range(2)]
        value = expression.format(*operands, width=operand.width)
        return f"(({value}) + {half} & {2 * half - 1}) - {half}" if wraps else value

    return build


def _comparison(sign: str, *, unsigned: bool = False) -> Builder:
    return _integer(f"-({{0}} {sign} {{1}})", unsigned=unsigned, wraps=False)


def _float_comparison(sign: str) -> Builder:
    return lambda operand, result: f"(-1 if {{0}} {sign} {{1}} else 0)"


def _float(function: Callable[..., Any]) -> Builder:
    def build(operand: ScalarType, result: ScalarType) -> Callable[..., Any]:
        dtype = result.dtype

        def evaluate(*values: Any) -> Any:
            with np.errstate(all="ignore"):
                return round_to(dtype, function(*values))

        return evaluate

    return build


_TOWARDS_ZERO = "abs({0}) // abs({1}) * (1 if ({0} < 0) == ({1} < 0) else -1)"
_ORDERINGS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}

# Named as in the arith and math dialects; a comparison is named after its predicate, with
# cmpf_ in front for floats.
OPERATIONS: dict[str, Builder] = {
    "addi": _integer("{0} + {1}"),
    "subi": _integer("{0} - {1}"),
    "muli": _integer("{0} * {1}"),
    "divsi": _integer(_TOWARDS_ZERO),
    "divui": _integer("{0} // {1}", unsigned=True),
    "floordivsi": _integer("{0} // {1}"),
    "ceildivsi": _integer("-(-{0} // {1})"),
    "ceildivui": _integer("-(-{0} // {1})", unsigned=True),
    "remsi": _integer(f"{{0}} - {{1}} * ({_TOWARDS_ZERO})"),
    "remui": _integer("{0} % {1}", unsigned=True),
    "minsi": _integer("min({0}, {1})", wraps=False),
    "minui": _integer("min({0}, {1})", unsigned=True),
    "maxsi": _integer("max({0}, {1})", wraps=False),
    "maxui": _integer("max({0}, {1})", unsigned=True),
    "andi": _integer("{0} & {1}", wraps=False),
    "ori": _integer("{0} | {1}", wraps=False),
    "xori": _integer("{0} ^ {1}", wraps=False),
    # Past the width the result of a shift is poison, so any value is right.
    "shli": _integer("{0} << {1} % {width}"),
    "shrsi": _integer("{0} >> {1} % {width}"),
    "shrui": _integer("{0} >> {1} % {width}", unsigned=True),
    "extsi": _integer("{0}"),
    "trunci": _integer("{0}"),
    "index_cast": _integer("{0}"),
    "extui": _integer("{0}", unsigned=True),
    "index_castui": _integer("{0}", unsigned=True),
    "eq": _comparison("=="),
    "ne": _comparison("!="),
    **{f"s{name}": _comparison(sign) for name, sign in _ORDERINGS.items()},
    **{f"u{name}": _comparison(sign, unsigned=True) for name, sign in _ORDERINGS.items()},
    **{f"cmpf_o{name}": _float_comparison(sign) for name, sign in _ORDERINGS.items()},
    "cmpf_oeq": _float_comparison("=="),
    "cmpf_une": _float_comparison("!="),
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
