"""Reads the operands of an instruction."""

import functools
import re

from mlir_nvgpu.emulator.expressions import evaluate, evaluate_integer
from mlir_nvgpu.emulator.syntax import (
    INTEGER,
    NAME,
    NEGATED,
    REGISTER,
    SINK,
    Atom,
    Call,
    Form,
    Operand,
    PtxError,
)

_NAMED = re.compile(rf"(!?)\s*((?!WARP_SZ\b){NAME}(?:\.\w+)?)(.*)", re.DOTALL | re.ASCII)
_PAIR = re.compile(rf"({NAME}|_)\s*\|\s*({NAME}|_)")
_CALL = re.compile(rf"(?:\(([^()]*)\)\s*,\s*)?({NAME})(?:\s*,\s*\(([^()]*)\))?(?:\s*,\s*{NAME})?")


def split_list(text: str) -> list[str]:
    """Splits at the commas that no bracket or brace encloses."""
    if "{" not in text and "[" not in text:
        return text.split(",") if text.strip() else []
    items: list[list[str]] = []
    depth = 0
    for piece in text.split(","):
        if depth:
            items[-1].append(piece)
        else:
            items.append([piece])
        depth += piece.count("{") + piece.count("[") - piece.count("}") - piece.count("]")
    return [",".join(pieces) for pieces in items]


def read_call(text: str) -> Call:
    call = _CALL.fullmatch(text.strip())
    if call is None:
        raise PtxError("expected 'call (results), function, (arguments)'")
    results, arguments = ([*map(_read_atom, split_list(call[group] or ""))] for group in (1, 3))
    return Call(call[2], results, arguments)


# Most operands occur several times in a file, and in other files too.
@functools.lru_cache(maxsize=16384)
def read_operand(text: str) -> Operand:
    text = text.strip()
    if text.startswith("["):
        return Operand(Form.ADDRESS, _read_address(_inside(text, "]")))
    if text.startswith("{"):
        return Operand(Form.VALUES, tuple(map(_read_atom, _inside(text, "}").split(","))))
    if "|" in text and (pair := _PAIR.fullmatch(text)):
        return Operand(Form.VALUES, tuple(map(_read_atom, pair.groups())))
    return Operand(Form.VALUES, (_read_atom(text),))


def _inside(text: str, closer: str) -> str:
    inside, found, rest = text[1:].rpartition(closer)
    if not found:
        raise PtxError(f"'{text[0]}' has no matching '{closer}'")
    if rest:
        raise _run_on(rest)
    return inside


def _run_on(rest: str) -> PtxError:
    return PtxError(f"expected ',' or ';' before '{rest.split()[0]}'")


def _read_address(text: str) -> tuple[Atom, ...]:
    start, comma, coordinates = text.partition(",")
    base = _read_atom(start)
    if base.kind not in (REGISTER, INTEGER):
        raise PtxError(f"'{start.strip()}' is not an address")
    offset = Atom(INTEGER, base.value if base.name else 0)
    if base.name:
        base = Atom(REGISTER, 0, base.name)
    if comma and not coordinates.lstrip().startswith("{"):
        return (base, offset, _read_atom(coordinates))
    return (base, offset, *(read_operand(coordinates).atoms if comma else ()))


@functools.lru_cache(maxsize=16384)
def _read_atom(text: str) -> Atom:
    text = text.strip()
    if text == "_":
        return Atom(SINK, 0)
    named = _NAMED.match(text)
    if named is None:
        if next_statement := re.search(r"\n\s*([a-z@.].*)", text):
            raise _run_on(next_statement[1])
        return Atom(*evaluate(text))
    negation, name, offset = named.groups()
    if offset and offset.lstrip()[0] not in "+-":
        raise _run_on(offset)
    return Atom(NEGATED if negation else REGISTER, evaluate_integer(offset) if offset else 0, name)
