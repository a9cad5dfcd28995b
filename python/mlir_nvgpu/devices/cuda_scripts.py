"""Writes the driver calls of a replay. Each launch has its parameters packed, and patches them."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from cuda.bindings import driver

from mlir_nvgpu.devices.driver import Gpu, check_location, driver_config, failure, memory_pool
from mlir_nvgpu.devices.launch import INTEGER_CODES, ParameterBuffer
from mlir_nvgpu.devices.scripts import Action, Give, Locate, Scalar, Script, Start, Take, indent
from mlir_nvgpu.devices.symbols import Symbol, value_of
from mlir_nvgpu.devices.tensor_map import TensorMapSpec


class ReplayWriter:
    def __init__(
        self, script: Script, gpu: Gpu, stream: int, encode: Callable[[TensorMapSpec], bytes]
    ) -> None:
        self._script, self._gpu, self._stream, self._encode = script, gpu, stream, encode
        self._name = script.name
        self._stream_name = script.name(driver.CUstream(stream))
        self._scalars: list[str] = []
        self._work: list[str] = []
        self._buffers: list[str] = []

    def write(self, context: Any, actions: Sequence[Action]) -> None:
        for action in actions:
            self._add(action)
        lines = []
        if self._scalars:
            lines += ["try:", *indent(self._scalars)]
            lines += ["except (TypeError, ValueError, OverflowError): return MISSED"]
        lines += [f"{buffer} = None" for buffer in self._buffers]
        lines += self._call("cuCtxPushCurrent", self._name(context))
        lines += ["try:", *indent(self._work or ["pass"]), "finally:"]
        lines += [f" if {buffer} is not None: {self._free(buffer)}" for buffer in self._buffers]
        lines += [f" {self._name(driver.cuCtxPopCurrent)}()"]
        # The driver reads the parameters during a launch, while other threads may run.
        self._script.add(f"with {self._name(threading.Lock())}:", *indent(lines))

    def _add(self, action: Action) -> None:
        match action:
            case Locate(name, address):
                self._work += [f"{self._name(partial(check_location, self._gpu, name))}({address})"]
            case Take(address, size):
                pool = self._name(memory_pool(self._gpu.ordinal))
                operands = f"{size}, {pool}, {self._stream_name}"
                self._work += self._call("cuMemAllocFromPoolAsync", operands, f"held_{address}")
                self._work += [f"{address} = int(held_{address})"]
                self._buffers.append(f"held_{address}")
            case Give(address):
                self._work += [self._free(f"held_{address}"), f"held_{address} = None"]
            case Start():
                self._start(action)

    def _start(self, start: Start) -> None:
        layout = start.layout
        buffer = ParameterBuffer(layout)
        self._name(buffer)  # which keeps it alive
        values: list[Any] = []
        for value, parameter in zip(start.arguments, layout.parameters, strict=True):
            if type(value) is TensorMapSpec:
                if type(value.address) is Symbol:
                    tensor_map = self._name(driver.CUtensorMap(buffer.address + parameter.offset))
                    operands = f"{tensor_map}, {value.address}"
                    self._work += self._call("cuTensorMapReplaceAddress", operands)
                value = self._encode(value._replace(address=value_of(value.address)))
            elif type(value) in (Symbol, Scalar):
                code = value.code if type(value) is Scalar else INTEGER_CODES[parameter.size]
                view = self._name(buffer.bytes.cast(code))
                slot = f"{view}[{parameter.offset // parameter.size}]"
                if type(value) is Scalar:
                    self._scalars.append(f"{slot} = arguments[{value.position}]")
                else:
                    self._work.append(f"{slot} = {value}")
                value = 0
            values.append(value)
        buffer.write(layout.pack(values))
        settings = self._name(driver_config(start.config, self._stream))
        operands = f"{settings}, {self._name(start.handle.handle)}, {buffer.pointers}, 0"
        self._work += self._call("cuLaunchKernelEx", operands, kind="invalid-launch")

    def _free(self, buffer: str) -> str:
        return f"{self._name(driver.cuMemFreeAsync)}({buffer}, {self._stream_name})"

    def _call(
        self, function: str, operands: str, result: str = "", kind: str = "driver"
    ) -> list[str]:
        return [
            f"status, {result} = {self._name(getattr(driver, function))}({operands})",
            f"if status: raise {self._name(failure)}({function!r}, status, {kind!r})",
        ]
