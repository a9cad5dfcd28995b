"""One description for every kind of array: NumPy, DLPack and `__cuda_array_interface__`."""

import ctypes
import functools
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mlir_nvgpu.arrays import dlpack
from mlir_nvgpu.arrays.dtypes import dtype_named
from mlir_nvgpu.arrays.gpu_array import GpuArray

# GPU allocators align to this, and kernels rely on it. NumPy aligns to 16 bytes.
DEVICE_ALIGNMENT = 256
_MASKED = "a masked array cannot be passed to a kernel; pass its filled()"
LEGACY_STREAM = dlpack.LEGACY_STREAM


class Array(NamedTuple):
    address: int  # of the element whose indices are all zero
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    byte_strides: tuple[int, ...]
    writable: bool
    owner: object  # keeps the memory alive
    on_gpu: bool = False
    stream: int | None = None  # where its library queues work on it, if that is known

    @property
    def source(self) -> Any:
        """The caller's own array."""
        return self.owner.exporter if type(self.owner) is dlpack.Tensor else self.owner

    def span(self) -> tuple[int, int]:
        """The lowest address of an element, and the address just past the highest."""
        if 0 in self.shape:
            return self.address, self.address
        low, high = self.address, self.address + self.dtype.itemsize
        for size, stride in zip(self.shape, self.byte_strides, strict=True):
            if stride < 0:
                low += (size - 1) * stride
            else:
                high += (size - 1) * stride
        return low, high

    def element_strides(self) -> tuple[int, ...]:
        itemsize = self.dtype.itemsize
        for size, stride in zip(self.shape, self.byte_strides, strict=True):
            if stride % itemsize and size > 1:
                raise ValueError(
                    f"the array's strides, {self.byte_strides} bytes, are not whole elements"
                )
        if self.address % self.dtype.alignment:
            raise ValueError(
                f"the array's elements are not aligned to {self.dtype.alignment} bytes"
            )
        return tuple([stride // itemsize for stride in self.byte_strides])


def host_bytes(address: int, size: int) -> NDArray[np.uint8]:
    """A view of a range of host memory."""
    return np.asarray((ctypes.c_uint8 * size).from_address(address))


def row_major_strides(shape: Sequence[int], unit: int = 1) -> tuple[int, ...]:
    strides = []
    for size in reversed(shape):
        strides.append(unit)
        unit = unit * size
    return tuple(reversed(strides))


def as_array(value: Any) -> Array:
    """Describes `value` without copying it."""
    try:
        array = _describe(value)
    except (BufferError, RuntimeError) as error:
        raise TypeError(f"its library does not hand out its memory: {error}") from None
    if not array.dtype.isnative:
        raise TypeError(
            f"the array's dtype, {array.dtype}, has the other byte order; "
            'convert it with astype(dtype.newbyteorder("="))'
        )
    if not array.address and 0 not in array.shape:
        raise TypeError("the array has elements but no memory")
    return array


def _describe(value: Any) -> Array:
    if isinstance(value, np.ndarray):
        return _from_numpy(value)
    if is_torch_tensor(type(value)):
        return _from_torch(value)
    if is_read_by_dlpack(value):
        return _from_dlpack(value)
    if hasattr(value, "__cuda_array_interface__"):
        return _from_cuda_array_interface(value)
    raise TypeError(
        "expected a NumPy array, or one with __dlpack__ or __cuda_array_interface__, "
        f"not {type(value).__name__}"
    )


def is_read_by_dlpack(array_or_type: object) -> bool:
    """Our own results are not, as only their other interface names their stream."""
    is_ours = array_or_type is GpuArray or type(array_or_type) is GpuArray
    methods = "__dlpack__", "__dlpack_device__"
    return not is_ours and all(hasattr(array_or_type, each) for each in methods)


def is_torch_tensor(kind: type) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and issubclass(kind, torch.Tensor)


def is_cupy_array(kind: type) -> bool:
    cupy = sys.modules.get("cupy")
    return cupy is not None and issubclass(kind, cupy.ndarray)


def _torch_stream(device: int) -> int:
    # The public `current_stream` takes longer than a launch.
    return sys.modules["torch"]._C._cuda_getCurrentRawStream(device) or LEGACY_STREAM


@functools.cache
def _torch_dtype(dtype: object) -> np.dtype[Any]:
    try:
        return dtype_named(str(dtype).removeprefix("torch."))
    except AttributeError:
        raise TypeError(f"a tensor of {dtype} cannot be passed to a kernel") from None


def _from_numpy(value: NDArray[Any]) -> Array:
    if value.dtype.hasobject:
        raise TypeError("an array of Python objects cannot be passed to a kernel")
    if hasattr(type(value), "mask"):
        raise TypeError(_MASKED)
    address = value.ctypes.data
    return Array(address, value.dtype, value.shape, value.strides, value.flags.writeable, value)


def _from_torch(value: Any) -> Array:
    """Several times faster than DLPack, which also loses the sign of a negated view."""
    on_gpu, dtype = value.is_cuda, _torch_dtype(value.dtype)
    if not (on_gpu or value.is_cpu):
        raise TypeError(f"the tensor is on {value.device}, not the CPU or CUDA")
    if value.is_neg() or (dtype.kind == "c" and value.is_conj()):
        raise ValueError(
            "the tensor's memory holds its values negated or conjugated; "
            "pass its resolve_neg().resolve_conj()"
        )
    stream = _torch_stream(value.get_device()) if on_gpu else None
    strides = tuple([stride * dtype.itemsize for stride in value.stride()])
    return Array(value.data_ptr(), dtype, tuple(value.shape), strides, True, value, on_gpu, stream)


def _from_dlpack(value: Any) -> Array:
    on_gpu = dlpack.is_on_gpu(value)
    stream = _current_stream(value) if on_gpu else None
    # On the library's own stream nothing needs ordering. Otherwise it orders its work before ours.
    export_for = None if not on_gpu else LEGACY_STREAM if stream is None else dlpack.NO_STREAM
    tensor = dlpack.export(value, export_for)
    itemsize = tensor.dtype.itemsize
    if tensor.strides is None:
        strides = row_major_strides(tensor.shape, itemsize)
    else:
        strides = tuple([stride * itemsize for stride in tensor.strides])
    # JAX's arrays are immutable, which its capsules cannot say.
    jax = sys.modules.get("jax")
    writable = tensor.writable and not (jax and isinstance(value, jax.Array))
    return Array(
        tensor.address, tensor.dtype, tensor.shape, strides, writable, tensor, on_gpu, stream
    )


def _current_stream(value: Any) -> int | None:
    """The stream that the array's library is using, which DLPack has no call to ask for."""
    if is_cupy_array(type(value)):
        return (
            sys.modules["cupy"].cuda.get_current_stream(value.data.device_id).ptr or LEGACY_STREAM
        )
    return None


def _from_cuda_array_interface(value: Any) -> Array:
    interface = value.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise TypeError(_MASKED)
    address, read_only = interface["data"]
    # The interface has no spelling for bf16 and fp8.
    own = getattr(value, "dtype", None)
    dtype = own if isinstance(own, np.dtype) else np.dtype(interface["typestr"])
    shape = tuple(interface["shape"])
    strides = tuple(interface.get("strides") or row_major_strides(shape, dtype.itemsize))
    stream = interface.get("stream")
    return Array(address, dtype, shape, strides, not read_only, value, on_gpu=True, stream=stream)
