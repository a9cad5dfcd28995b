"""Turns `device=` into a device."""

import functools
import logging

from mlir_nvgpu.devices.device import Device
from mlir_nvgpu.devices.emulator import EmulatorDevice
from mlir_nvgpu.errors import DeviceError

DEVICE_NAMES = ("auto", "cuda", "emulator")


def select_device(name: str, arch: str, *, check: bool, exact: bool, profile: bool) -> Device:
    if name not in DEVICE_NAMES:
        raise ValueError(f"device is {name!r}, but must be one of {DEVICE_NAMES}")
    if name == "cuda" and profile:
        raise ValueError('a profile is taken by the emulator; use device="emulator"')
    if name == "cuda":
        return _cuda_device(arch)
    if name == "auto" and not profile:
        try:
            device = _cuda_device(arch)
        except DeviceError as error:
            _announce(f"running on the emulator: {error}")
        else:
            _announce(f"running on {device}")
            return device
    return EmulatorDevice(check=check, exact=exact, profile=profile)


def _cuda_device(arch: str) -> Device:
    # Imported here because the driver's bindings are slow to load, and the emulator needs none.
    from mlir_nvgpu.devices.cuda import CudaDevice
    from mlir_nvgpu.devices.driver import find_gpu

    return CudaDevice(find_gpu(arch))


@functools.cache
def _announce(choice: str) -> None:
    logging.getLogger("mlir_nvgpu").warning("mlir-nvgpu: %s", choice)
