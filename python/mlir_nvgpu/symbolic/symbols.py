"""Integers that write down what is done with them, so that code runs once and is repeated as text.

Code that was written for integers runs on a `Symbol`. Its arithmetic becomes lines of a script, and
each branch that it takes leaves a guard, which gives the script up on numbers that would go the
other way. What follows from a symbol's range and alignment leaves nothing. What a symbol cannot
follow, such as hashing it or making it a float, raises `TypeError`.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from mlir_nvgpu.launch.replay.scripts import Script

_T = TypeVar("_T")

# Code is specialised for an address modulo this, so a symbol takes that much of it as known.
ALIGNMENT_CLASS = 16

_LONGEST_TEXT = 100  # Python's parser limits nesting


class Tape:
    """Adds each computation and each guard to `script`, once."""

    def __init__(self, script: Script) -> None:
        self.script = script
        self._names: dict[str, str] = {}
        self._guards: set[str] = set()

    def define(self, expression: str) -> str:
        if expression not in self._names:
            self._names[expression] = self.script.define(expression)
        return self._names[expression]

    def require(self, condition: str) -> None:
        if condition not in self._guards:
            self._guards.add(condition)
            self.script.add(f"if not ({condition}): return MISSED")


def _binary(method: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Hands `method` two symbols, of which the second may be a constant."""

    def apply(self: "Symbol", other: Any) -> Any:
        return method(self, self.like(other))

    return apply


