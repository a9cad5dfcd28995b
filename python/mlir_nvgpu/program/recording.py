"""Makes a replay from a call that has just been made, by running its plan again on symbols."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from mlir_nvgpu.devices.arrays import Array
from mlir_nvgpu.devices.dtypes import dtype_of
from mlir_nvgpu.devices.fingerprints import names_its_gpu
from mlir_nvgpu.devices.plan import Buffer, Launch, LaunchPlan
from mlir_nvgpu.devices.results import Allocator, ResultArrays
from mlir_nvgpu.devices.scripts import Action, Give, Locate, Replay, Scalar, Script, Start, Take
from mlir_nvgpu.devices.symbols import ALIGNMENT_CLASS, Symbol, require_constant
from mlir_nvgpu.devices.tensor_map import TensorMapSpec
from mlir_nvgpu.devices.types import MemRef, MemRefType, ScalarType
from mlir_nvgpu.program.interface import Signature
from mlir_nvgpu.program.kernels import Kernels

# Where an argument of a host function comes from: a position among its caller's arguments, an
# allocator whose array the caller returns, or None, as for any that are left out, for a constant.
Origin = int | Allocator | None

_TEMPORARY = "buffer"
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
    """The plan's runner. A `TypeError` anywhere in it means that the call has no replay.

    Addresses are called a0, a1, ... after the caller's arguments, r0, ... if they are of results,
    and buffer0, ... if they are of temporaries.
    """

    def __init__(self, trail: Trail, origins: Sequence[Origin], arguments: Sequence[Any]) -> None:
        self._trail, self._origins, self._arguments = trail, origins, arguments
        self._script = Script()
        self._buffers = iter(trail.buffers)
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
            results = trail.plan.run(values, self)
            returned = self._returned or [*map(self._result, trail.signature.results, results)]
        except TypeError:
            return None
        # A temporary is taken only when it is needed, which is too late to give up.
        if any(_TEMPORARY in guard for guard in self._guards):
            return None
        if self._guards:
            script.add(f"if not ({' and '.join(dict.fromkeys(self._guards))}): return MISSED")
        trail.kernels.device.write_replay(script, trail.stream, self._actions)
        script.add(f"return {', '.join(returned)}")
        return script.compile("arguments", *self._addresses)

    def launch(self, launch: Launch) -> None:
        require_constant(launch.config)
        self._trail.kernels.check_alignments(launch)
        for argument in launch.arguments:
            if isinstance(argument, TensorMapSpec):
                require_constant(argument.for_driver()._replace(address=0))
        kernel = self._trail.kernels.loaded[launch.kernel]
        self._actions.append(Start(kernel.handle, kernel.layout, launch.config, launch.arguments))

    def allocate(self, buffer: Buffer) -> Any:
        require_constant(buffer)
        address = next(self._buffers)
        symbol: Any
        if buffer.is_result:
            allocator = self._trail.outputs.allocator(buffer.sizes, buffer.dtype)
            symbol, name = self._new_array(allocator, address)
            self._arrays[_identity(buffer.at(symbol), buffer.dtype)] = name
        else:
            name = f"{_TEMPORARY}{len(self._actions)}"
            symbol = Symbol(name, address, self._guards, is_allocated=True)
            self._actions.append(Take(symbol, buffer.bytes))
        return symbol

    def free(self, address: Any) -> None:
        if not str(address).startswith(_TEMPORARY):
            raise TypeError("it is not a temporary as it was taken")
        self._actions.append(Give(address))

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

    def _result(self, kind: ScalarType | MemRefType, value: Any) -> str:
        if isinstance(kind, ScalarType):
            require_constant(value)
            return self._script.name(kind.to_python(value))
        identity = _identity(value, dtype_of(kind.element))
        if identity not in self._arrays:
            raise TypeError("the result is a copy")
        return self._arrays[identity]


def _identity(memref: MemRef, dtype: object) -> object:
    return str(memref.address), memref.sizes, memref.strides, dtype
