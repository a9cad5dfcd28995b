"""The error that any part of the language raises for a kernel that breaks one of its rules."""

from mlir_nvgpu.compiler.diagnostics import Position


class Misuse(Exception):
    """The kernel breaks a rule of the language. The front end adds where it does so."""

    def __init__(self, message: str, *notes: tuple[Position, str]) -> None:
        super().__init__(message)
        self.notes = notes


class TraceAgain(BaseException):
    """Later code has changed a decision, such as whether a slice gives a tile or a view."""
