"""The shape of a launch, the limits that the driver puts on it, and its parameter buffer."""

import ctypes
import functools
import math
import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mlir_nvgpu.emulator import Parameter
from mlir_nvgpu.errors import KernelError
from mlir_nvgpu.symbolic.symbols import surely

Dim3 = tuple[int, int, int]

_MAX_GRID = (2**31 - 1, 65535, 65535)
_MAX_BLOCK = (1024, 1024, 64)
_MAX_THREADS = 1024
_MAX_CLUSTER_BLOCKS = 8
_INTEGER_CODES = {1: "b", 2: "h", 4: "i", 8: "q"}


def capability(arch: str) -> int:
    """90 for "sm_90" and "sm_90a"."""
    return int(arch.removeprefix("sm_").rstrip("af"))


class LaunchConfig(NamedTuple):
    grid: Dim3  # in blocks, also when there are clusters
    block: Dim3
    cluster: Dim3 | None = None
    shared_bytes: int = 0

    @staticmethod
    def from_numbers(numbers: Sequence[int]) -> "LaunchConfig":
        """From the grid, the block, the cluster (zeros for none) and the shared bytes, in a row."""
        gx, gy, gz, bx, by, bz, cx, cy, cz, shared_bytes = numbers
        cluster = None if surely(cx | cy | cz == 0) else (cx, cy, cz)
        return LaunchConfig((gx, gy, gz), (bx, by, bz), cluster, shared_bytes)

    @property
    def is_empty(self) -> bool:
        return 0 in self.grid and min(self.grid) == 0


def invalid_launch(kernel: str, problem: str, where: str = "") -> KernelError:
    return KernelError("invalid-launch", f"{where}invalid launch of {kernel}: {problem}")


@functools.lru_cache(maxsize=256)
def launch_problem(config: LaunchConfig, arch: str) -> str | None:
    """Why the driver would refuse `config` for any kernel, if it would."""
    return next(_problems(config, arch), None)


def _problems(config: LaunchConfig, arch: str) -> Iterator[str]:
    grid, block, cluster, shared_bytes = config
    for name, sizes, limits in (("grid", grid, _MAX_GRID), ("block", block, _MAX_BLOCK)):
        for axis, size, limit in zip("xyz", sizes, limits, strict=True):
            if not 1 <= size <= limit:
                yield f"the {name} is {sizes}, but its {axis} size must be from 1 to {limit}"
    if math.prod(block) > _MAX_THREADS:
        yield f"the block {block} has {math.prod(block)} threads, but the limit is {_MAX_THREADS}"
    if not 0 <= shared_bytes < 2**31:
        yield f"{shared_bytes} bytes is not a possible size for dynamic shared memory"
    if cluster is None:
        return
    if capability(arch) < 90:
        yield f"clusters need sm_90, but the kernel is compiled for {arch}"
    if min(cluster) < 1 or math.prod(cluster) > _MAX_CLUSTER_BLOCKS:
        yield f"the cluster is {cluster}, but must have from 1 to {_MAX_CLUSTER_BLOCKS} blocks"
    if any(blocks % size for blocks, size in zip(grid, cluster, strict=True)):
        yield f"the grid {grid} is not a whole number of clusters of {cluster}"


class ParameterLayout:
    """Packs parameters: a signed int for one of 1, 2, 4 or 8 bytes, and bytes for any other."""

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self.parameters = parameters
        codes, end = "<", 0
        for parameter in parameters:
            code = _INTEGER_CODES.get(parameter.size, f"{parameter.size}s")
            codes += f"{parameter.offset - end}x{code}"
            end = parameter.offset + parameter.size
        self._struct = struct.Struct(codes)
        self.size = end

    def pack(self, values: Sequence[object]) -> bytes:
        return self._struct.pack(*values)


class ParameterBuffer:
    """Packed parameters, and a pointer to each, which leaves their placement to the driver."""

    def __init__(self, layout: ParameterLayout) -> None:
        self._words = (ctypes.c_uint64 * -(-layout.size // 8))()
        addresses = [ctypes.addressof(self._words) + each.offset for each in layout.parameters]
        self._pointers = (ctypes.c_void_p * len(addresses))(*addresses)
        self.pointers = ctypes.addressof(self._pointers) if addresses else 0
        self._bytes = memoryview(self._words).cast("B") if addresses else memoryview(bytearray())

    def write(self, parameters: bytes) -> None:
        self._bytes[: len(parameters)] = parameters


def parameter_from_bytes(data: bytes) -> int | bytes:
    return int.from_bytes(data, "little", signed=True) if len(data) in _INTEGER_CODES else data
