"""A host function that Python can call."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mlir_nvgpu.devices.arrays import Array, as_array
from mlir_nvgpu.devices.device import Queue, Replay
from mlir_nvgpu.devices.dtypes import dtype_of
from mlir_nvgpu.devices.fingerprints import fingerprints
from mlir_nvgpu.devices.launch import check_count
from mlir_nvgpu.devices.plan import Launch, LaunchPlan, Stage
from mlir_nvgpu.devices.results import ResultArrays
from mlir_nvgpu.devices.staging import open_call
from mlir_nvgpu.devices.types import MemRef, MemRefType
from mlir_nvgpu.program.host.engine import HostCode
from mlir_nvgpu.program.host.runtime import HostCall
from mlir_nvgpu.program.interface import Signature
from mlir_nvgpu.program.kernels import Kernels

# A model's layers, at a few batch sizes.
_KEPT_REPLAYS = 4096


class Function:
    """Arrays are its memrefs and are written in place. Its results are returned."""

    def __init__(self, signature: Signature, body: LaunchPlan | HostCode, kernels: Kernels) -> None:
        self.signature = signature
        self._body = body
        self._kernels = kernels
        self._latest: tuple[object, Stage] | None = None
        self._replays: dict[object, Replay] = {}
        if isinstance(body, LaunchPlan):
            # An allocator hands a loop the same few addresses again and again.
            self._resume = functools.lru_cache(maxsize=64)(body.resume)

    @property
    def plan(self) -> LaunchPlan | None:
        """None if the function runs as compiled host code."""
        return self._body if isinstance(self._body, LaunchPlan) else None

    def __call__(self, *arguments: object) -> Any:
        key = fingerprints(arguments)
        if (replay := self._replays.get(key)) and replay():
            return None
        returned, replay = self.call(arguments, {})
        if replay and None not in key:
            if len(self._replays) >= _KEPT_REPLAYS:
                self._replays.clear()
            self._replays[key] = replay
        return returned

    def call(
        self, arguments: Sequence[object], described: Mapping[int, Array]
    ) -> tuple[Any, Replay | None]:
        """The results, and what repeats the call if it only queues work and returns nothing.

        `described` has, by position, the arrays that the caller has looked at already.
        """
        values, arrays = self._convert(arguments, described)
        replay = None
        kernels, body = self._kernels, self._body
        host_access = isinstance(body, HostCode)
        call = open_call(kernels.device, list(arrays.values()), host_access=host_access)
        with call as (queue, addresses):
            kernels.profiles = queue.profiles
            for (position, array), address in zip(arrays.items(), addresses, strict=True):
                if address != array.address:
                    base, *layout = values[position]
                    values[position] = MemRef(base + address - array.address, *layout)
            outputs = ResultArrays(queue, arguments, arrays, values)
            if isinstance(body, LaunchPlan):
                results = self._follow(self._start(body, values), queue, outputs)
                if not results and all(each.on_gpu for each in arrays.values()):
                    replay = queue.replay()
            else:
                host_call = HostCall(kernels, queue)
                results = body.run(self.signature, values, host_call)
            returned = [
                outputs.collect(value, dtype_of(result.element))
                if isinstance(result, MemRefType)
                else result.to_python(value)
                for result, value in zip(self.signature.results, results, strict=True)
            ]
        return (returned[0] if len(returned) == 1 else tuple(returned) or None), replay

    def __repr__(self) -> str:
        return f"<host function {self.signature}>"

    def _follow(self, stage: Stage, queue: Queue, outputs: ResultArrays) -> list[Any]:
        while True:
            for work in stage.work:
                if isinstance(work, Launch):
                    self._kernels.launch(queue, work)
                else:
                    queue.free(work.address)
            if (buffer := stage.buffer) is None:
                return stage.results
            address = outputs.allocate(buffer) if buffer.is_result else queue.allocate(buffer.bytes)
            stage = self._resume(stage, address)

    def _start(self, plan: LaunchPlan, values: list[Any]) -> Stage:
        """A stage is a pure function, and loops call it with the same arguments again and again."""
        # Floats are compared by their bits, which tell 0.0 from -0.0.
        key = [value.tobytes() if isinstance(value, np.generic) else value for value in values]
        latest = self._latest
        if latest is None or key != latest[0]:
            self._latest = latest = key, plan.start(values)
        return latest[1]

    def _convert(
        self, arguments: Sequence[object], described: Mapping[int, Array]
    ) -> tuple[list[Any], dict[int, Array]]:
        """Each argument as its type holds it, and the arrays among them by position."""
        signature = self.signature
        check_count(signature, signature.parameters, arguments)
        values: list[Any] = []
        arrays = {}
        for position, parameter in enumerate(signature.parameters):
            try:
                if isinstance(parameter, MemRefType):
                    array = described.get(position) or as_array(arguments[position])
                    arrays[position] = array
                    values.append(parameter.describe(array))
                    if array.on_gpu and position in signature.used_on_host and self.plan is None:
                        raise TypeError("host code may load or store it, so it cannot be on a GPU")
                else:
                    values.append(parameter.from_python(arguments[position]))
            except (TypeError, ValueError) as error:
                kind = TypeError if isinstance(error, TypeError) else ValueError
                raise kind(f"argument {position} of {signature.name}: {error}") from None
        return values, arrays
