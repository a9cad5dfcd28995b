"""MLIR's diagnostics, shown with the user's source line and raised as `CompileError`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from mlir_nvgpu import ir
from mlir_nvgpu.compiler.source import Source
from mlir_nvgpu.errors import CompileError


class Position(NamedTuple):
    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


def position_of(location: ir.Location) -> Position | None:
    """The innermost place in a file that `location` names."""
    if location.is_a_file():
        return Position(location.filename, location.start_line, location.start_col)
    if location.is_a_name():
        return position_of(location.child_loc)
    if location.is_a_callsite():
        return position_of(location.callee) or position_of(location.caller)
    if location.is_a_fused():
        return next(filter(None, map(position_of, location.locations)), None)
    return None


def where(op: ir.Operation) -> str:
    """The prefix for a run-time message about `op`: "file:line:column: ", or nothing."""
    position = position_of(op.location)
    return f"{position}: " if position else ""


def show(position: Position, message: str, source_line: str) -> list[str]:
    """A message at its place, then the line that is there with a caret under it."""
    lines = [f"{position}: {message}"]
    if source_line:
        # Columns count bytes, and tabs stay tabs so that the caret lines up.
        before = source_line.encode()[: max(position.column - 1, 0)].decode(errors="ignore")
        lines += [source_line, re.sub(r"[^\t]", " ", before) + "^"]
    return lines


class Diagnostics:
    """Collects what MLIR reports about `source`."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.errors: list[str] = []
        self.warnings: list[str] = []

    @contextmanager
    def context(self, context: ir.Context | None = None) -> Iterator[None]:
        """Enters a new context, or an earlier one. Errors in it are raised on the way out."""
        if context is None:
            context = ir.Context(load_on_create_dialects=[])
            # A pass on another thread would wait for the GIL in order to report.
            context.enable_multithreading(False)
            context.emit_error_diagnostics = True
        with context, context.attach_diagnostic_handler(self._record):
            try:
                yield
            except ir.MLIRError as error:
                self.errors = self.errors or [f"error: {error}"]
            except Exception:
                # What follows from a reported error says less than the report.
                if not self.errors:
                    raise
        if self.errors:
            raise CompileError("\n".join(dict.fromkeys(self.errors)))

    def _record(self, diagnostic: ir.Diagnostic) -> bool:
        severity = diagnostic.severity.name.lower()
        lines = self._render(severity, diagnostic)
        for note in diagnostic.notes:
            # MLIR attaches a dump of the op, which says less than the user's own line.
            if not note.message.startswith("see current operation"):
                lines += self._render("note", note, parent=position_of(diagnostic.location))
        (self.errors if severity == "error" else self.warnings).append("\n".join(lines))
        return True

    def _render(
        self, severity: str, diagnostic: ir.Diagnostic, parent: Position | None = None
    ) -> list[str]:
        message = f"{severity}: {diagnostic.message}"
        position = position_of(diagnostic.location)
        if position is None or position == parent:
            return [message]
        position = position._replace(file=self._source.file_name(position.file))
        return show(position, message, self._source.line(position.file, position.line))
