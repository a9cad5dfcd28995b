"""The arrays in which a call's memref results reach Python."""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from mlir_nvgpu.devices.arrays import Array, as_array, row_major_strides
from mlir_nvgpu.devices.device import Queue
from mlir_nvgpu.devices.plan import Buffer
from mlir_nvgpu.devices.staging import download
from mlir_nvgpu.devices.types import MemRef


class ResultArrays:
    """New arrays are row-major, and of the kind of the first GPU argument, or else the first."""

    def __init__(
        self,
        queue: Queue,
        arguments: Sequence[object],
        arrays: Mapping[int, Array],
        memrefs: Sequence[Any],
    ) -> None:
        """The last three go by the position of each argument."""
        self._queue = queue
        self._arguments = arguments
        self._arrays = arrays
        self._memrefs = memrefs

    def allocate(self, buffer: Buffer) -> int:
        """Memory for a result. On a GPU, kernels write straight into the array."""
        if not self._on_gpu:
            return self._queue.allocate(buffer.bytes)
        array = self._new(buffer.sizes, buffer.dtype)
        address = as_array(array).address
        self._known[_identity(buffer.at(address), buffer.dtype)] = array
        return address

    def collect(self, memref: MemRef, dtype: np.dtype[Any]) -> object:
        """The argument or the allocated result that `memref` is, or else a copy of it."""
        identity = _identity(memref, dtype)
        if identity not in self._known:
            self._known[identity] = array = self._new(memref.sizes, dtype)
            self._copy(as_array(array).address, memref, dtype)
        return self._known[identity]

    @cached_property
    def _known(self) -> dict[object, object]:
        return {
            _identity(self._memrefs[position], array.dtype): self._arguments[position]
            for position, array in self._arrays.items()
        }

    @cached_property
    def _on_gpu(self) -> list[int]:
        return [position for position, array in self._arrays.items() if array.on_gpu]

    def _new(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> object:
        models = [self._arguments[position] for position in self._on_gpu or self._arrays]
        if models and (allocate := allocator_like(models[0], shape, dtype)):
            return allocate()
        return self._queue.new_array(shape, dtype) if self._on_gpu else np.empty(shape, dtype)

    def _copy(self, destination: int, memref: MemRef, dtype: np.dtype[Any]) -> None:
        start, end = memref.span()
        if start == end or memref.strides == row_major_strides(memref.sizes):
            self._queue.copy(destination, start, end - start)
        else:
            # A device copies only plain ranges, so the host gathers the elements of a strided view.
            elements = download(self._queue, memref, dtype)
            self._queue.copy(destination, elements.ctypes.data, elements.nbytes)


def allocator_like(
    model: Any, shape: tuple[int, ...], dtype: np.dtype[Any]
) -> Callable[[], Any] | None:
    """Makes row-major arrays of `model`'s library and device, if that is PyTorch or CuPy."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and isinstance(model, torch.Tensor):
        return partial(torch.empty, shape, dtype=getattr(torch, dtype.name), device=model.device)
    if cupy and isinstance(model, cupy.ndarray):
        return partial(_cupy_array, cupy, model.device, shape, dtype)
    return None


def _cupy_array(cupy: Any, device: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> object:
    with device:
        return cupy.empty(shape, dtype)


def _identity(memref: MemRef, dtype: np.dtype[Any]) -> object:
    return memref.address, memref.sizes, memref.strides, dtype
