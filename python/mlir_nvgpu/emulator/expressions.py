"""PTX's constant expressions: C's operators on 64-bit integers and doubles."""

import operator
import re
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

from mlir_nvgpu.emulator.syntax import FLOAT32, FLOAT64, INTEGER, MASK_64, NAME, PtxError, Term

_TOKEN = re.compile(
    rf"""0[dD][0-9a-fA-F]{{16}} | (?:\d+\.\d*|\.\d+|\d+(?=[eE]))(?:[eE][+-]?\d+)? | \d\w* | {NAME}
    | \(\s*\.[su]64\s*\) | << | >> | [<>=!]= | && | \|\| | \S""",
    re.VERBOSE | re.ASCII,
)
_FLOAT32 = re.compile(r"\s*(-?)0[fF]([0-9a-fA-F]{8})\s*")
_SMALL_DECIMAL = re.compile(r"\s*(0|[1-9][0-9]{0,17})\s*")
_INTEGER = re.compile(r"(0[xX][0-9a-fA-F]+|0[bB][01]+|(0[0-7]*)|[1-9][0-9]{0,19})(U?)")
_MAX_TOKENS = 100  # which also bounds the recursion


class _Number(NamedTuple):
    value: Any  # an int or a float
    unsigned: bool = False


def _divide(left: Any, right: Any) -> Any:
    if isinstance(left, float):
        return left / right
    quotient = abs(left) // abs(right)
    return quotient if (left < 0) == (right < 0) else -quotient


# From the loosest binding to the tightest.
_LEVELS: list[dict[str, Callable[[Any, Any], Any]]] = [
    {"||": lambda left, right: bool(left or right)},
    {"&&": lambda left, right: bool(left and right)},
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge},
    {"<<": lambda left, by: left << (by & 63), ">>": lambda left, by: left >> (by & 63)},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": _divide, "%": lambda left, by: (left & MASK_64) % (by & MASK_64)},
]
_BINARY = {
    symbol: (level, function)
    for level, operators in enumerate(_LEVELS)
    for symbol, function in operators.items()
}


def _not_constant(name: str) -> int:
    raise PtxError(f"expected a constant, not '{name}'")


def evaluate(text: str, address_of: Callable[[str], int] = _not_constant) -> Term:
    """The value of `text`. Only initializers may name variables, and they pass `address_of`."""
    if decimal := _SMALL_DECIMAL.fullmatch(text):  # as in a table of a million bytes
        return INTEGER, int(decimal[1])
    if single := _FLOAT32.fullmatch(text):
        return FLOAT32, int(single[2], 16) ^ (len(single[1]) << 31)
    try:
        value = _Parser(text, address_of).read_all().value
    except (TypeError, ZeroDivisionError):
        raise PtxError(f"'{text.strip()}' has no value") from None
    if isinstance(value, float):
        return FLOAT64, int.from_bytes(struct.pack("<d", value), "little")
    return INTEGER, value & MASK_64


def evaluate_integer(text: str) -> int:
    kind, value = evaluate(text)
    if kind != INTEGER:
        raise PtxError(f"expected an integer, not '{text.strip()}'")
    return value


def _wrap(value: Any, unsigned: bool) -> _Number:
    if isinstance(value, bool):
        return _Number(int(value))
    if isinstance(value, float):
        return _Number(value)
    value &= MASK_64
    return _Number(value if unsigned or value < 2**63 else value - 2**64, unsigned)


class _Parser:
    def __init__(self, text: str, address_of: Callable[[str], int]) -> None:
        self._text = " ".join(text.split())
        self._address_of = address_of
        self._pending = ["", *reversed(_TOKEN.findall(text))]

    def read_all(self) -> _Number:
        if len(self._pending) > _MAX_TOKENS:
            raise PtxError("the expression is too long")
        number = self._conditional()
        self._expect("")
        return number

    def _unexpected(self, token: str) -> PtxError:
        if not self._text:
            return PtxError("an operand is missing")
        found = f"'{token}'" if token else "end"
        return PtxError(f"unexpected {found} in '{self._text[:60]}'")

    def _accept(self, token: str) -> bool:
        if self._pending[-1] != token:
            return False
        self._pending.pop()
        return True

    def _expect(self, token: str) -> None:
        if not self._accept(token):
            raise self._unexpected(self._pending[-1])

    def _conditional(self) -> _Number:
        condition = self._binary(0)
        if not self._accept("?"):
            return condition
        if_true = self._conditional()
        self._expect(":")
        if_false = self._conditional()
        return if_true if condition.value else if_false

    def _binary(self, loosest: int) -> _Number:
        left = self._unary()
        while (symbol := self._pending[-1]) in _BINARY and _BINARY[symbol][0] >= loosest:
            level, function = _BINARY[self._pending.pop()]
            right = self._binary(level + 1)
            if isinstance(left.value, float) != isinstance(right.value, float):
                raise PtxError(f"'{self._text}' mixes integers and floating-point numbers")
            unsigned = left.unsigned or (right.unsigned and symbol not in ("<<", ">>"))
            operands = (_wrap(number.value, unsigned).value for number in (left, right))
            left = _wrap(function(*operands), unsigned)
        return left

    def _unary(self) -> _Number:
        token = self._pending.pop()
        if token in ("+", "-", "!", "~") or (token.startswith("(") and token != "("):
            value, unsigned = self._unary()
            if token == "-":
                return _wrap(-value, unsigned)
            if token == "!":
                return _wrap(not value, False)
            if token == "~":
                return _wrap(~value, True)
            return _wrap(value, unsigned if token == "+" else "u" in token)
        if token == "(" or (token == "generic" and self._accept("(")):
            return self._parenthesized()
        if integer := _INTEGER.fullmatch(token):
            value = int(integer[1], 8 if integer[2] else 0)
            if value > MASK_64:
                raise PtxError(f"{token} does not fit in 64 bits")
            if self._accept("("):  # 0xFF00(address) selects one byte of an address
                return _Number((self._parenthesized().value & value) // (value & -value))
            return _Number(value, bool(integer[3]) or value >= 2**63)
        if token == "WARP_SZ":
            return _Number(32)
        if re.fullmatch(NAME, token):
            return _Number(self._address_of(token), True)
        try:
            if token[:2] in ("0d", "0D"):
                return _Number(struct.unpack(">d", bytes.fromhex(token[2:]))[0])
            if re.search("[.eE]", token):
                return _Number(float(token))
        except (ValueError, struct.error):
            pass
        raise self._unexpected(token)

    def _parenthesized(self) -> _Number:
        number = self._conditional()
        self._expect(")")
        return number
