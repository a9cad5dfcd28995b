"""Takes the operands of `print`, `assert` and f-strings, and emits their run-time forms."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mlir_nvgpu.lang import ir
from mlir_nvgpu.lang.errors import Misuse
from mlir_nvgpu.lang.ir.builder import builder, team
from mlir_nvgpu.lang.kinds import BOOL, FLOAT64, INT64, broadcast_shapes, is_float
from mlir_nvgpu.lang.ops.axes.shaping import indices_along
from mlir_nvgpu.lang.ops.numeric.casts import cast
from mlir_nvgpu.lang.ops.numeric.elements import map_elements, only_if
from mlir_nvgpu.lang.tile import RunTime, Tile, TileLike

_SPEC = re.compile(r"([+ ]?#?0?\d*(?:\.\d+)?)([dxXoeEfFgG]?)")
_MAX_PRINTED = 32  # the GPU's printf takes no more arguments


class Field(NamedTuple):
    value: Tile
    spec: str


@dataclass
class FormatString(RunTime):
    """An f-string that has run-time values in it."""

    parts: list[str | Field]


def formatted(value: Any, conversion: str | None, spec: str) -> str | FormatString:
    if isinstance(value, FormatString):
        return value
    if isinstance(value, TileLike) and not isinstance(value, Tile):
        raise Misuse("a whole axis cannot be printed; print a part of it, such as [:8]")
    if isinstance(value, Tile):
        return FormatString([Field(value, spec)])
    if isinstance(value, tuple) and any(isinstance(item, Tile) for item in value):
        items = [part for item in value for part in (", ", formatted(item, "r", spec))]
        return joined(["(", *items[1:], ")" if value[1:] else ",)"])
    return f"{{0{'!' + conversion if conversion else ''}:{{1}}}}".format(value, spec)


def joined(pieces: list[str | FormatString]) -> str | FormatString:
    parts = [
        part
        for each in pieces
        for part in (each.parts if isinstance(each, FormatString) else [each])
    ]
    return (
        FormatString(parts)
        if any(isinstance(part, Field) for part in parts)
        else "".join(map(str, parts))
    )


def _directive(field: Field) -> tuple[str, Tile]:
    """printf's spelling of a field, and the value as it takes it."""
    value, match = field.value, _SPEC.fullmatch(field.spec)
    if not match or (is_float(value.dtype) and match[2] in tuple("dxXo")):
        raise Misuse(f"a kernel cannot print {value.kind} in the format {field.spec!r}")
    flags, letter = match.groups()
    if is_float(value.dtype) or letter in tuple("eEfFgG"):
        return f"%{flags}{letter or 'g'}", cast(value, FLOAT64)
    if letter in ("", "d"):
        letter = "u" if value.dtype == np.uint64 else "d"
    return f"%{flags}ll{letter}", cast(value, INT64)


def print_values(*values: Any, sep: str = " ", end: str = "\n") -> None:
    """Prints once for the team, or a line for each element if any of the values is a tile."""
    team("print")
    pieces = [piece for value in values for piece in (sep, formatted(value, None, ""))]
    parts = FormatString([]).parts
    for piece in (*pieces[1:], end):
        parts += piece.parts if isinstance(piece, FormatString) else [piece]
    if shape := broadcast_shapes(*(part.value.shape for part in parts if isinstance(part, Field))):
        index = [part for axis in range(len(shape)) for part in (", ", _position(shape, axis))]
        parts = ["[", *index[1:], "] ", *parts]
    text, arguments = "", []
    for part in parts:
        if isinstance(part, Field):
            directive, argument = _directive(part)
            arguments.append(argument)
        text += directive if isinstance(part, Field) else part.replace("%", "%%")
    if len(arguments) > _MAX_PRINTED:
        raise Misuse(f"a kernel prints at most {_MAX_PRINTED} values at once, not {len(arguments)}")

    map_elements(lambda *scalars: ir.gpu.printf(text, [each.ir for each in scalars]), arguments)


def _position(shape: tuple[int, ...], axis: int) -> str | Field:
    return Field(indices_along(shape, axis), "")


def assert_that(condition: Any, message: Any, *, is_reached: bool) -> None:
    """An assertion. One that is constant and sure to be reached fails while compiling."""
    if not isinstance(condition, Tile) and is_reached:
        raise Misuse(f"assertion failed: {message}")
    holds = cast(condition, BOOL)
    if isinstance(message, FormatString):
        if builder().team is None or holds.shape:
            raise Misuse("only the assertion of a scalar inside a grid can show run-time values")
        only_if(~holds, lambda: print_values(message))
        message = "".join(part if isinstance(part, str) else "{}" for part in message.parts)

    def emit(scalar: Tile) -> None:
        ir.gpu.assert_(scalar.ir, str(message))

    if builder().team is None:
        emit(holds)
    else:
        map_elements(emit, [holds])


def static_print(*values: Any) -> None:
    """Prints while the kernel is traced. A run-time value shows its dtype and shape."""
    print(*values)
