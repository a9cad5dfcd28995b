"""Host memory for compiled code: its allocator, and copies between strided memrefs."""

import numpy as np

from mlir_nvgpu.arrays.array import DEVICE_ALIGNMENT
from mlir_nvgpu.errors import KernelError
from mlir_nvgpu.program.host.runtime import HostCall, RuntimeFunction, read_memref, read_words


def _allocate(call: HostCall, alignment: int, size: int) -> int:
    """The call owns the memory, so none is lost when it fails or never frees."""
    if size < 0:
        raise MemoryError(f"cannot allocate {size} bytes")
    # Registered host memory is used by kernels, which expect a device's alignment.
    alignment = max(alignment, DEVICE_ALIGNMENT)
    block = np.zeros(size + alignment, np.uint8)
    address = block.ctypes.data + -block.ctypes.data % alignment
    call.host_memory[address] = block
    return address


def _free(call: HostCall, address: int) -> None:
    if address in call.host_shared and address not in call.host_memory:
        call.queue.free(address)
        return
    if address and address not in call.host_memory:
        raise KernelError(
            "invalid-free", f"{address:#x} is freed twice, or does not come from memref.alloc"
        )
    call.queue.unshare(address)
    call.host_memory.pop(address, None)


def _copy(call: HostCall, itemsize: int, source: int, target: int) -> None:
    dtype = f"V{itemsize}"
    origin, destination = (
        read_memref(rank, descriptor, itemsize)
        for rank, descriptor in (read_words(source, 2), read_words(target, 2))
    )
    if origin.sizes != destination.sizes:
        raise ValueError(f"memref.copy from shape {origin.sizes} to shape {destination.sizes}")
    destination.as_numpy(dtype)[...] = origin.as_numpy(dtype)


FUNCTIONS = {
    "malloc": RuntimeFunction("ptr (i64)", lambda call, size: _allocate(call, 1, size)),
    "aligned_alloc": RuntimeFunction("ptr (i64, i64)", _allocate),
    "free": RuntimeFunction("void (ptr)", _free),
    "memrefCopy": RuntimeFunction("void (i64, ptr, ptr)", _copy),
}
