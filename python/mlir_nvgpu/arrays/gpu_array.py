"""A result in GPU memory, for callers whose own library cannot make one."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from mlir_nvgpu.arrays import dlpack


class GpuArray:
    """A row-major array, which any library takes by DLPack or `__cuda_array_interface__`."""

    def __init__(
        self,
        address: int,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        *,
        gpu: int,
        stream: int,
        wait: Callable[[], None],
    ) -> None:
        """`wait` returns when the work on `stream` is done."""
        self.shape, self.dtype = shape, dtype
        self._address, self._gpu, self._stream, self._wait = address, gpu, stream, wait
        self.__cuda_array_interface__ = {
            "version": 3,
            "data": (address, False),
            "shape": shape,
            "typestr": dtype.str,
            "stream": stream,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CUDA, self._gpu

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> object:
        if (stream or dlpack.LEGACY_STREAM) not in (self._stream, dlpack.NO_STREAM):
            self._wait()
        device = self.__dlpack_device__()
        return dlpack.Offer(self, self._address, device).__dlpack__(**options)

    def __jax_array__(self) -> object:
        """JAX would else take the array's interface, and not keep its memory alive."""
        return dlpack.to_namespace(self, sys.modules["jax.numpy"])
