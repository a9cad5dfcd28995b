"""Writes the driver calls of a replay. Each launch has its parameters packed, and patches them."""

import ctypes
import threading
from collections.abc import Sequence
from functools import partial
from typing import Any

from mlir_nvgpu.arrays.array import LEGACY_STREAM
from mlir_nvgpu.devices.config import INTEGER_CODES, ParameterBuffer
from mlir_nvgpu.devices.cuda.driver import Gpu, check_location, driver_config, entry_point, failure
from mlir_nvgpu.devices.cuda.memory import Temporaries
from mlir_nvgpu.devices.cuda.tensor_maps import ENCODE, Encoder
from mlir_nvgpu.launch.replay.scripts import (
    Action,
    Give,
    Locate,
    Scalar,
    Script,
    Start,
    Take,
    indent,
)
from mlir_nvgpu.launch.tensor_map import DriverArguments
from mlir_nvgpu.symbolic.symbols import Symbol, value_of


class ReplayWriter:
    def __init__(self, script: Script, gpu: Gpu, stream: int, temporaries: Temporaries) -> None:
        self._script, self._gpu, self._stream = script, gpu, stream
        self._name = script.name
        self._take, self._give = script.name(temporaries.take), script.name(temporaries.give)
        self._scalars: list[str] = []
        self._work: list[str] = []
        self._buffers: list[str] = []

    def write(self, context: Any, actions: Sequence[Action]) -> None:
        self._notice_captures({each.handle.module for each in actions if type(each) is Start})
        for action in actions:
            self._add(action)
        lines = []
        if self._scalars:
            lines += ["try:", *indent(self._scalars)]
            lines += ["except (TypeError, ValueError, OverflowError): return MISSED"]
        lines += [f"{buffer} = None" for buffer in self._buffers]
        lines += self._call("cuCtxPushCurrent", int(context))
        lines += ["try:", *indent(self._work or ["pass"]), "finally:"]
        lines += [f" if {buffer} is not None: {self._give}({buffer})" for buffer in self._buffers]
        lines += [f" {self._name(entry_point('cuCtxPopCurrent'))}({self._cell()[1]})"]
        # The driver reads the parameters during a launch, while other threads may run.
        self._script.add(f"with {self._name(threading.Lock())}:", *indent(lines))

    def _notice_captures(self, modules: set[Any]) -> None:
        """Keeps the code that a graph takes. Only the legacy stream cannot be captured."""
        if self._stream != LEGACY_STREAM and modules:
            is_capturing, address = self._cell()
            self._work += self._call("cuStreamIsCapturing", self._stream, address)
            self._work += [f"if {is_capturing}: {self._name(each.keep)}()" for each in modules]

    def _add(self, action: Action) -> None:
        match action:
            case Locate(name, address):
                check = partial(check_location, self._gpu, self._stream, name)
                self._work += [f"{self._name(check)}({address})"]
            case Take(name, size):
                self._work += [f"held_{name} = {name} = {self._take}({size})"]
                self._buffers.append(f"held_{name}")
            case Give(name):
                self._work += [f"held_{name} = None", f"{self._give}({name})"]
            case Start():
                self._start(action)

    def _start(self, start: Start) -> None:
        layout = start.layout
        buffer = ParameterBuffer(layout)
        self._name((buffer, start.handle))  # which keeps them alive
        values: list[Any] = []
        for index, value in enumerate(start.arguments):
            parameter = layout.parameters[index]
            if type(value) is DriverArguments:
                buffer.pointer_array[index], value = self._tensor_map(value), b""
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
        settings = driver_config.__wrapped__(config, self._stream, start.starts_early)
        name = self._name(settings)
        for axis, size in zip("XYZ", start.config.grid, strict=True):
            if type(size) is Symbol:
                self._work.append(f"{name}.gridDim{axis} = {size}")
        operands = settings.getPtr(), int(start.handle.handle), buffer.pointers, 0
        self._work += self._call("cuLaunchKernelEx", *operands, kind="invalid-launch")

    def _tensor_map(self, traced: DriverArguments) -> int:
        """The address of the map. Adds the code that brings it up to date."""
        address, dims, strides = value_of(traced.address), *map(_values, traced[2:4])
        encoder = Encoder(traced._replace(address=address, dims=dims, strides=strides))
        encoder.encode()
        self._name(encoder)
        patches = [
            f"{self._name(cells)}[{axis}] = {number}"
            for cells, numbers in ((encoder.dims, traced.dims), (encoder.strides, traced.strides))
            for axis, number in enumerate(numbers)
            if type(number) is Symbol
        ]
        if patches:
            operands = encoder.operands(traced.address)
            self._work += [*patches, *self._call(ENCODE, *operands, kind="invalid-tensor-map")]
        else:
            self._work += self._call("cuTensorMapReplaceAddress", encoder.pointer, traced.address)
        return encoder.pointer

    def _cell(self) -> tuple[str, int]:
        """The name and the address of a word for the driver to write."""
        cell = ctypes.c_uint64()
        return self._name(cell), ctypes.addressof(cell)

    def _call(self, function: str, *operands: Any, kind: str = "driver") -> list[str]:
        """Each operand is an integer or a `Symbol`."""
        texts = (str(each if type(each) is Symbol else int(each)) for each in operands)
        return [
            f"if status := {self._name(entry_point(function))}({', '.join(texts)}):",
            f" raise {self._name(failure)}({function!r}, status, {kind!r})",
        ]


def _values(numbers: Sequence[Any]) -> Any:
    return tuple(map(value_of, numbers))
