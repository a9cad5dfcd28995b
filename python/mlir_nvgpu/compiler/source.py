"""The compiler's input, in whichever form the user gave it."""

import codecs
import linecache
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from mlir_nvgpu import ir

# What MLIR's parser calls a buffer that it was handed in memory.
_PARSER_BUFFER = "-"


@dataclass(frozen=True)
class Source:
    """MLIR text or bytecode. `name` is None if the IR carries its own locations."""

    contents: bytes
    name: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "contents", self.contents.removeprefix(codecs.BOM_UTF8))

    def parse(self) -> ir.Module:
        """Parses and verifies the IR in the current context."""
        module = ir.Module.parse(self.contents)
        if self.name is not None:
            module.operation.walk(self._name_location)
        return module

    def file_name(self, name_in_location: str) -> str:
        return self.name if self.name and name_in_location == _PARSER_BUFFER else name_in_location

    def line(self, file_name: str, number: int) -> str:
        """The text of a line of this source or of a file that its locations name, else ""."""
        if file_name != self.name:
            linecache.checkcache(file_name)
            return linecache.getline(file_name, number).rstrip()
        lines = self.contents.split(b"\n")
        text = lines[number - 1] if 0 < number <= len(lines) else b""
        return "" if b"\0" in text else text.decode(errors="replace").rstrip()

    def _name_location(self, op: ir.Operation) -> ir.WalkResult:
        location = op.location
        if location.is_a_file() and location.filename == _PARSER_BUFFER:
            op.location = ir.Location.file(self.name, location.start_line, location.start_col)
        return ir.WalkResult.ADVANCE


AnySource: TypeAlias = os.PathLike[str] | str | ir.Module | Source


def snapshot(module: ir.Module) -> Source:
    """A copy of `module` that belongs to no context. The generic form prints invalid IR too."""
    return Source(
        module.operation.get_asm(binary=True, enable_debug_info=True, print_generic_op_form=True)
    )


def read_source(source: AnySource) -> Source:
    if isinstance(source, Source):
        return source
    if isinstance(source, ir.Module):
        return snapshot(source)
    if isinstance(source, str) and ("\n" in source or not source.endswith((".mlir", ".mlirbc"))):
        return Source(source.encode(), "<source>")
    if isinstance(source, str | os.PathLike):
        return Source(Path(source).read_bytes(), os.fspath(source))
    raise TypeError(
        f"the source must be a path, MLIR text or an mlir_nvgpu.ir.Module, not {type(source)}"
    )
