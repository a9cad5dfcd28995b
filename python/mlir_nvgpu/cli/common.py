"""What `nvgpu-compile` and `nvgpu-run` share: their options, and how they end."""

import argparse
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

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


@contextmanager
def as_command(command: str) -> Iterator[None]:
    """Ends with a message and status 1 on a failure, and on signals as a native tool would."""
    # Python's handlers would wait for compiled host code, or for a GPU, that may never return.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        # Closed here, so that a failed write is reported once, and not again when Python exits.
        with open(1, "w", encoding="utf-8", closefd=False) as output, redirect_stdout(output):
            yield
    except (CompileError, KernelError) as error:
        sys.exit(str(error))
    except OSError as error:
        name = "" if error.filename is None else f"{os.fspath(error.filename)}: "
        sys.exit(f"{command}: error: {name}{error.strerror or error}")
    except (ArithmeticError, DeviceError, MemoryError, ValueError) as error:
        sys.exit(f"{command}: error: {str(error) or 'out of memory'}")
