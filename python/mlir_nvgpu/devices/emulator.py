"""The device that runs PTX on the CPU. Its pointers are host addresses."""

import ctypes
import mmap
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mlir_nvgpu import emulator
from mlir_nvgpu.arrays.array import Array, host_bytes
from mlir_nvgpu.devices import console
from mlir_nvgpu.devices.config import LaunchConfig, ParameterLayout
from mlir_nvgpu.devices.device import Device, Kernel, Queue
from mlir_nvgpu.devices.tensor_map import DriverArguments
from mlir_nvgpu.errors import KernelError


class EmulatorDevice(Device):
    name = "emulator"
    runs_in_host_memory = True
    multiprocessors = 4  # few, so that a small test takes a persistent kernel round its loop

    def __init__(self, *, check: bool = True, exact: bool = False, profile: bool = False) -> None:
        super().__init__()
        self.check, self.exact, self.profile = check, exact, profile

    def __str__(self) -> str:
        return self.name

    def load(self, ptx: str, arch: str, assemble: Callable[[str], bytes]) -> Mapping[str, Kernel]:
        return {
            name: Kernel(name, arch, ParameterLayout(kernel.parameters), kernel)
            for name, kernel in emulator.Module(ptx).kernels.items()
        }

    def open_queue(self, gpu_arrays: Mapping[str, Array]) -> Queue:
        if gpu_arrays:
            raise TypeError(
                f"{next(iter(gpu_arrays))}: the emulator cannot reach an array that is on a GPU; "
                'copy it to the host, or use device="cuda"'
            )
        return _EmulatorQueue(self)

    def new_array(self, shape: tuple[int, ...], dtype: np.dtype[Any], stream: int | None) -> object:
        return np.empty(shape, dtype)

    def _encode_tensor_map(self, arguments: DriverArguments) -> bytes:
        return emulator.encode_tensor_map(
            arguments.data_type,
            arguments.address,
            arguments.dims,
            arguments.strides,
            arguments.box,
            arguments.element_strides,
            arguments.interleave,
            arguments.swizzle,
            arguments.oob_fill,
        )


class _EmulatorQueue(Queue):
    device: EmulatorDevice

    def __init__(self, device: EmulatorDevice) -> None:
        super().__init__(device)
        self._shared: list[tuple[int, int, bool]] = []
        # Freed blocks keep their addresses, but not their pages, so that a later use is a finding.
        self._blocks: dict[int, mmap.mmap] = {}

    def share(self, address: int, size: int, *, writable: bool = True) -> None:
        self._shared.append((address, size, writable))

    def unshare(self, address: int) -> None:
        if ranges := [shared for shared in self._shared if shared[0] == address]:
            self._shared.remove(ranges[-1])

    def copy(self, destination: int, source: int, size: int) -> None:
        self._check_range(destination, size, "a copy writes")
        self._check_range(source, size, "a copy reads")
        ctypes.memmove(destination, source, size)

    def fill(self, address: int, value: int, itemsize: int, count: int) -> None:
        self._check_range(address, itemsize * count, "a fill writes")
        host_bytes(address, itemsize * count).view(f"u{itemsize}")[:] = value

    def synchronize(self) -> None:
        """Launches finish before they return."""

    def close(self) -> None:
        self._blocks.clear()

    def _launch(self, kernel: Kernel, config: LaunchConfig, parameters: bytes) -> None:
        try:
            outcome = kernel.handle.launch(
                parameters,
                **config._asdict(),
                allocations=self._reachable(),
                check=self.device.check,
                exact=self.device.exact,
                profile=self.device.profile,
                starts_early=kernel.starts_early,
            )
        except KernelError as error:
            console.write(error.output)
            raise
        console.write(outcome.output)
        if outcome.profile is not None:
            self.profiles.append(outcome.profile)

    def _allocate(self, size: int, host_visible: bool) -> int:
        try:
            block = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        except OSError as error:
            raise MemoryError(f"the emulator cannot allocate {size} bytes") from error
        address = ctypes.addressof(ctypes.c_char.from_buffer(block))
        self._blocks[address] = block
        return address

    def _free(self, address: int) -> None:
        self._blocks[address].madvise(mmap.MADV_DONTNEED)

    def _reachable(self) -> list[tuple[int, int, bool]]:
        allocated = [(address, size, True) for address, size in self._allocated.items()]
        return _merge_overlaps(allocated + self._shared)

    def _check_range(self, address: int, size: int, action: str) -> None:
        """A range that starts in memory that the device knows must lie in one live allocation."""
        if not size:
            return
        for start, length, _ in self._reachable():
            if start <= address < start + length < address + size:
                raise KernelError(
                    "out-of-bounds",
                    f"{action} {size} bytes at offset {address - start} "
                    f"of an allocation of {length} bytes",
                )
        for start, block in self._blocks.items():
            if start not in self._allocated and start <= address < start + len(block):
                raise KernelError("out-of-bounds", f"{action} memory that has been freed")


def _merge_overlaps(ranges: list[tuple[int, int, bool]]) -> list[tuple[int, int, bool]]:
    """A program may register memory twice, or register one of its arguments."""
    merged: list[tuple[int, int, bool]] = []
    for address, size, writable in sorted(ranges):
        if merged and address < merged[-1][0] + merged[-1][1]:
            start, length, was_writable = merged.pop()
            merged.append((start, max(length, address + size - start), was_writable or writable))
        else:
            merged.append((address, size, writable))
    return merged
