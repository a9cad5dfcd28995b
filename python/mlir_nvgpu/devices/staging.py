"""Puts a call's host arrays where its kernels can reach them, and brings the results back.

Arrays that overlap travel as one region, so views of one buffer alias on the device exactly as
they do on the host.
"""

import ctypes
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlir_nvgpu.arrays.array import DEVICE_ALIGNMENT, Array, host_bytes
from mlir_nvgpu.arrays.types import MemRef
from mlir_nvgpu.devices.device import Device, Queue
from mlir_nvgpu.errors import KernelError

# The emulator takes a larger array where it lies, which may be a file or untouched pages.
_REALIGN_LIMIT_BYTES = 256 << 20


@contextmanager
def open_call(
    device: Device,
    arrays: Mapping[int, Array],
    name: Callable[[int], str],
    *,
    host_access: bool = False,
) -> Iterator[tuple[Queue, dict[int, int]]]:
    """A queue, and each array's address on it. `host_access` keeps those valid on the host too.

    Arrays go by their positions among the arguments, which `name` puts into words.
    """
    queue = device.open_queue({name(at): each for at, each in arrays.items() if each.on_gpu})
    addresses = {at: array.address if array.on_gpu else 0 for at, array in arrays.items()}
    try:
        regions = _regions(arrays)
        for region in regions:
            region.place(queue, host_access)
            for at in region.members:
                addresses[at] = arrays[at].address - region.start + region.address
        yield queue, addresses
        for region in regions:
            region.retrieve(queue, name)
    except KernelError as error:
        if suspects := [at for at in arrays if _is_blamed(error, arrays[at], addresses[at])]:
            error.message += f"\nnote: the array is {' or '.join(map(name, suspects))}"
        raise
    finally:
        queue.close()


def _is_blamed(error: KernelError, array: Array, address: int) -> bool:
    start, end = array._replace(address=address).span()
    return error.address is not None and (error.address == address or start <= error.address < end)


def download(queue: Queue, memref: MemRef, dtype: np.dtype[Any]) -> NDArray[Any]:
    """A row-major copy of a memref that is in any kind of memory."""
    start, end = memref.span()
    span = np.empty(end - start, np.uint8)
    queue.copy(span.ctypes.data, start, span.size)
    return memref._replace(base=memref.base - start + span.ctypes.data).as_numpy(dtype).copy()


@dataclass
class _Region:
    start: int
    end: int
    members: list[int]
    writable: bool
    dense: bool  # every byte is an element of the arrays
    starts_allocation: bool
    address: int = 0
    _memory: NDArray[np.uint8] | None = None  # holds the emulator's copy
    _original: NDArray[np.uint8] | None = None

    def place(self, queue: Queue, host_access: bool) -> None:
        size = self.end - self.start
        # A whole array is aligned as a GPU's would be; a view keeps the offset that it has.
        phase = 0 if self.starts_allocation else self.start % DEVICE_ALIGNMENT
        if not queue.device.runs_in_host_memory:
            self.address = queue.allocate(phase + size, host_visible=host_access) + phase
        else:
            self.address = self.start
            realign = phase != self.start % DEVICE_ALIGNMENT and size <= _REALIGN_LIMIT_BYTES
            # Host code is not checked as it runs, so it never gets read-only memory itself.
            if realign or (host_access and not self.writable):
                self._memory = np.empty(size + DEVICE_ALIGNMENT, np.uint8)
                base = self._memory.ctypes.data
                self.address = base + (phase - base) % DEVICE_ALIGNMENT
            queue.share(self.address, size, writable=self.writable)
        if self.address != self.start:
            _copy(queue, self.address, self.start, size)
            if not (self.writable and self.dense):
                self._original = host_bytes(self.start, size).copy()

    def retrieve(self, queue: Queue, name: Callable[[int], str]) -> None:
        if self.address == self.start:
            return
        if self._original is None:
            _copy(queue, self.start, self.address, self.end - self.start)
            return
        result = np.empty_like(self._original)
        _copy(queue, result.ctypes.data, self.address, result.size)
        # The gaps of a strided view are not ours to restore: another thread may be writing them.
        changed = result != self._original
        if self.writable:
            np.copyto(host_bytes(self.start, result.size), result, where=changed)
        elif changed.any():
            raise ValueError(
                f"the program wrote to a read-only array, {' or '.join(map(name, self.members))}; "
                "pass a writable copy"
            )


def _copy(queue: Queue, destination: int, source: int, size: int) -> None:
    """A region's own range needs none of the checks that the emulator gives a program's copy."""
    (ctypes.memmove if queue.device.runs_in_host_memory else queue.copy)(destination, source, size)


def _regions(arrays: Mapping[int, Array]) -> list[_Region]:
    regions: list[_Region] = []
    spans = [(*array.span(), index) for index, array in arrays.items() if not array.on_gpu]
    for start, end, index in sorted(spans):
        array = arrays[index]
        if start == end:
            continue
        dense = end - start == math.prod(array.shape) * array.dtype.itemsize
        if regions and start < regions[-1].end:
            region = regions[-1]
            region.end = max(region.end, end)
            region.members.append(index)
            region.writable |= array.writable
            region.dense &= dense
        else:
            whole = _starts_allocation(array, start)
            regions.append(_Region(start, end, [index], array.writable, dense, whole))
    return regions


def _starts_allocation(array: Array, start: int) -> bool:
    owner = array.owner
    while isinstance(owner, np.ndarray) and owner.base is not None:
        owner = owner.base
    if not isinstance(owner, np.ndarray):
        return False
    return start == (array.address if owner is array.owner else owner.ctypes.data)
