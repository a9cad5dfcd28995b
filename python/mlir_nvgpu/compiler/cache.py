"""A disk cache that any number of processes may share.

An entry is written under a temporary name and renamed, and starts with its own checksum, so a
reader sees all of it or nothing. A folder that cannot be read or written only costs time.
"""

import hashlib
import os
import pickle
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar, cast

T = TypeVar("T")

_ENTRY = re.compile(r"[0-9a-f]{62}|partial-.*")
_CHECKSUM_BYTES = hashlib.sha256().digest_size
# Entries spread over 256 folders, each trimmed alone: 1 GiB in all, and no scan of the whole.
_FOLDER_LIMIT_BYTES = 4 << 20


def directory() -> Path | None:
    """The cache's folder, or None if the cache is turned off."""
    chosen = os.environ.get("MLIR_NVGPU_CACHE_DIR")
    if chosen is not None:
        return Path(chosen) if chosen else None
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "mlir-nvgpu")


def identity(*files: str | Path) -> str:
    """A string that changes when any of `files` is replaced, for use in a key."""
    stats = ((name, os.stat(name)) for name in sorted(map(str, files)))
    states = [(name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats]
    return _digest([repr(states)])


def cached(key: Iterable[str | bytes], compute: Callable[[], T]) -> T:
    """The value that is stored for `key`, or else that of `compute`."""
    root = directory()
    if root is None:
        return compute()
    digest = _digest(key)
    path = root / digest[:2] / digest[2:]
    with suppress(OSError):
        entry = path.read_bytes()
        payload = entry[_CHECKSUM_BYTES:]
        if entry[:_CHECKSUM_BYTES] == hashlib.sha256(payload).digest():
            return cast(T, pickle.loads(payload))
    value = compute()
    with suppress(OSError):
        _store(path, pickle.dumps(value))
    return value


def _digest(parts: Iterable[str | bytes]) -> str:
    encoded = (
        each.encode(errors="surrogatepass") if isinstance(each, str) else each for each in parts
    )
    return hashlib.sha256(b"".join(hashlib.sha256(each).digest() for each in encoded)).hexdigest()


def _store(path: Path, payload: bytes) -> None:
    path.parents[1].mkdir(mode=0o700, parents=True, exist_ok=True)
    path.parent.mkdir(exist_ok=True)
    _trim(path.parent)
    partial = path.with_name(f"partial-{os.urandom(8).hex()}")
    try:
        partial.write_bytes(hashlib.sha256(payload).digest() + payload)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _trim(folder: Path) -> None:
    """Removes the oldest entries beyond the folder's share, and no file of anyone else's."""
    entries = []
    for name in filter(_ENTRY.fullmatch, os.listdir(folder)):
        # Another process may be renaming or removing it.
        with suppress(FileNotFoundError):
            stat = (folder / name).stat()
            entries.append((stat.st_mtime_ns, stat.st_size, name))
    total = 0
    for _, size, name in sorted(entries, reverse=True):
        total += size
        if total > _FOLDER_LIMIT_BYTES:
            (folder / name).unlink(missing_ok=True)
