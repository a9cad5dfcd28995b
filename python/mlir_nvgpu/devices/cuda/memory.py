"""Where a call's temporaries come from: the caller's own allocator, which may hold all the rest."""

import functools
import sys
from collections.abc import Iterable
from typing import Any, Protocol

from cuda.bindings import driver

from mlir_nvgpu.arrays.array import LEGACY_STREAM, Array, is_cupy_array, is_torch_tensor
from mlir_nvgpu.devices.cuda.driver import call, is_capturing, outside_captures

# What the pool keeps between calls, so that a repeated call does not wait for new memory.
_POOL_RESERVE_BYTES = 512 << 20


class Temporaries(Protocol):
    """Memory for work on one stream, in its order. The GPU's context must be current."""

    def take(self, size: int) -> int: ...

    def give(self, address: int) -> None: ...


def temporaries_for(arrays: Iterable[Array], gpu: int, stream: int) -> Temporaries:
    """An allocator reuses memory in the order of its own stream, so that must be the call's."""
    for array in arrays:
        if array.stream == stream and is_torch_tensor(type(array.source)):
            return _TorchCache(gpu, stream)
        if array.stream == stream and is_cupy_array(type(array.source)):
            return _CupyPool(gpu, stream)
    return _OwnPool(gpu, stream)


class _OwnPool:
    def __init__(self, gpu: int, stream: int) -> None:
        self._gpu, self._stream = gpu, driver.CUstream(stream)

    def take(self, size: int) -> int:
        return int(call(driver.cuMemAllocFromPoolAsync, size, _pool(self._gpu), self._stream))

    def give(self, address: int) -> None:
        # After a fault this fails too, and the fault is the error worth raising.
        driver.cuMemFreeAsync(address, self._stream)


class _TorchCache:
    """Several times faster than `torch.empty`. In a capture, the memory belongs to the graph."""

    def __init__(self, gpu: int, stream: int) -> None:
        self._native = sys.modules["torch"]._C
        self._gpu, self._stream = gpu, 0 if stream == LEGACY_STREAM else stream

    def take(self, size: int) -> int:
        native = self._native
        before = native._cuda_exchangeDevice(self._gpu)
        try:
            address: int = native._cuda_cudaCachingAllocator_raw_alloc(size, self._stream)
        finally:
            native._cuda_maybeExchangeDevice(before)
        return address

    def give(self, address: int) -> None:
        self._native._cuda_cudaCachingAllocator_raw_delete(address)


class _CupyPool(_OwnPool):
    """CuPy takes the GPU from the current context, and the stream from the GPU."""

    def __init__(self, gpu: int, stream: int) -> None:
        super().__init__(gpu, stream)
        self._held: dict[int, object] = {}

    def take(self, size: int) -> int:
        # CuPy knows nothing of graphs, and would hand out again what one still uses.
        if is_capturing(int(self._stream)):
            return super().take(size)
        memory = sys.modules["cupy"].cuda.alloc(size)
        self._held[memory.ptr] = memory
        return int(memory.ptr)

    def give(self, address: int) -> None:
        if self._held.pop(address, None) is None:
            super().give(address)


@functools.cache
def _pool(gpu: int) -> Any:
    """One of our own, since the settings of the GPU's default pool are the application's."""
    properties = driver.CUmemPoolProps()
    properties.allocType = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    properties.location.id = gpu
    threshold = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
    with outside_captures():
        pool = call(driver.cuMemPoolCreate, properties)
        call(driver.cuMemPoolSetAttribute, pool, threshold, driver.cuuint64_t(_POOL_RESERVE_BYTES))
    return pool
