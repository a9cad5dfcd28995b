"""Writes a command's files: all of them in full, or none."""

import errno
import os
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path


def check_writable(file: str) -> None:
    """Refuses what writing `file` in place would, which replacing it might not."""
    path = Path(os.path.realpath(file))
    if _is_stream(file):
        return
    if path.is_dir() or file.endswith("/"):
        code = errno.EISDIR
    elif not path.parent.is_dir():
        code = errno.ENOENT
    elif not all(os.access(each, os.W_OK) for each in (path.parent, path) if each.exists()):
        code = errno.EACCES
    else:
        return
    raise OSError(code, os.strerror(code), file)


def write_files(contents: Mapping[str, bytes]) -> None:
    """A file keeps its permissions, and a symbolic link its target. "-" is standard output."""
    for file in filter(_is_stream, contents):
        with _naming(file):
            sys.stdout.flush()
            with open(1 if file == "-" else file, "ab", closefd=file != "-") as stream:
                stream.write(contents[file])
    with ExitStack() as cleanup:
        cleanup.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN))
        moves = []
        for file in (each for each in contents if not _is_stream(each)):
            check_writable(file)
            path = Path(os.path.realpath(file))
            partial = path.with_name(f".partial-{os.urandom(8).hex()}")
            cleanup.callback(partial.unlink, missing_ok=True)
            with _naming(file), partial.open("xb") as stream:
                if path.exists():
                    partial.chmod(path.stat().st_mode)
                stream.write(contents[file])
            moves.append((partial, path))
        for partial, path in moves:
            partial.replace(path)


def _is_stream(file: str) -> bool:
    path = Path(file)
    is_descriptor = file in ("-", "/dev/stdout", "/dev/stderr") or file.startswith("/dev/fd/")
    return is_descriptor or path.is_char_device() or path.is_fifo()


@contextmanager
def _naming(file: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        error.filename = "standard output" if file == "-" else file
        raise
