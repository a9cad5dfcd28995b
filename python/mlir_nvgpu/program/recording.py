"""Makes a replay from a call that has just been made, by running its plan again on symbols."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from mlir_nvgpu.devices.arrays import Array
from mlir_nvgpu.devices.dtypes import dtype_of
from mlir_nvgpu.devices.fingerprints import names_its_gpu
from mlir_nvgpu.devices.plan import Buffer, Launch, LaunchPlan
from mlir_nvgpu.devices.results import Allocator, ResultArrays
from mlir_nvgpu.devices.scripts import Action, Give, Locate, Replay, Scalar, Script, Start, Take
from mlir_nvgpu.devices.symbols import ALIGNMENT_CLASS, Symbol
from mlir_nvgpu.devices.tensor_map import TensorMapSpec
from mlir_nvgpu.devices.types import MemRef, MemRefType, ScalarType
from mlir_nvgpu.program.interface import Signature
from mlir_nvgpu.program.kernels import Kernels

# Where an argument of a host function comes from: a position among its caller's arguments, an
# allocator whose array the caller returns, or None, as for any that are left out, for a constant.
Origin = int | Allocator | None

_NUMBER_CODES = {"f32": "f", "f64": "d", "index": "q"} | {
    f"{sign}i{8 * size}": code.upper() if sign == "u" else code
    for sign in ("", "s", "u")
    for size, code in zip((1, 2, 4, 8), "bhiq", strict=True)
}


class Trail(NamedTuple):
    """A call on GPU arrays that only queued work."""

    signature: Signature
    plan: LaunchPlan
    kernels: Kernels
    values: Sequence[Any]
    arrays: Mapping[int, Array]
    buffers: Sequence[int]  # the addresses that the plan was given
    outputs: ResultArrays
    stream: int

    def needed_numbers(self, origins: Sequence[Origin]) -> set[int]:
        """The positions of the caller's numbers whose values a replay is made for."""
        return {
            origin
            for position, origin in enumerate(origins)
            if type(origin) is int and position not in self.arrays and not self.passes(position)
        }

    def passes(self, position: int) -> bool:
        """Whether a number can go straight from the caller into the kernels' parameters."""
        name = str(self.signature.parameters[position])
        return name in _NUMBER_CODES and position not in self.plan.host_operands


class Recording:
    """Addresses are called a0, a1, ... after the caller's arguments, r0, ... if they are of
    results, and buffer0, ... if they are of temporaries.
    """

    def __init__(self, trail: Trail, origins: Sequence[Origin], arguments: Sequence[Any]) -> None:
        self._trail, self._origins, self._arguments = trail, origins, arguments
        self._script = Script()
        self._guards: list[str] = []
        self._addresses: list[str] = []
        self._actions: list[Action] = []
        self._arrays: dict[object, str] = {}  # the expression for each that may be returned
        self._returned: list[str] = []
        self._traced: dict[int, Array] = {}

    def replay(self, is_current: Callable[[], bool] | None) -> Replay | None:
        trail, script = self._trail, self._script
        if is_current is not None:
            script.add(f"if not {script.name(is_current)}(): return MISSED")
        try:
            values = [self._argument(*each) for each in enumerate(trail.values)]
            trail.signature.contract.check(self._traced, trail.signature.name_of)
            results = self._follow(values)
            returned = self._returned or [*map(self._result, trail.signature.results, results)]
        except TypeError:
            return None
        # A temporary is taken only when it is needed, which is too late to give up.
        if any("buffer" in guard for guard in self._guards):
            return None
        if self._guards:
            script.add(f"if not ({' and '.join(dict.fromkeys(self._guards))}): return MISSED")
        trail.kernels.device.write_replay(script, trail.stream, self._actions)
        script.add(f"return {', '.join(returned)}")
        return script.compile("arguments", *self._addresses)

    def _argument(self, position: int, value: Any) -> Any:
        origin = self._origins[position] if position < len(self._origins) else None
        array = self._trail.arrays.get(position)
        if array is None:
            if not isinstance(origin, int) or not self._trail.passes(position):
                return value
            return Scalar(origin, _NUMBER_CODES[str(self._trail.signature.parameters[position])])
        if array.dtype.kind == "c":
            raise TypeError("a key does not say whether a tensor is a conjugate")
        if isinstance(origin, Allocator):
            address, name = self._new_array(origin, array.address)
            self._returned.append(name)
        else:
            assert origin is not None
            address = Symbol(f"a{origin}", array.address, self._guards)
            name = f"arguments[{origin}]"
            self._addresses.append(address.text)
            if 0 not in array.shape and not names_its_gpu(self._arguments[origin]):
                self._actions.append(Locate(self._trail.signature.name_of(position), address))
        self._traced[position] = array._replace(address=address)  # type: ignore[arg-type]
        memref = value._replace(base=address + (value.base - array.address))
        self._arrays[_identity(memref, array.dtype)] = name
        return memref

    def _new_array(self, allocator: Allocator, address: int) -> tuple[Symbol, str]:
        script, name = self._script, f"r{len(self._guards)}"
        new, locate = map(script.name, allocator)
        script.add(f"array_{name} = {new}()", f"{name} = {locate}(array_{name})")
        self._guards.append(f"{name} & {ALIGNMENT_CLASS - 1} == {address % ALIGNMENT_CLASS}")
        return Symbol(name, address, self._guards), f"array_{name}"

    def _follow(self, values: list[Any]) -> list[Any]:
        plan, addresses = self._trail.plan, iter(self._trail.buffers)
        stage = plan.start(values)
        while True:
            for work in stage.work:
                if isinstance(work, Launch):
                    self._launch(work)
                else:
                    self._give(work.address)
            if stage.buffer is None:
                return stage.results
            address: Any = self._take(stage.buffer, next(addresses))
            stage = plan.resume(stage, address)

    def _take(self, buffer: Buffer, address: int) -> Symbol:
        if buffer.is_result:
            allocator = self._trail.outputs.allocator(buffer.sizes, buffer.dtype)
            symbol: Any
            symbol, name = self._new_array(allocator, address)
            self._arrays[_identity(buffer.at(symbol), buffer.dtype)] = name
            return symbol  # type: ignore[no-any-return]
        symbol = Symbol(f"buffer{len(self._actions)}", address, self._guards, is_allocated=True)
        self._actions.append(Take(symbol, operator.index(buffer.bytes)))
        return symbol  # type: ignore[no-any-return]

    def _give(self, address: Any) -> None:
        if not str(address).startswith("buffer"):
            raise TypeError("it is not a temporary as it was taken")
        self._actions.append(Give(address))

    def _launch(self, launch: Launch) -> None:
        hash(launch.config)  # which no symbol allows
        self._trail.kernels.check_alignments(launch)
        for argument in launch.arguments:
            if isinstance(argument, TensorMapSpec):
                hash(argument.for_driver()._replace(address=0))
        kernel = self._trail.kernels.loaded[launch.kernel]
        self._actions.append(Start(kernel.handle, kernel.layout, launch.config, launch.arguments))

    def _result(self, kind: ScalarType | MemRefType, value: Any) -> str:
        if isinstance(kind, ScalarType):
            hash(value)
            return self._script.name(kind.to_python(value))
        identity = _identity(value, dtype_of(kind.element))
        if identity not in self._arrays:
            raise TypeError("the result is a copy")
        return self._arrays[identity]


def _identity(memref: MemRef, dtype: object) -> object:
    return str(memref.address), memref.sizes, memref.strides, dtype