def _reflected(method: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda self, other: method(self.like(other), self)


@dataclass(eq=False)
class Symbol:
    """`name * scale + offset`, which is `value` in the call that is being followed.

    In every call it is from `low` to `high`, and differs from `value` by a multiple of `step`.
    """

    tape: Tape
    name: str
    value: int
    low: int
    high: int
    step: int = 1
    scale: int = 1
    offset: int = 0

    def __str__(self) -> str:
        if self._is_constant:
            return f"({self.value})"
        text = self.name + f" * {self.scale}" * (self.scale != 1)
        text += f" + {self.offset}" * (self.offset != 0)
        return text if text == self.name else f"({text})"

    __repr__ = __str__

    def like(self, number: Any) -> "Symbol":
        if type(number) is Symbol:
            return number
        value = int(operator.index(number))
        return Symbol(self.tape, "", value, value, value)

    def __bool__(self) -> bool:
        if self.low <= 0 <= self.high and not self._is_constant:
            text = str(self) if self.offset else self.name
            self.tape.require(text if self.value else f"not {text}")
        return bool(self.value)

    @_binary
    def __add__(self, other: "Symbol") -> Any:
        if other._is_constant:
            return self._linear(1, other.value)
        if self._is_constant:
            return other._linear(1, self.value)
        if (self.name, self.scale) == (other.name, -other.scale):
            return self.value + other.value
        return self._derived("+", other, operator.add)

    @_binary
    def __mul__(self, other: "Symbol") -> Any:
        if other._is_constant:
            return self._linear(other.value, 0)
        return self._derived("*", other, operator.mul)

    @_binary
    def __floordiv__(self, other: "Symbol") -> Any:
        other = other._as_divisor()
        if other._is_constant and self.scale % other.value == 0 and not self._is_constant:
            by = other.value
            numbers = self.value // by, self.low // by, self.high // by, self.step // by
            return Symbol(self.tape, self.name, *numbers, self.scale // by, self.offset // by)
        return self._derived("//", other, operator.floordiv)

    @_binary
    def __mod__(self, other: "Symbol") -> Any:
        other = other._as_divisor()
        if other._is_constant and self.step % other.value == 0:
            return self.value % other.value
        if self.low >= 0 and self.high < other.low:
            return self
        return self._derived("%", other, operator.mod, (0, other.high - 1))

    @_binary
    def __and__(self, other: "Symbol") -> Any:
        if other._is_constant and (mask := other.value) & (mask + 1) == 0:
            if mask < 0 or (self.low >= 0 and self.high <= mask):
                return self
            if self.step % (mask + 1) == 0:
                return self.value & mask
        if self._is_flag_like(other):
            return (
                self._flag(f"({self.name} and {other.name})", self.value and other.value)
                * self.scale
            )
        highs = [each.high for each in (self, other) if each.low >= 0]
        return self._derived(
            "&", other, operator.and_, (0, min(highs)) if highs else self._bits(other)
        )

    @_binary
    def __or__(self, other: "Symbol") -> Any:
        if other._is_constant and other.value in (0, -1):
            return other.value or self
        if self._is_flag_like(other):
            return (
                self._flag(f"({self.name} or {other.name})", self.value or other.value) * self.scale
            )
        return self._derived("|", other, operator.or_, self._bits(other))

    @_binary
    def __xor__(self, other: "Symbol") -> Any:
        return self._derived("^", other, operator.xor, self._bits(other))

    @_binary
    def __lt__(self, other: "Symbol") -> Any:
        return self._comparison("<", other, operator.lt)

    @_binary
    def __le__(self, other: "Symbol") -> Any:
        return self._comparison("<=", other, operator.le)

    @_binary
    def __eq__(self, other: "Symbol") -> Any:
        return self._comparison("==", other, operator.eq)

    @_binary
    def __ne__(self, other: "Symbol") -> Any:
        return self._comparison("!=", other, operator.ne)

    def __neg__(self) -> Any:
        return self._linear(-1, 0)

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __lshift__(self, bits: int) -> Any:
        return self * (1 << bits)

    def __rshift__(self, bits: int) -> Any:
        return self // (1 << bits)

    __radd__, __rmul__, __rand__, __ror__, __rxor__ = __add__, __mul__, __and__, __or__, __xor__
    __rsub__, __rfloordiv__, __rmod__ = map(_reflected, (__sub__, __floordiv__, __mod__))
    __gt__, __ge__ = _reflected(__lt__), _reflected(__le__)

    @property
    def _is_constant(self) -> bool:
        return self.low == self.high

    def _linear(self, factor: int, term: int) -> Any:
        low, high = sorted([self.low * factor + term, self.high * factor + term])
        numbers = self.value * factor + term, low, high, self.step * abs(factor)
        form = self.scale * factor, self.offset * factor + term
        return low if low == high else Symbol(self.tape, self.name, *numbers, *form)

    def _derived(
        self,
        sign: str,
        other: "Symbol",
        function: Callable[[int, int], int],
        limits: Sequence[int] = (),
    ) -> Any:
        """With no `limits`, the function must have its extremes at those of its operands."""
        limits = limits or [
            function(a, b) for a in (self.low, self.high) for b in (other.low, other.high)
        ]
        value, low, high = function(self.value, other.value), min(limits), max(limits)
        if low == high:
            return value
        return Symbol(self.tape, self.tape.define(f"{self} {sign} {other}"), value, low, high)

    def _comparison(self, sign: str, other: "Symbol", function: Callable[[int, int], bool]) -> Any:
        value = function(self.value, other.value)
        least, most = self.low - other.high, self.high - other.low
        outcomes = {function(gap, 0) for gap in (least, most, min(max(0, least), most))}
        if len(outcomes) == 1 or (self.name, self.scale) == (other.name, other.scale):
            return value
        return self._flag(f"({self} {sign} {other})", value)

    def _flag(self, text: str, value: int) -> "Symbol":
        """It gets no line of its own, as it most likely ends up in one guard."""
        name = text if len(text) <= _LONGEST_TEXT else self.tape.define(text)
        return Symbol(self.tape, name, int(bool(value)), 0, 1)

    def _is_flag_like(self, other: "Symbol") -> bool:
        """Whether both are 0 or 1, or both are 0 or -1, as their names are false or true."""
        forms = {(each.low, each.high, each.scale, each.offset) for each in (self, other)}
        return forms in ({(0, 1, 1, 0)}, {(-1, 0, -1, 0)})

    def _bits(self, other: "Symbol") -> tuple[int, int]:
        """The limits of all numbers that are no wider than these two."""
        limits = self.low, self.high, other.low, other.high
        bound = 1 << max(max(each, ~each).bit_length() for each in limits)
        return -bound * (min(limits) < 0), bound - 1

    def _as_divisor(self) -> "Symbol":
        if not self > 0:
            raise TypeError("only a positive divisor is followed")
        return replace(self, low=max(self.low, 1))


def value_of(number: Any) -> int:
    return number.value if type(number) is Symbol else operator.index(number)


def pinned(number: Any) -> int:
    """The value of an integer or a symbol, which from now on must stay what it is."""
    value = value_of(number)
    bool(number == value)
    return value


def pinned_result(function: Callable[[tuple[int, ...]], _T], numbers: Sequence[Any]) -> _T:
    """What `function`, which is not followed, makes of `numbers`. That too must stay what it is."""
    result = function(tuple(map(value_of, numbers)))
    if tape := next((each.tape for each in numbers if type(each) is Symbol), None):
        name = tape.script.name
        tape.require(f"{name(function)}({tuple(numbers)}) == {name(result)}")
    return result


def require_constant(value: object) -> None:
    """Raises `TypeError` for a symbol, or for tuples that hold one."""
    hash(value)
