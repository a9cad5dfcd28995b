"""Addresses that note what is done with them, so that checks run once and are repeated as text.

Code that was written for integers runs on a `Symbol`. Each branch that it takes on one leaves a
guard, a Python expression that holds for all addresses on which it would go the same way. What a
symbol cannot follow raises `TypeError`.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from mlir_nvgpu.devices.arrays import DEVICE_ALIGNMENT

# Code is specialised for an address modulo this, so a symbol takes that much of it as known.
ALIGNMENT_CLASS = 16

_WORD = 2**64 - 1
_ADDRESS_LIMIT = 2**62
_LONGEST_TEXT = 500  # Python's parser limits nesting


def _operator(sign: str, function: Callable[[int, int], int]) -> Callable[..., Any]:
    def apply(self: "Symbol", other: "Symbol | int") -> "Symbol":
        return self._derived(f"({self} {sign} {other})", function(self.value, value_of(other)))

    return apply


@dataclass(frozen=True, eq=False)
class Symbol:
    """`text` plus `offset`, which is `value` in the call that is being followed."""

    text: str
    value: int
    guards: list[str]
    offset: int = 0
    is_allocated: bool = False  # by the device, so it is aligned and not null

    def __str__(self) -> str:
        return f"({self.text} + {self.offset})" if self.offset else self.text

    def __bool__(self) -> bool:
        if not (self.is_allocated and self.offset >= 0):
            self.guards.append(str(self) if self.value else f"not {self}")
        return bool(self.value)

    def __add__(self, other: "Symbol | int") -> "Symbol":
        if isinstance(other, Symbol):
            return self._plus(other)  # type: ignore[no-any-return]
        return replace(self, value=self.value + other, offset=self.offset + other)

    def __sub__(self, other: "Symbol | int") -> "Symbol | int":
        if isinstance(other, Symbol) and other.text == self.text:
            return self.offset - other.offset
        return self + -other

    def __rsub__(self, other: int) -> "Symbol":
        return -self + other

    def __neg__(self) -> "Symbol":
        return self._derived(f"(-{self})", -self.value)

    def __mod__(self, unit: int) -> "Symbol | int":
        if self._is_address and self._known_modulo % operator.index(unit) == 0:
            return self.value % unit
        return self._derived(f"({self} % {operator.index(unit)})", self.value % unit)

    def __and__(self, other: "Symbol | int") -> "Symbol | int":
        if isinstance(other, int) and self._is_address:
            if 0 <= other < self._known_modulo:
                return self.value & other
            if other == _WORD and 0 <= self.offset <= _WORD - _ADDRESS_LIMIT:
                return self
        if isinstance(other, int) and other in (0, -1):
            return self if other else 0
        return self._and(other)  # type: ignore[no-any-return]

    def __or__(self, other: "Symbol | int") -> "Symbol | int":
        if isinstance(other, int) and other in (0, -1):
            return other or self
        return self._or(other)  # type: ignore[no-any-return]

    __radd__, __rand__, __ror__ = __add__, __and__, __or__
    _plus, _and, _or = (
        _operator("+", operator.add),
        _operator("&", operator.and_),
        _operator("|", operator.or_),
    )
    __lt__, __le__ = _operator("<", operator.lt), _operator("<=", operator.le)
    __gt__, __ge__ = _operator(">", operator.gt), _operator(">=", operator.ge)
    __eq__, __ne__ = _operator("==", operator.eq), _operator("!=", operator.ne)

    @property
    def _is_address(self) -> bool:
        return self.text.isidentifier()

    @property
    def _known_modulo(self) -> int:
        return DEVICE_ALIGNMENT if self.is_allocated else ALIGNMENT_CLASS

    def _derived(self, text: str, value: int) -> "Symbol":
        if len(text) > _LONGEST_TEXT:
            raise TypeError("the expression is too long to follow")
        return Symbol(text, int(value), self.guards)


def value_of(number: Any) -> int:
    return number.value if type(number) is Symbol else operator.index(number)


def pinned(number: Any) -> int:
    """The value of an integer or a symbol, which from now on must stay what it is."""
    value = value_of(number)
    bool(number == value)
    return value


def require_constant(value: object) -> None:
    """Raises `TypeError` for a symbol, or for tuples that hold one."""
    hash(value)
