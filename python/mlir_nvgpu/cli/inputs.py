"""Reads the module and the schedule that a command is given."""

import linecache
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType

import mlir_nvgpu as nv
from mlir_nvgpu.compiler.source import Source, printable_name
from mlir_nvgpu.errors import CompileError

# Frames that say nothing about what a script did wrong.
_NOT_THE_USERS = (str(Path(nv.__file__).parent), "<frozen ", contextmanager.__code__.co_filename)


def read_inputs(file: str, script: str | None) -> "tuple[Source, nv.schedules.Script | None]":
    if file == script == "-":
        raise ValueError("the module and the schedule cannot both come from standard input")
    return Source(*_read(file)), None if script is None else _load_script(script)


def _read(file: str) -> tuple[bytes, str]:
    """The contents and the name. It is read once, as it may be a pipe."""
    with open(0 if file == "-" else file, "rb", closefd=file != "-") as stream:
        return stream.read(), "<stdin>" if file == "-" else printable_name(file)


def _load_script(file: str) -> "nv.schedules.Script":
    contents, name = _read(file)
    # As `python SCRIPT.py` would, so that it can import its neighbours.
    sys.path.insert(0, str(Path(file).resolve().parent))
    sys.modules["__schedule__"] = module = ModuleType("__schedule__")
    module.__file__ = file
    with _showing_users_frames():
        code = compile(contents, name, "exec")
        lines = [f"{line}\n" for line in decode_source(contents).split("\n")]
        linecache.cache[name] = len(contents), None, lines, name
        exec(code, vars(module))
    schedule = vars(module).get("schedule")
    if not callable(schedule):
        raise ValueError(
            f"{name} has no function called schedule; write `def schedule(payload): ...` "
            "or `schedule = nv.schedules.matmul()`"
        )

    def script(payload: "nv.schedules.Payload") -> None:
        with _showing_users_frames():
            schedule(payload)

    return script


@contextmanager
def _showing_users_frames() -> Iterator[None]:
    """Raises an exception of a script as a `CompileError`, with the lines that led to it."""
    try:
        yield
    except Exception as error:
        stack = traceback.extract_tb(error.__traceback__)
        frames = [each for each in stack if not each.filename.startswith(_NOT_THE_USERS)]
        lines = traceback.format_list(frames) + traceback.format_exception_only(error)
        raise CompileError("".join(lines).rstrip()) from None
