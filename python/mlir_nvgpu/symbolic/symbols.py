"""Integers that write down what is done with them, so that code runs once and is repeated as steps.

Code that was written for integers runs on a `Symbol`, and its arithmetic becomes the steps of a
`Tape`. A replay traces a call that has been made, so its symbols have values. Each branch then
leaves a guard, which gives the tape up on numbers that would go the other way. An export's symbols
have none, so its code must `select` and `require` in place of branching.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any, TypeVar

from mlir_nvgpu._mlir_libs import _launch

_T = TypeVar("_T")

# The code of each operation of arithmetic.h, by its name in the arith or the math dialect. A
# comparison is named after its predicate, with cmpf_ in front for floats.
OPERATIONS: dict[str, int] = _launch.OPERATIONS

# Python's integers do not wrap round, so these give the tape up where their namesakes would.
_EXACT = {"exact_addi": operator.add, "exact_subi": operator.sub, "exact_muli": operator.mul}
_WRAPPING = {op: op.removeprefix("exact_") for op in _EXACT}
# The second operands that leave the first as it is.
_NEUTRAL = {"addi": 0, "subi": 0, "muli": 1, "floordivsi": 1, "ori": 0, "xori": 0, "andi": -1}
_COMMUTATIVE = {"addi", "muli", "andi", "ori", "xori", "eq", "ne"}
_OF_EQUALS = {"subi": 0, "eq": 1, "ne": 0, "slt": 0, "sle": 1}
# The low bits of their results follow from those of their operands.
_MODULAR = {"addi", "subi", "muli", "andi", "ori", "xori", "index_cast", "index_castui"}


class Untraceable(Exception):
    """Steps cannot say what the code does. The text completes "it ..."."""


class Stage(IntEnum):
    """When a replay knows a number."""

    LAYOUT = 0  # from the arrays' sizes and strides
    CALL = 1  # from their addresses and the call's numbers
    QUEUE = 2  # once work is being queued, which is too late to give up


_LAYOUT, _, _QUEUE = Stage  # An enum's members are slow to look up.

# The op, the name of its result, its operands, its stage, and any details. An operand is an integer
# or the name of a symbol, perhaps in tuples or dicts. The details of arithmetic are the types of
# its operands and of its result.
Step = tuple[str, str, tuple[Any, ...], Stage, Any]


class Tape:
    """Has each computation and each guard once."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.guarded: set[str] = set()
        self._computed: dict[object, Symbol] = {}

    def add(
        self,
        op: str,
        *operands: Any,
        stage: Stage = Stage.LAYOUT,
        details: Any = None,
        value: int | None = None,
    ) -> "Symbol":
        """A step that is not arithmetic, at `stage` or at that of its latest operand."""
        stage = max(stage, _stage_of(operands))
        result = Symbol(self, f"v{len(self.steps)}", value, stage)
        self.steps.append((op, result.name, plain(operands), stage, details))
        return result

    def compute(self, op: str, a: Any, b: Any, source: str = "i64", target: str = "i64") -> Any:
        """`a` or `b` is a symbol. An operation of one operand ignores `b`."""
        kind = _WRAPPING.get(op, op)
        if type(a) is not Symbol and kind in _COMMUTATIVE:
            a, b = b, a
        x, first, stage = (a.name, a.value, a.stage) if type(a) is Symbol else _constant(a)
        y, second, later = (b.name, b.value, b.stage) if type(b) is Symbol else _constant(b)
        if (known := self._computed.get(key := (op, x, y, source, target))) is not None:
            return known
        if type(y) is int:
            if y == _NEUTRAL.get(kind):
                return a
            if y == 0 and kind in ("muli", "andi"):
                return 0
            if kind == "remui" and y > 0 and y.bit_count() == 1:
                return self.compute("andi", a, y - 1, source, target)
        elif x == y and kind in _OF_EQUALS and target == "i64":
            return _OF_EQUALS[kind]
        stage, residue = later if later > stage else stage, None
        if stage is _QUEUE:
            op, residue = kind, _residue(kind, a, b, source, target)
            is_low_mask = kind == "andi" and type(y) is int and 0 <= y < Symbol.MODULUS
            if is_low_mask and residue is not None:
                return residue
        if first is None or second is None:
            value = None
        elif op in _EXACT:
            value = _word(_EXACT[op](first, second))
        else:
            value = computer(op, source, target)(first, second)
        self._computed[key] = result = Symbol(self, f"v{len(self.steps)}", value, stage, residue)
        self.steps.append((op, result.name, (x, y), stage, (source, target)))
        return result


