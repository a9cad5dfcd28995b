"""A GPU that runs each launch many times between events. An op's kernels can all be repeated."""

import statistics
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from cuda.bindings import driver

from mlir_nvgpu.arrays.array import Array
from mlir_nvgpu.devices.config import LaunchConfig
from mlir_nvgpu.devices.cuda.device import CudaDevice, CudaQueue
from mlir_nvgpu.devices.cuda.driver import call
from mlir_nvgpu.devices.device import Kernel, Queue

REPEATS = 15
# Writing this much empties L2, and keeps the GPU busy while the host queues the launch.
BALLAST_BYTES = 256 << 20


class TimedDevice(CudaDevice):
    seconds = 0.0  # the sum of each launch's median

    def open_queue(self, gpu_arrays: Mapping[str, Array]) -> Queue:
        return _TimedQueue(self, gpu_arrays)


class _TimedQueue(CudaQueue):
    device: TimedDevice

    def _launch(self, kernel: Kernel, config: LaunchConfig, parameters: bytes) -> None:
        ballast = self.allocate(BALLAST_BYTES)
        with ExitStack() as stack:

            def record() -> Any:
                event = call(driver.cuEventCreate, 0)
                stack.callback(driver.cuEventDestroy, event)
                call(driver.cuEventRecord, event, self._stream)
                return event

            spans = []
            for _ in range(REPEATS):
                call(driver.cuMemsetD8Async, ballast, 0, BALLAST_BYTES, self._stream)
                start = record()
                super()._launch(kernel, config, parameters)
                spans.append((start, record()))
            self.synchronize()
            milliseconds = [call(driver.cuEventElapsedTime, *span) for span in spans]
        self.free(ballast)
        self.device.seconds += statistics.median(milliseconds) / 1e3
