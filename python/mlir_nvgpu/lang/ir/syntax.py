"""Takes lists of values, attributes and regions, and gives the text that many ops share."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from mlir_nvgpu.lang.ir.builder import Region
from mlir_nvgpu.lang.ir.types import Value, type_of

Values = Sequence[Value[Any]]
# True is a unit attribute, and False and None leave one out.
Attribute = bool | int | str | Sequence[int] | None


def names(values: Values) -> str:
    return ", ".join([value.id for value in values])


def types(values: Values) -> str:
    return ", ".join(map(type_of, values))


def typed(values: Values) -> str:
    """The operands of a terminator."""
    return f" {names(values)} : {types(values)}" if values else ""


def declared(value: Value[Any]) -> str:
    return f"{value}: {type_of(value)}"


def integers(numbers: Iterable[int]) -> str:
    return ", ".join(map(str, numbers))


def attributes(entries: Mapping[str, Attribute]) -> str:
    listed = []
    for name, value in entries.items():
        if isinstance(value, str):
            listed.append(f"{name} = {quote(value)}")
        elif isinstance(value, list | tuple):
            listed.append(f"{name} = array<i64{': ' * bool(value)}{integers(value)}>")
        elif value is not None and value is not False:
            listed.append(name if value is True else f"{name} = {value}")
    return f" {{{', '.join(listed)}}}" if listed else ""


def braced(region: Region, arguments: Values = ()) -> str:
    label = f"^entry({', '.join(map(declared, arguments))}):" if arguments else ""
    return "\n".join(["{" + label, *region.lines, "}"])


def quote(text: str) -> str:
    data = text.encode(errors="replace")  # a file name need not be Unicode
    escaped = re.sub(rb'[^ -~]|["\\]', lambda byte: b"\\%02X" % byte[0][0], data)
    return f'"{escaped.decode()}"'
