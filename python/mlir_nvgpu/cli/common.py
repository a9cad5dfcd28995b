"""What `nvgpu-compile` and `nvgpu-run` share: their input, and how they end."""

import argparse
import runpy
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import mlir_nvgpu as nv
from mlir_nvgpu.compiler.source import Source, read_source
from mlir_nvgpu.compiler.targets import ARCHITECTURES, DEFAULT_ARCH, canonical_arch
from mlir_nvgpu.errors import CompileError, DeviceError, KernelError


def _architecture(name: str) -> str:
    try:
        return canonical_arch(name, allow_amd=True)
    except CompileError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def make_parser(command: str, description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=command, description=description)
    parser.add_argument("file", metavar="FILE", help="MLIR text or bytecode; - is standard input")
    parser.add_argument(
        "--arch",
        type=_architecture,
        default=DEFAULT_ARCH,
        help=f"{', '.join(ARCHITECTURES)}, or gfx1100 and its kin (default: %(default)s)",
    )
    parser.add_argument(
        "--schedule", metavar="SCRIPT.py", help="a file that defines the function schedule(payload)"
    )
    return parser


def read_input(file: str) -> Source:
    return Source(sys.stdin.buffer.read(), "<stdin>") if file == "-" else read_source(Path(file))


def read_script(file: str | None) -> "nv.schedules.Script | None":
    if file is None:
        return None
    # As `python SCRIPT.py` would, so that it can import its neighbours.
    sys.path.insert(0, str(Path(file).resolve(strict=True).parent))
    with _showing_lines_of(file):
        schedule = runpy.run_path(file).get("schedule")
    if not callable(schedule):
        raise ValueError(
            f"{file} has no function called schedule; write `def schedule(payload): ...` "
            "or `schedule = nv.schedules.matmul()`"
        )

    def script(payload: nv.schedules.Payload) -> None:
        with _showing_lines_of(file):
            schedule(payload)

    return script


@contextmanager
def _showing_lines_of(file: str) -> Iterator[None]:
    """Raises an exception of a script as a `CompileError`, with the frames that are in it."""
    try:
        yield
    except Exception as error:
        frames = [
            each for each in traceback.extract_tb(error.__traceback__) if each.filename == file
        ]
        lines = traceback.format_list(frames) + traceback.format_exception_only(error)
        raise CompileError("".join(lines).rstrip()) from None


@contextmanager
def as_command(command: str) -> Iterator[None]:
    """Ends with a message and status 1 on a failure, and on signals as a native tool would."""
    # Python's handlers would wait for compiled host code, or for a GPU, that may never return.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        yield
    except (CompileError, KernelError) as error:
        sys.exit(str(error))
    except (DeviceError, MemoryError, OSError, ValueError, ZeroDivisionError) as error:
        sys.exit(f"{command}: error: {error}")
