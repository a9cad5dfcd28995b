"""What a warm call reads of each type of argument, which is the largest part of its time."""

import numbers
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mlir_nvgpu.arrays import pytorch
from mlir_nvgpu.arrays.array import (
    is_cupy_array,
    is_read_by_dlpack,
    is_torch_tensor,
    row_major_strides,
)

# An array's address, its sizes, its strides, its GPU if it names one, and whatever else decides
# how a call treats it. None has the call made in full.
Place = tuple[Any, ...] | None


class ArrayReader(NamedTuple):
    locate: Callable[[Any], Place]
    # From a GPU to the library's stream on it, or to None as above.
    state: Callable[[int], object] | None = None
    counts_bytes: bool = True  # in its strides, and not elements


# A number's reader makes an int or a float of it.
Reader = ArrayReader | type[int] | type[float]


class Readers(dict[type, Reader]):
    """By the type of an argument. A call on any other type is made in full."""

    def add(self, kind: type) -> None:
        if kind in self or kind is type(None):
            return
        if issubclass(kind, numbers.Integral | np.bool_):
            self[kind] = int
        elif issubclass(kind, float | np.generic):
            self[kind] = float
        elif is_torch_tensor(kind):
            # Parameters share the reader of plain tensors, so that a call asks for one stream.
            known = [self[each] for each in list(self) if is_torch_tensor(each)]
            self[kind] = known[0] if known else _torch_reader()
        elif is_cupy_array(kind):
            current = sys.modules["cupy"].cuda.get_current_stream
            self[kind] = ArrayReader(_locate_in_cupy, lambda gpu: current(gpu).ptr)
        elif not is_read_by_dlpack(kind):
            self[kind] = ArrayReader(_locate_by_interface)


def _torch_reader() -> ArrayReader:
    is_grad_enabled = sys.modules["torch"].is_grad_enabled

    def locate(x: Any) -> Place:
        if not x.is_cuda or x.is_neg() or (x.requires_grad and is_grad_enabled()):
            return None
        return x.data_ptr(), x.shape, x.stride(), x.get_device(), x.dtype

    return ArrayReader(locate, pytorch.unwatched_stream(), counts_bytes=False)


def _locate_in_cupy(x: Any) -> Place:
    data = x.data
    return data.ptr, x.shape, x.strides, data.device_id, x.dtype


def _locate_by_interface(x: Any) -> Place:
    interface = getattr(x, "__cuda_array_interface__", None)
    if interface is None or interface.get("mask") is not None:
        return None
    address, read_only = interface["data"]
    shape, typestr = tuple(interface["shape"]), interface["typestr"]
    strides = tuple(interface.get("strides") or row_major_strides(shape, int(typestr[2:])))
    traits = read_only, typestr, getattr(x, "dtype", None), interface.get("stream")
    return address, shape, strides, None, *traits
