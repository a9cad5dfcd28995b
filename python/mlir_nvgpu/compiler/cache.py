"""A disk cache that any number of processes may share.

An entry is written under a temporary name and renamed, and starts with its own checksum, so a
reader sees all of it or nothing. A folder that cannot be read or written only costs time.
"""

import hashlib
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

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
    stats = ((os.fspath(file), os.stat(file)) for file in files)
    return repr([(name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats])


def cached(
    key: tuple[str | bytes, ...], compute: Callable[[], tuple[bytes, str]]
) -> tuple[bytes, str]:
    """A tool's output and its log: from the cache, or else from `compute`."""
    root = directory()
    if root is None:
        return compute()
    digest = hashlib.sha256(repr(key).encode()).hexdigest()
    path = root / digest[:2] / digest[2:]
    with suppress(OSError):
        entry = path.read_bytes()
        payload = entry[_CHECKSUM_BYTES:]
        if entry[:_CHECKSUM_BYTES] == hashlib.sha256(payload).digest():
            stored_log, _, output = payload.partition(b"\0")
            return output, stored_log.decode()
    output, log = compute()
    with suppress(OSError):
        _store(path, log.replace("\0", "").encode() + b"\0" + output)
    return output, log


def _store(path: Path, payload: bytes) -> None:
    path.parents[1].mkdir(mode=0o700, parents=True, exist_ok=True)
    path.parent.mkdir(exist_ok=True)
    _trim(path.parent)
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix="partial-", delete=False) as file:
        file.write(hashlib.sha256(payload).digest() + payload)
    os.replace(file.name, path)


def _trim(folder: Path) -> None:
    """Removes the oldest entries beyond the folder's share, and no file of anyone else's."""
    entries = [*folder.glob("[0-9a-f]" * 62), *folder.glob("partial-*")]
    total = 0
    for entry in sorted(entries, key=os.path.getmtime, reverse=True):
        total += entry.stat().st_size
        if total > _FOLDER_LIMIT_BYTES:
            entry.unlink()
