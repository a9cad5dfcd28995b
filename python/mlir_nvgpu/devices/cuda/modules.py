"""Code on a GPU, which is unloaded once no program, queued launch or CUDA graph can run it."""

import threading
import weakref
from collections import defaultdict
from typing import Any

from cuda.bindings import driver

from mlir_nvgpu.devices.config import ParameterBuffer, ParameterLayout
from mlir_nvgpu.devices.cuda.driver import Gpu, call, failure, is_capturing

# Unloading has to wait for the whole GPU, so it is done seldom, and for many modules at once.
_UNLOADED_TOGETHER = 32

_unused: defaultdict[int, list[Any]] = defaultdict(list)  # by the GPU's ordinal
_unloading = threading.Lock()


class Module:
    """A `CUmodule` of the current context."""

    def __init__(self, cubin: bytes, gpu: Gpu) -> None:
        self.gpu = gpu
        self.handle = call(driver.cuModuleLoadData, cubin)
        self._unused = _unused[gpu.ordinal]
        # A finalizer may run in the middle of a capture, so it must not call the driver.
        self._finalizer = weakref.finalize(self, self._unused.append, self.handle)
        self._has_run = False

    def prepare_launch(self, stream: int) -> None:
        """Before a launch on `stream`, with the context current."""
        if is_capturing(stream):
            self.keep()
        elif not self._has_run:
            self._has_run = True
            self._unload_unused()

    def keep(self) -> None:
        """For good, as a CUDA graph holds its code and nothing tells when that is gone."""
        self._finalizer.detach()

    def _unload_unused(self) -> None:
        with _unloading:
            if (count := len(self._unused)) >= _UNLOADED_TOGETHER:
                call(driver.cuCtxSynchronize)
                for _ in range(count):
                    call(driver.cuModuleUnload, self._unused.pop(0))


class Function:
    """A `CUfunction`, and a buffer for its parameters that is set up once."""

    def __init__(self, module: Module, name: str, layout: ParameterLayout) -> None:
        self.module = module
        self.handle = handle = call(driver.cuModuleGetFunction, module.handle, name.encode())
        attribute = driver.CUfunction_attribute
        static = call(
            driver.cuFuncGetAttribute, attribute.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, handle
        )
        # More than 48 KiB has to be asked for. The limit costs nothing in launches that use less.
        self.max_shared_bytes: int = module.gpu.max_shared_bytes - static
        limit = attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        call(driver.cuFuncSetAttribute, handle, limit, self.max_shared_bytes)
        self._buffer = ParameterBuffer(layout)
        self._lock = threading.Lock()

    def launch(self, settings: Any, stream: int, parameters: bytes) -> None:
        self.module.prepare_launch(stream)
        with self._lock:
            self._buffer.write(parameters)
            [status] = driver.cuLaunchKernelEx(settings, self.handle, self._buffer.pointers, 0)
        if status:
            raise failure("cuLaunchKernelEx", status)
