"""Calls into the CUDA driver, with its errors raised as ours, and the search for a GPU."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from cuda.bindings import driver
from cuda.pathfinder import DynamicLibNotFoundError

from mlir_nvgpu.devices.launch import LaunchConfig, capability
from mlir_nvgpu.devices.tensor_map import DriverArguments
from mlir_nvgpu.errors import DeviceError, KernelError

# What the pool keeps between calls, so that a repeated call does not wait for new memory.
_POOL_RESERVE_BYTES = 512 << 20
_NEEDED_CUDA = 13
_OLDEST_CAPABILITY = 75  # the oldest that ptxas can assemble for
_FAULT_KINDS = {
    "CUDA_ERROR_ILLEGAL_ADDRESS": "out-of-bounds",
    "CUDA_ERROR_MISALIGNED_ADDRESS": "misaligned",
    "CUDA_ERROR_ASSERT": "assertion",
    "CUDA_ERROR_ILLEGAL_INSTRUCTION": "trap",
    "CUDA_ERROR_LAUNCH_FAILED": "trap",
}


def call(function: Callable[..., tuple[Any, ...]], *arguments: object, kind: str = "driver") -> Any:
    """The result of a driver function. `kind` is for a failure that is not a kernel's fault."""
    status, *results = function(*arguments)
    if status:
        raise failure(function.__name__, status, kind)
    return results[0] if results else None


def failure(function: str, status: Any, kind: str = "driver") -> Exception:
    if status.name == "CUDA_ERROR_OUT_OF_MEMORY":
        return MemoryError(f"{function} failed: the GPU is out of memory")
    if status.name in _FAULT_KINDS:
        return KernelError(
            _FAULT_KINDS[status.name],
            f"a kernel faulted with {status.name}, and this process cannot use the GPU again; "
            'run it with device="emulator" to find the line',
        )
    return KernelError(kind, f"{function} failed with {status.name}")


class Gpu(NamedTuple):
    ordinal: int
    name: str
    capability: int
    max_shared_bytes: int
    multiprocessors: int

    def can_run(self, arch: str) -> bool:
        # Code for an "a" target runs on that one architecture; other PTX runs on later ones too.
        if arch.endswith("a"):
            return self.capability == capability(arch)
        return self.capability >= max(capability(arch), _OLDEST_CAPABILITY)

    def __str__(self) -> str:
        return f"{self.name}, sm_{self.capability}"


def find_gpu(arch: str, ordinal: int | None = None) -> Gpu:
    """GPU `ordinal`, or the one that this thread is using if it can run `arch`, or any that can."""
    try:
        [status] = driver.cuInit(0)
    except DynamicLibNotFoundError:
        raise DeviceError("no NVIDIA driver is installed") from None
    except RuntimeError:  # it lacks the function through which the bindings find all others
        raise _old_driver("11 or earlier") from None
    if status:
        raise DeviceError(f"the NVIDIA driver has no GPU to offer ({status.name})")
    if (installed := call(driver.cuDriverGetVersion) // 1000) < _NEEDED_CUDA:
        raise _old_driver(installed)
    gpus = [_describe(ordinal) for ordinal in range(call(driver.cuDeviceGetCount))]
    if int(call(driver.cuCtxGetCurrent)):
        current = int(call(driver.cuCtxGetDevice))
        gpus.sort(key=lambda gpu: gpu.ordinal != current)
    gpus = [gpu for gpu in gpus if ordinal in (None, gpu.ordinal)]
    for gpu in gpus:
        if gpu.can_run(arch):
            return gpu
    raise DeviceError(f"no GPU here can run {arch} (found: {'; '.join(map(str, gpus)) or 'none'})")


def _old_driver(version: object) -> DeviceError:
    return DeviceError(
        f"the NVIDIA driver is for CUDA {version}, but {_NEEDED_CUDA} is needed; "
        "update it to release 580 or later"
    )


def _describe(ordinal: int) -> Gpu:
    device = call(driver.cuDeviceGet, ordinal)

    def attribute(name: str) -> int:
        key = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(call(driver.cuDeviceGetAttribute, key, device))

    return Gpu(
        ordinal,
        call(driver.cuDeviceGetName, 256, device).partition(b"\0")[0].decode(),
        10 * attribute("COMPUTE_CAPABILITY_MAJOR") + attribute("COMPUTE_CAPABILITY_MINOR"),
        attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        attribute("MULTIPROCESSOR_COUNT"),
    )


@functools.cache
def memory_pool(ordinal: int) -> Any:
    """A pool of our own, since the settings of the GPU's default one are the application's."""
    properties = driver.CUmemPoolProps()
    properties.allocType = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    properties.location.id = ordinal
    pool = call(driver.cuMemPoolCreate, properties)
    threshold = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
    call(driver.cuMemPoolSetAttribute, pool, threshold, driver.cuuint64_t(_POOL_RESERVE_BYTES))
    return pool


@functools.lru_cache(maxsize=256)
def driver_config(config: LaunchConfig, stream: int, starts_early: bool) -> Any:
    settings = driver.CUlaunchConfig()
    settings.gridDimX, settings.gridDimY, settings.gridDimZ = config.grid
    settings.blockDimX, settings.blockDimY, settings.blockDimZ = config.block
    settings.sharedMemBytes = config.shared_bytes
    settings.hStream = driver.CUstream(stream)
    attributes, names = [], driver.CUlaunchAttributeID
    if config.cluster is not None:
        attributes.append(attribute := driver.CUlaunchAttribute())
        attribute.id = names.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
        sizes = attribute.value.clusterDim
        sizes.x, sizes.y, sizes.z = config.cluster
    if starts_early:
        attributes.append(attribute := driver.CUlaunchAttribute())
        attribute.id = names.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
        attribute.value.programmaticStreamSerializationAllowed = 1
    settings.attrs, settings.numAttrs = attributes, len(attributes)
    return settings


def tensor_map_operands(arguments: DriverArguments) -> tuple[Any, ...]:
    """Those of `cuTensorMapEncodeTiled`."""
    data_type, address, dims, strides, *rest = arguments
    return (
        driver.CUtensorMapDataType(data_type),
        len(dims),
        address,
        [*map(driver.cuuint64_t, dims)],
        # The driver wants an array even at rank 1, where it reads nothing from it.
        [*map(driver.cuuint64_t, strides or (0,))],
        *_tiling_operands(*rest),
    )


@functools.lru_cache(maxsize=256)
def _tiling_operands(
    box: tuple[int, ...], steps: tuple[int, ...], interleave: int, swizzle: int, l2: int, fill: int
) -> tuple[Any, ...]:
    return (
        [*map(driver.cuuint32_t, box)],
        [*map(driver.cuuint32_t, steps)],
        driver.CUtensorMapInterleave(interleave),
        driver.CUtensorMapSwizzle(swizzle),
        driver.CUtensorMapL2promotion(l2),
        driver.CUtensorMapFloatOOBfill(fill),
    )


def check_location(gpu: Gpu, name: str, address: int) -> None:
    attribute = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    status, ordinal = driver.cuPointerGetAttribute(attribute, address)
    if status == driver.CUresult.CUDA_ERROR_INVALID_VALUE:
        raise ValueError(f"{name} says that it is on a GPU, but no GPU has memory at {address:#x}")
    if status:
        raise failure("cuPointerGetAttribute", status)
    if ordinal != gpu.ordinal:
        raise ValueError(
            f"{name} is on GPU {ordinal}, but the program runs on cuda:{gpu.ordinal} ({gpu}); "
            f'move the array, or use device="cuda:{ordinal}"'
        )
