"""What `nvgpu-compile` and `nvgpu-run` share: their input, and how they end."""

import argparse
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mlir_nvgpu.compiler.pipeline import ARCHITECTURES, DEFAULT_ARCH
from mlir_nvgpu.compiler.source import Source, read_source
from mlir_nvgpu.errors import CompileError, DeviceError, KernelError


def make_parser(command: str, description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=command, description=description)
    parser.add_argument("file", metavar="FILE", help="MLIR text or bytecode; - is standard input")
    parser.add_argument(
        "--arch", choices=ARCHITECTURES, default=DEFAULT_ARCH, help="target (default: %(default)s)"
    )
    return parser


def read_input(file: str) -> Source:
    return Source(sys.stdin.buffer.read(), "<stdin>") if file == "-" else read_source(Path(file))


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
