"""Standard output, which programs share with C's `printf` and with the GPU driver."""

import ctypes
import sys

_flush_c_streams = ctypes.CDLL(None).fflush


def flush() -> None:
    """Empties both buffers, so that what is printed next comes out next."""
    _flush_c_streams(None)
    sys.stdout.flush()


def write(text: str) -> None:
    if text:
        _flush_c_streams(None)
        sys.stdout.write(text)
        sys.stdout.flush()
