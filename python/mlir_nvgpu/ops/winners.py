"""The configurations that won at tuning: one JSON file for each, in `tuned/` of the cache.

A file that cannot be read, or has another version, counts as missing.
"""

import hashlib
import json
import logging
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from mlir_nvgpu.compiler import cache
from mlir_nvgpu.ops.tasks import Config, Job

FORMAT_VERSION = 1

_in_this_process: dict[str, Config] = {}


def remember(job: Job, config: Config) -> None:
    call = _describe(job)
    _in_this_process[call] = config
    if (path := _path(call)) is None:
        return
    record = {"version": FORMAT_VERSION, "call": call, "config": config._asdict()}
    try:
        path.parents[1].mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
            json.dump(record, file, indent=2)
        os.replace(file.name, path)
    except OSError as error:
        logging.getLogger("mlir_nvgpu").warning("mlir-nvgpu: the winner is not saved: %s", error)


def recall(job: Job, config_type: Any) -> Config | None:
    call = _describe(job)
    if call in _in_this_process or (path := _path(call)) is None:
        return _in_this_process.get(call)
    with suppress(OSError, ValueError, TypeError, KeyError):
        record = json.loads(path.read_bytes())
        if (record["version"], record["call"]) == (FORMAT_VERSION, call):
            return config_type(**record["config"])
    return None


def _describe(job: Job) -> str:
    """GPUs of one model share their winners."""
    device = job.device
    model = f"{getattr(device, 'gpu', device)}, {device.multiprocessors} multiprocessors"
    return f"{job.task.variant} at {job.task.sizes} for {job.arch} on {model}"


def _path(call: str) -> Path | None:
    root = cache.directory()
    return root and root / "tuned" / f"{hashlib.sha256(call.encode()).hexdigest()}.json"
