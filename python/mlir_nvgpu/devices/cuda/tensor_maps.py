"""Has the driver encode a tensor map."""

import ctypes
from typing import Any

from mlir_nvgpu.devices.config import aligned_bytes
from mlir_nvgpu.devices.cuda.driver import entry_point, failure
from mlir_nvgpu.launch.tensor_map import TENSOR_MAP_BYTES, DriverArguments

ENCODE = "cuTensorMapEncodeTiled"
_MAX_RANK = 5


class Encoder:
    """A `CUtensorMap`, and the operands of `cuTensorMapEncodeTiled`, which a replay may patch.

    The bindings' own function writes to a map that is not aligned as the driver demands.
    """

    def __init__(self, arguments: DriverArguments) -> None:
        self._arguments = arguments
        self.pointer, self._bytes = aligned_bytes(TENSOR_MAP_BYTES, TENSOR_MAP_BYTES)
        wide, narrow = ctypes.c_uint64 * _MAX_RANK, ctypes.c_uint32 * _MAX_RANK
        self.dims, self.strides = wide(*arguments.dims), wide(*arguments.strides)
        self._tiling = narrow(*arguments.box), narrow(*arguments.element_strides)

    def operands(self, address: Any) -> tuple[Any, ...]:
        data_type, _, dims, _, _, _, *options = self._arguments
        arrays: tuple[Any, ...] = self.dims, self.strides, *self._tiling
        return self.pointer, data_type, len(dims), address, *map(ctypes.addressof, arrays), *options

    def encode(self) -> bytes:
        if status := entry_point(ENCODE)(*self.operands(self._arguments.address)):
            raise failure(ENCODE, status, "invalid-tensor-map")
        return bytes(self._bytes)