def _binary(op: str, *, swapped: bool = False) -> Callable[["Symbol", Any], Any]:
    if swapped:
        return lambda self, other: self.tape.compute(op, other, self)
    return lambda self, other: self.tape.compute(op, self, other)


def _quotient(a: Any, b: Any) -> Any:
    # With a positive divisor, no quotient outgrows a word.
    return compute("floordivsi", a, b) if b > 0 else pinned(a) // pinned(b)


def _remainder(a: Any, b: Any) -> Any:
    if type(b) is int and b > 0 and b.bit_count() == 1:
        return a & b - 1
    return a - b * (a // b)


class Symbol:
    """A signed 64-bit integer, or the bits of a float. `value` is that of the traced call.

    One of the last stage may have a `residue`: an earlier number that equals it modulo `MODULUS`.
    So the alignment of a temporary can be tested before it is taken.
    """

    MODULUS = 256
    __slots__ = ("name", "residue", "stage", "tape", "value")

    def __init__(
        self,
        tape: Tape,
        name: str,
        value: int | None = None,
        stage: Stage = Stage.LAYOUT,
        residue: Any = None,
    ) -> None:
        self.tape, self.name, self.value = tape, name, value
        self.stage, self.residue = stage, residue

    def __repr__(self) -> str:
        return self.name

    def __bool__(self) -> bool:
        if self.name not in self.tape.guarded:
            if self.value is None or self.stage is _QUEUE:
                raise Untraceable("goes one way or another by a number that is known too late")
            self.tape.guarded.add(self.name)
            op = "expect_true" if self.value else "expect_false"
            self.tape.steps.append((op, "", (self.name,), self.stage, None))
        return bool(self.value)

    def __index__(self) -> int:
        return pinned(self)

    def __hash__(self) -> int:
        raise Untraceable("looks up a number that varies")

    __add__ = __radd__ = _binary("exact_addi")
    __mul__ = __rmul__ = _binary("exact_muli")
    __sub__, __rsub__ = _binary("exact_subi"), _binary("exact_subi", swapped=True)
    __and__ = __rand__ = _binary("andi")
    __or__ = __ror__ = _binary("ori")
    __xor__ = __rxor__ = _binary("xori")
    __lt__, __gt__ = _binary("slt"), _binary("slt", swapped=True)
    __le__, __ge__ = _binary("sle"), _binary("sle", swapped=True)
    __eq__, __ne__ = _binary("eq"), _binary("ne")  # type: ignore[assignment]
    __floordiv__, __mod__ = _quotient, _remainder

    def __rfloordiv__(self, other: Any) -> Any:
        return _quotient(other, self)

    def __rmod__(self, other: Any) -> Any:
        return _remainder(other, self)

    def __neg__(self) -> Any:
        return 0 - self

    def __abs__(self) -> Any:
        return compute("maxsi", self, -self)

    def __lshift__(self, bits: int) -> Any:
        return self * (1 << bits)

    def __rshift__(self, bits: int) -> Any:
        return self // (1 << bits)


def compute(op: str, a: Any, b: Any = 0, source: str = "i64", target: str = "i64") -> Any:
    """One of `OPERATIONS`, from operands of the type `source`, such as "i8" or "f32"."""
    return computer(op, source, target)(a, b)


@functools.cache
def computer(op: str, source: str, target: str) -> Callable[..., Any]:
    """As `compute`, for a step that runs many times."""

    def on_other_than_ints(a: Any, b: Any = 0) -> Any:
        if type(a) is Symbol or type(b) is Symbol:
            return (a if type(a) is Symbol else b).tape.compute(op, a, b, source, target)
        return native(operator.index(a), operator.index(b))

    native: Callable[..., Any] = _launch.operation(
        OPERATIONS[op], int(source[1:]), int(target[1:]), on_other_than_ints
    )
    return native


def is_unknown(number: Any) -> bool:
    """Whether it is an export's symbol, on which code cannot branch."""
    return type(number) is Symbol and number.value is None


def surely(condition: Any) -> bool:
    """For a shortcut, which an export does not take."""
    return (type(condition) is not Symbol or condition.value is not None) and bool(condition)


def select(condition: Any, a: Any, b: Any) -> Any:
    """`a if condition else b`, for numbers and for tuples of them."""
    if type(condition) is not Symbol or condition.value is not None:
        return a if condition else b
    if plain(a) == plain(b):
        return a
    if not isinstance(a, tuple):
        return condition.tape.add("select", condition, a, b)
    items = [select(condition, *pair) for pair in zip(a, b, strict=True)]
    return getattr(type(a), "_make", tuple)(items)


def require(condition: Any, rule: str, error: Callable[[str], Exception]) -> None:
    """Raises `error(rule)` if the condition is 0. An export gets a step that fails with `rule`."""
    if type(condition) is Symbol and condition.value is None:
        condition.tape.add("assert", condition, details=rule)
    elif not condition:
        raise error(rule)


def value_of(number: Any) -> int:
    if type(number) is not Symbol:
        return operator.index(number)
    if number.value is None:
        raise Untraceable("needs a constant where it has a number that varies")
    return number.value


def pinned(number: Any) -> int:
    """The value of an integer or a symbol, which from now on must stay what it is."""
    value = value_of(number)
    bool(number == value)
    return value


def pinned_result(function: Callable[[tuple[int, ...]], _T], numbers: Sequence[Any]) -> _T:
    """What `function`, which is not traced, makes of `numbers`. That too must stay what it is."""
    result = function(tuple(map(value_of, numbers)))
    if tapes := [each.tape for each in numbers if type(each) is Symbol]:
        tapes[0].add("expect_answer", tuple(numbers), details=(function, result))
    return result


def apply_to(function: Callable[[int], int], number: Any) -> Any:
    """What `function`, which is not traced and never raises, makes of a number."""
    if type(number) is not Symbol:
        return function(number)
    value = function(value_of(number))
    return number.tape.add("call_for_word", number, details=(function, None), value=value)


def plain(value: Any) -> Any:
    """With names in place of symbols."""
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, tuple | list):
        return tuple([plain(each) for each in value])
    return value.name if type(value) is Symbol else value


def _stage_of(value: Any) -> Stage:
    if isinstance(value, tuple | list):
        return max(map(_stage_of, value), default=Stage.LAYOUT)
    return value.stage if type(value) is Symbol else Stage.LAYOUT


def _constant(number: Any) -> tuple[Any, int | None, Stage]:
    """How a step names it, its value, and its stage."""
    value = _word(int(operator.index(number)))
    return value, value, _LAYOUT


def _word(value: int) -> int:
    if not -(2**63) <= value < 2**63:
        raise Untraceable("computes with a number of more than 64 bits")
    return value


def _residue(op: str, a: Any, b: Any, source: str, target: str) -> Any:
    x, y = (each.residue if _stage_of(each) == Stage.QUEUE else each for each in (a, b))
    if op not in _MODULAR or x is None or y is None or not source == target == "i64":
        return None
    return compute(op, x, y)
