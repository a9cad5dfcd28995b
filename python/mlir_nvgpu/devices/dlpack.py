"""Reads DLPack capsules, on the host or on a GPU, in element types that NumPy's reader lacks."""

import ctypes
from typing import Any, NamedTuple

import numpy as np

from mlir_nvgpu.devices.dtypes import dtype_named

NO_STREAM = -1  # asks the exporter not to synchronise

_IS_GPU_MEMORY = {1: False, 2: True, 3: False, 13: True}  # CPU, CUDA, pinned, managed
_READ_ONLY_FLAG = 1
_DTYPE_NAMES = {  # by type code and bits
    **{(0, bits): f"int{bits}" for bits in (8, 16, 32, 64)},
    **{(1, bits): f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{(2, bits): f"float{bits}" for bits in (16, 32, 64)},
    (4, 16): "bfloat16",
    (5, 64): "complex64",
    (5, 128): "complex128",
    (6, 8): "bool",
    (10, 8): "float8_e4m3fn",
    (12, 8): "float8_e5m2",
}


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device", ctypes.c_int32 * 2),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Tensor(NamedTuple):
    address: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None  # in elements; None is row-major
    writable: bool
    capsule: object  # never marked as used, so its destructor releases the memory


def is_on_gpu(value: Any) -> bool:
    device_type = int(value.__dlpack_device__()[0])
    if device_type not in _IS_GPU_MEMORY:
        raise TypeError(f"the array is on DLPack device type {device_type}, not the CPU or CUDA")
    return _IS_GPU_MEMORY[device_type]


def export(value: Any, stream: int | None) -> Tensor:
    try:
        capsule = value.__dlpack__(stream=stream, max_version=(1, 1), copy=False)
    except TypeError:  # the protocol's way to meet an exporter from before version 1
        capsule = value.__dlpack__(stream=stream)
    name = _capsule_name(capsule)
    pointer = _capsule_pointer(capsule, name)
    if name == b"dltensor_versioned":
        versioned = _VersionedTensor.from_address(pointer)
        tensor, writable = versioned.tensor, not versioned.flags & _READ_ONLY_FLAG
    else:
        tensor, writable = _Tensor.from_address(pointer), True
    dtype_name = _DTYPE_NAMES.get((tensor.code, tensor.bits))
    if dtype_name is None or tensor.lanes != 1:
        raise TypeError(
            f"DLPack element type {tensor.code} ({tensor.lanes} x {tensor.bits} bits) "
            "is not supported"
        )
    shape = tuple(tensor.shape[: tensor.rank])
    strides = tuple(tensor.strides[: tensor.rank]) if tensor.strides else None
    address = tensor.data + tensor.byte_offset
    return Tensor(address, dtype_named(dtype_name), shape, strides, writable, capsule)
