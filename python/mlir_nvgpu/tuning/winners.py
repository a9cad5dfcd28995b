"""The configurations that won at tuning: one JSON file for each, in `tuned/` of the cache.

A file that cannot be read, or has another version, counts as missing.
"""

import hashlib
import json
import logging
import os
import re
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from mlir_nvgpu.compiler import cache
from mlir_nvgpu.devices.device import Device

FORMAT_VERSION = 1

Config = Any  # a NamedTuple that JSON can hold

_in_this_process: dict[str, Config] = {}


class Job(Protocol):
    """A call that is tuned. The text of its `subject` tells all of it but its sizes."""

    @property
    def subject(self) -> object: ...
    @property
    def sizes(self) -> tuple[int, ...]: ...
    @property
    def arch(self) -> str: ...
    @property
    def device(self) -> Device: ...


def remember(job: Job, config: Config) -> None:
    call = str(job.sizes).join(_around_sizes(job))
    _in_this_process[call] = config
    if (folder := _folder()) is None:
        return
    path = folder / f"{hashlib.sha256(call.encode()).hexdigest()}.json"
    record = {"version": FORMAT_VERSION, "call": call, "config": config._asdict()}
    try:
        path.parents[1].mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
            json.dump(record, file, indent=2)
        os.replace(file.name, path)
    except OSError as error:
        logging.getLogger("mlir_nvgpu").warning("mlir-nvgpu: the winner is not saved: %s", error)


def recall(job: Job, config_type: Any) -> dict[tuple[int, ...], Config]:
    """Those of the job's subject and device, by their sizes."""
    before, after = map(re.escape, _around_sizes(job))
    pattern = re.compile(rf"{before}\(([\d, ]*)\){after}")
    found = {}
    folder = _folder()
    with suppress(OSError):
        for path in folder.glob("*.json") if folder else ():
            with suppress(OSError, ValueError, TypeError, KeyError):
                record = json.loads(path.read_bytes())
                if record["version"] == FORMAT_VERSION and pattern.fullmatch(record["call"]):
                    found[record["call"]] = config_type(**record["config"])
    return {
        tuple(map(int, re.findall(r"\d+", match[1]))): config
        for call, config in (found | _in_this_process).items()
        if (match := pattern.fullmatch(call))
    }


def _around_sizes(job: Job) -> tuple[str, str]:
    """The description of a call. GPUs of one model share their winners."""
    device = job.device
    model = f"{getattr(device, 'gpu', device)}, {device.multiprocessors} multiprocessors"
    return f"{job.subject} at ", f" for {job.arch} on {model}"


def _folder() -> Path | None:
    root = cache.directory()
    return root and root / "tuned"
