"""Keys that are equal only for arguments that a call would treat alike, and are quick to make."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from mlir_nvgpu.devices.arrays import is_torch_tensor, torch_stream

# Hashable. None for a value that has none, such as an array on the host.
Fingerprint = object


def fingerprints(values: Iterable[object]) -> tuple[Fingerprint, ...]:
    return tuple([() if value is None else _READERS[type(value)](value) for value in values])


class _Readers(dict[type, Callable[[Any], Fingerprint]]):
    def __missing__(self, kind: type) -> Callable[[Any], Fingerprint]:
        self[kind] = reader = _choose_reader(kind)
        return reader


_READERS = _Readers()


def _choose_reader(kind: type) -> Callable[[Any], Fingerprint]:
    if kind in (int, bool, str):
        return lambda value: (kind, value)
    # By their bits, which tell 0.0 from -0.0.
    if kind is float:
        return float.hex
    if issubclass(kind, np.generic):
        return lambda value: (kind, value.tobytes())
    if is_torch_tensor(kind):
        return _of_torch
    if (cupy := sys.modules.get("cupy")) and issubclass(kind, cupy.ndarray):
        return _of_cupy
    return (lambda value: None) if hasattr(kind, "__dlpack__") else _of_cuda_array_interface


def _of_torch(tensor: Any) -> Fingerprint:
    device = tensor.get_device()
    if device < 0 or not tensor.is_cuda or (dtype := tensor.dtype).is_complex:
        return None
    return tensor.data_ptr(), dtype, tensor.shape, tensor.stride(), device, torch_stream(device)


def _of_cupy(array: Any) -> Fingerprint:
    stream = sys.modules["cupy"].cuda.get_current_stream().ptr
    return array.data.ptr, array.dtype, array.shape, array.strides, array.data.device_id, stream


def _of_cuda_array_interface(array: Any) -> Fingerprint:
    interface = getattr(array, "__cuda_array_interface__", None)
    if interface is None or interface.get("mask") is not None:
        return None
    layout = tuple(interface["shape"]), tuple(interface.get("strides") or ())
    dtype = interface["typestr"], getattr(array, "dtype", None)
    return *interface["data"], dtype, layout, interface.get("stream")
