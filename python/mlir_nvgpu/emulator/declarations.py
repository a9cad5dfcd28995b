"""Reads declarations of variables, registers and parameters."""

import math
import re

from mlir_nvgpu.emulator.expressions import evaluate_integer
from mlir_nvgpu.emulator.operands import split_list
from mlir_nvgpu.emulator.syntax import NAME, PtxError, Variable

_SPACES = {"reg", "param", "local", "shared", "global", "const"}
_LINKAGES = {"visible", "extern", "weak", "common"}
_ELEMENT_BITS = {
    **{f"{kind}{bits}": bits for kind in "bsu" for bits in (8, 16, 32, 64)},
    **{"pred": 1, "b128": 128, "f16": 16, "bf16": 16, "f16x2": 32, "bf16x2": 32},
    **{"tf32": 32, "f32": 32, "f64": 64},
}
_MAX_BYTES = 2**40

_QUALIFIER = re.compile(r"\s*\.(align\s+(\w+)|attribute\s*\([^;]*?\)+|\w+)(?:::\w+)?")
_DECLARATOR = re.compile(rf"\s*({NAME})\s*(?:<([^<>]*)>\s*|((?:\[[^][]*\]\s*)*))(?:=([\s\S]*))?")


def read_declaration(text: str, position: int) -> list[Variable]:
    """The variables of one declaration, such as `.shared .align 16 .b8 a[64], b[8]`."""
    words: list[str] = []
    alignment = end = 0
    while qualifier := _QUALIFIER.match(text, end):
        end = qualifier.end()
        # What follows .ptr describes the memory pointed to.
        if "ptr" in words or qualifier[1].startswith("attribute"):
            continue
        if qualifier[2]:
            alignment = evaluate_integer(qualifier[2])
            if alignment.bit_count() != 1 or alignment > _MAX_BYTES:
                raise PtxError(f"the alignment is {alignment}, but must be a small power of two")
        else:
            words.append(qualifier[1])

    spaces = [word for word in words if word in _SPACES]
    elements = [word for word in words if word in _ELEMENT_BITS]
    lanes = next((int(word[1]) for word in words if word in ("v2", "v4")), 1)
    for word in words:
        if word not in (*spaces, *elements, *_LINKAGES, "v2", "v4", "ptr"):
            raise PtxError(f"the emulator does not know the directive or type '.{word}'")
    if len(spaces) != 1 or len(elements) != 1:
        raise PtxError("a declaration needs one state space and one type, as in '.reg .b32 x'")

    variables = []
    for declarator in split_list(text[end:]) or [""]:
        match = _DECLARATOR.fullmatch(declarator)
        if match is None:
            raise PtxError("expected a name, such as 'x', 'x[16]' or '%r<8>', and then ';'")
        name, copies, extents, initializer = match.groups()
        variable = Variable(name, spaces[0], elements[0], _ELEMENT_BITS[elements[0]], position)
        variable.lanes = lanes
        variable.is_extern = "extern" in words
        variable.initializer = initializer
        variable.copies = None if copies is None else evaluate_integer(copies)
        variable.shape = _read_shape(extents or "", initializer)
        element_bytes = lanes * variable.bits // 8
        variable.size = element_bytes * math.prod(variable.shape)
        variable.alignment = alignment or max(element_bytes, 1)
        _check(variable)
        variables.append(variable)
    return variables


def read_parameters(text: str | None, position: int) -> list[Variable]:
    parameters = [
        variable for item in split_list(text or "") for variable in read_declaration(item, position)
    ]
    for parameter in parameters:
        if parameter.space not in ("param", "reg") or parameter.copies is not None:
            raise PtxError(f"the parameter '{parameter.name}' must be one .param or .reg variable")
    return parameters


def _read_shape(extents: str, initializer: str | None) -> tuple[int, ...]:
    """An empty extent is as long as the initializer, or zero."""
    return tuple(
        evaluate_integer(extent) if extent.strip() else len(split_list(_unbraced(initializer)))
        for extent in re.findall(r"\[([^]]*)\]", extents)
    )


def _unbraced(initializer: str | None) -> str:
    return (initializer or "").strip().removeprefix("{").removesuffix("}")


def initial_values(variable: Variable) -> list[str]:
    """The initializer's expressions. ptxas packs short rows, which the manual would pad."""
    extents = (*variable.shape, variable.lanes) if variable.lanes > 1 else variable.shape
    values = [] if variable.initializer is None else [variable.initializer]
    for extent in extents:
        rows = [split_list(_unbraced(text)) for text in values]
        if any(len(row) > extent for row in rows):
            raise PtxError(f"the initializer of '{variable.name}' has too many values")
        values = [text for row in rows for text in row]
    return values


def _check(variable: Variable) -> None:
    name, space = variable.name, variable.space
    if variable.size > _MAX_BYTES:
        raise PtxError(f"'{name}' is too large: {variable.size} bytes")
    if variable.initializer is not None and space not in ("global", "const"):
        raise PtxError(f"'{name}' is in .{space}, which cannot have an initializer")
    if space == "reg" and variable.shape:
        raise PtxError(f"'{name}' is a register, which cannot be an array")
    if space != "reg" and (variable.bits == 1 or variable.copies is not None):
        raise PtxError(f"'{name}' must be a register, to be a predicate or numbered")
