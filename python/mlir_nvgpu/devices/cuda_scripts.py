"""Writes the driver calls of a replay. Each launch has its parameters packed, and patches them."""

import ctypes
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from cuda.bindings import driver

from mlir_nvgpu.devices.driver import (
    Gpu,
    check_location,
    driver_config,
    failure,
    memory_pool,
    tensor_map_operands,
)
from mlir_nvgpu.devices.launch import INTEGER_CODES, ParameterBuffer
from mlir_nvgpu.devices.scripts import Action, Give, Locate, Scalar, Script, Start, Take, indent
from mlir_nvgpu.devices.symbols import Symbol, value_of
from mlir_nvgpu.devices.tensor_map import DriverArguments


class ReplayWriter:
    def __init__(
        self, script: Script, gpu: Gpu, stream: int, encode: Callable[[DriverArguments], bytes]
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
            case Take(name, size):
                pool = self._name(memory_pool(self._gpu.ordinal))
                operands = f"{size}, {pool}, {self._stream_name}"
                self._work += self._call("cuMemAllocFromPoolAsync", operands, "taken")
                self._work += [f"held_{name} = taken", f"{name} = int(taken)"]
                self._buffers.append(f"held_{name}")
            case Give(name):
                self._work += [self._free(f"held_{name}"), f"held_{name} = None"]
            case Start():
                self._start(action)

    def _start(self, start: Start) -> None:
        layout = start.layout
        buffer = ParameterBuffer(layout)
        self._name((buffer, start.handle))  # which keeps them alive
        start.handle.module.prepare_replays(self._stream)
        values: list[Any] = []
        for index, value in enumerate(start.arguments):
            parameter = layout.parameters[index]
            if type(value) is DriverArguments:
                value = self._tensor_map(value, buffer, index)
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
        config = start.config._replace(grid=_values(start.config.grid))
        settings = self._name(driver_config.__wrapped__(config, self._stream, start.starts_early))
        for axis, size in zip("XYZ", start.config.grid, strict=True):
            if type(size) is Symbol:
                self._work.append(f"{settings}.gridDim{axis} = {size}")
        operands = f"{settings}, {self._name(start.handle.handle)}, {buffer.pointers}, 0"
        self._work += self._call("cuLaunchKernelEx", operands, kind="invalid-launch")

    def _tensor_map(self, traced: DriverArguments, buffer: ParameterBuffer, index: int) -> bytes:
        """The parameter's bytes as they are now. Adds the code that brings it up to date."""
        address, dims, strides = value_of(traced.address), *map(_values, traced[2:4])
        arguments = traced._replace(address=address, dims=dims, strides=strides)
        operands = tensor_map_operands(arguments)
        cells = zip((*traced.dims, *traced.strides), (*operands[3], *operands[4]), strict=False)
        patches = [
            f"{self._name(ctypes.c_uint64.from_address(cell.getPtr()))}.value = {number}"
            for number, cell in cells
            if type(number) is Symbol
        ]
        if patches:
            names = [*map(self._name, operands)]
            names[2], name = str(traced.address), f"map{index}"
            self._work += patches
            self._work += self._call(
                "cuTensorMapEncodeTiled", ", ".join(names), name, "invalid-tensor-map"
            )
            self._work += [f"{self._name(buffer.pointer_array)}[{index}] = {name}.getPtr()"]
            return b""
        tensor_map = self._name(driver.CUtensorMap(buffer.pointer_array[index]))
        self._work += self._call("cuTensorMapReplaceAddress", f"{tensor_map}, {traced.address}")
        return self._encode(arguments)

    def _free(self, buffer: str) -> str:
        return f"{self._name(driver.cuMemFreeAsync)}({buffer}, {self._stream_name})"

    def _call(
        self, function: str, operands: str, result: str = "", kind: str = "driver"
    ) -> list[str]:
        return [
            f"status, {result} = {self._name(getattr(driver, function))}({operands})",
            f"if status: raise {self._name(failure)}({function!r}, status, {kind!r})",
        ]


def _values(numbers: Sequence[Any]) -> Any:
    return tuple(map(value_of, numbers))
