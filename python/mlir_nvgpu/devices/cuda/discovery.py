"""Finds the GPU for a target. Run as a program, it lists the GPUs as JSON."""

import functools
import json
import os
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from cuda.bindings import driver
from cuda.pathfinder import DynamicLibNotFoundError

from mlir_nvgpu.devices.cuda.driver import FORKED, Gpu, call
from mlir_nvgpu.errors import DeviceError

_NEEDED_CUDA = 13
_NOT_STARTED = driver.CUresult.CUDA_ERROR_NOT_INITIALIZED


def find_gpu(arch: str, ordinal: int | None = None, *, may_start: bool = True) -> Gpu:
    """GPU `ordinal`, or the one that this thread is using if it can run `arch`, or any that can.

    Unless it `may_start` CUDA in this process, it asks another.
    """
    if may_start or _first_call(driver.cuDeviceGetCount) != _NOT_STARTED:
        gpus = _list_gpus()
    else:
        gpus = _ask_another_process()
    gpus = [gpu for gpu in gpus if ordinal in (None, gpu.ordinal)]
    for gpu in gpus:
        if gpu.can_run(arch):
            return gpu
    raise DeviceError(f"no GPU here can run {arch} (found: {'; '.join(map(str, gpus)) or 'none'})")


def start_cuda() -> None:
    """After this, no process that is forked from this one can use a GPU."""
    status = _first_call(driver.cuInit, 0)
    if status == _NOT_STARTED:
        raise DeviceError(FORKED)
    if status:
        raise DeviceError(f"the NVIDIA driver has no GPU to offer ({status.name})")


def _first_call(function: Callable[..., tuple[Any, ...]], *arguments: object) -> Any:
    """The status of a call that may be the one that loads the driver."""
    try:
        return function(*arguments)[0]
    except DynamicLibNotFoundError:
        raise DeviceError("no NVIDIA driver is installed") from None
    except RuntimeError:  # it lacks the function through which the bindings find all others
        raise _old_driver("11 or earlier") from None


def _old_driver(version: object) -> DeviceError:
    return DeviceError(
        f"the NVIDIA driver is for CUDA {version}, but {_NEEDED_CUDA} is needed; "
        "update it to release 580 or later"
    )


def _list_gpus() -> list[Gpu]:
    start_cuda()
    if (installed := call(driver.cuDriverGetVersion) // 1000) < _NEEDED_CUDA:
        raise _old_driver(installed)
    gpus = [_describe(ordinal) for ordinal in range(call(driver.cuDeviceGetCount))]
    if int(call(driver.cuCtxGetCurrent)):
        current = int(call(driver.cuCtxGetDevice))
        gpus.sort(key=lambda gpu: gpu.ordinal != current)
    return gpus


def _describe(ordinal: int) -> Gpu:
    device = call(driver.cuDeviceGet, ordinal)

    def attribute(name: str) -> int:
        key = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(call(driver.cuDeviceGetAttribute, key, device))

    return Gpu(
        ordinal,
        call(driver.cuDeviceGetName, 256, device).partition(b"\0")[0].decode(),
        10 * attribute("COMPUTE_CAPABILITY_MAJOR") + attribute("COMPUTE_CAPABILITY_MINOR"),
        attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        attribute("MULTIPROCESSOR_COUNT"),
    )


def _ask_another_process() -> list[Gpu]:
    answer = _answer(frozenset(each for each in os.environ.items() if each[0].startswith("CUDA_")))
    if isinstance(answer, str):
        raise DeviceError(answer)
    return [Gpu(*fields) for fields in answer]


@functools.lru_cache(maxsize=1)
def _answer(cuda_variables: frozenset[tuple[str, str]]) -> Any:
    """NVML would need no process, but it numbers GPUs in its own way and counts no SMs."""
    child = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if child.returncode:
        raise RuntimeError(f"the process that lists the GPUs failed:\n{child.stderr}")
    return json.loads(child.stdout.splitlines()[-1])


if __name__ == "__main__":
    try:
        print(json.dumps(_list_gpus()))
    except DeviceError as error:
        print(json.dumps(str(error)))
