"""Makes a replay from a call that has just been made, by running it again on symbols."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from mlir_nvgpu.arrays import pytorch
from mlir_nvgpu.arrays.array import DEVICE_ALIGNMENT, Array, as_array
from mlir_nvgpu.arrays.dtypes import dtype_of
from mlir_nvgpu.arrays.types import MemRef, MemRefType, ScalarType
from mlir_nvgpu.devices.config import launch_problem
from mlir_nvgpu.devices.device import Queue
from mlir_nvgpu.launch.plan import Buffer, Launch, LaunchPlan
from mlir_nvgpu.launch.replay.fingerprints import Place
from mlir_nvgpu.launch.replay.scripts import (
    Action,
    Give,
    Locate,
    Replay,
    Scalar,
    Script,
    Start,
    Take,
)
from mlir_nvgpu.launch.results import Allocator, ResultArrays
from mlir_nvgpu.launch.signature import Signature
from mlir_nvgpu.launch.tensor_map import TensorMapSpec
from mlir_nvgpu.program.kernels import Kernels
from mlir_nvgpu.symbolic.symbols import ALIGNMENT_CLASS, Symbol, Tape, require_constant

_TEMPORARY = "buffer"
_NUMBER_CODES = {"f32": "f", "f64": "d", "index": "q"} | {
    f"{sign}i{8 * size}": code.upper() if sign == "u" else code
    for sign in ("", "s", "u")
    for size, code in zip((1, 2, 4, 8), "bhiq", strict=True)
}
_ADDRESS_LIMIT = 2**62
# Within these, or a few times what was seen, a plan's sums cannot wrap round in 64 bits.
_SIZE_LIMIT, _STRIDE_LIMIT, _HEADROOM = 2**24, 2**30 - 1, 16


class Trail(NamedTuple):
    """A call of a host function on GPU arrays that only queued work."""

    signature: Signature
    plan: LaunchPlan
    kernels: Kernels
    values: Sequence[Any]
    arrays: Mapping[int, Array]
    buffers: Sequence[int]  # the addresses that the plan was given
    outputs: ResultArrays
    queue: Queue

    def needed_numbers(self, origins: Sequence[int]) -> set[int]:
        """The positions of the caller's numbers whose values a replay is made for."""
        return {
            origin
            for position, origin in enumerate(origins)
            if position not in self.arrays and not self.passes(position)
        }

    def passes(self, position: int) -> bool:
        """Whether a number can go straight from the caller into the kernels' parameters."""
        name = str(self.signature.parameters[position])
        return name in _NUMBER_CODES and position not in self.plan.host_operands


class Caller(NamedTuple):
    """How a kernel or an op came to call its host function."""

    # The position among its own arguments of each of the host function's first few.
    origins: Sequence[int]
    # Does again, on `Recording.arrays`, whatever it did that depends on them, and may change them.
    follow: Callable[["Recording"], object] = lambda recording: None
    is_current: Callable[[], bool] | None = None  # a replay holds only while it says so


class Recording:
    """The plan's runner. A `TypeError` anywhere in it means that the call has no replay.

    Addresses are called a0, a1, ... after the caller's arguments, r0, ... if they are of results,
    and buffer0, ... if they are of temporaries.
    """

    def __init__(self, trail: Trail, caller: Caller, arguments: Sequence[Any]) -> None:
        self._trail, self._caller, self._arguments = trail, caller, arguments
        self._script = Script()
        self._tape = Tape(self._script)
        self._buffers = iter(trail.buffers)
        self._actions: list[Action] = []
        self._names: dict[object, str] = {}  # the expression for each array that may be returned
        self._results: list[str] = []
        self._returned: list[str] = []
        self.arrays: dict[int, Array] = {}  # by their positions in the host function

    def replay(self, places: Mapping[int, Place], *, resizes: bool) -> Replay | None:
        """One that `resizes` takes the call's key first, in which `places` are the layouts."""
        trail, script = self._trail, self._script
        if self._caller.is_current is not None:
            self._tape.require(f"{script.name(self._caller.is_current)}()")
        try:
            for position, origin in enumerate(self._caller.origins):
                if origin in places:
                    self._take_array(position, origin, places[origin], resizes)
            self._caller.follow(self)
            values = [self._argument(*each) for each in enumerate(trail.values)]
            count = len(self._caller.origins)
            given = {at: array for at, array in self.arrays.items() if at < count}
            trail.signature.contract.check(given, trail.signature.name_of)
            results = trail.plan.run(values, self)
            returned = self._returned or [*map(self._result, trail.signature.results, results)]
        except TypeError:
            return None
        # A temporary is taken only when it is needed, which is too late to give up.
        if script.mentions(_TEMPORARY):
            return None
        trail.queue.write_replay(script, self._actions)
        self._bump_versions()
        script.add(f"return {', '.join(returned)}")
        return script.compile(*["key"] * resizes, "arguments", *(f"a{at}" for at in places))

    def new_result(self, allocator: Allocator, model: Array) -> Array:
        """An array like `model`, which is the host function's last and is what the call returns."""
        address = self._trail.arrays[len(self._trail.values) - 1].address
        symbol = self._new_array(allocator, model.shape, address)
        self._returned.append(self._results[-1])
        return model._replace(address=symbol)

    def launch(self, launch: Launch) -> None:
        kernel = self._trail.kernels.loaded[launch.kernel]
        require_constant(launch.config._replace(grid=(1, 1, 1)))
        launch_problem.__wrapped__(launch.config, kernel.arch)
        self._trail.kernels.check_alignments(launch)
        arguments = [
            each.for_driver() if type(each) is TensorMapSpec else each for each in launch.arguments
        ]
        self._actions.append(
            Start(kernel.handle, kernel.layout, launch.config, arguments, kernel.starts_early)
        )

    def allocate(self, buffer: Buffer) -> Any:
        address = next(self._buffers)
        if buffer.is_result:
            allocator = self._trail.outputs.allocator(buffer.dtype)
            symbol = self._new_array(allocator, buffer.sizes, address)
            self._names[_identity(buffer.at(symbol), buffer.dtype)] = self._results[-1]
            return symbol
        name = f"{_TEMPORARY}{len(self._actions)}"
        self._actions.append(Take(name, buffer.bytes))
        return Symbol(self._tape, name, address, 1, _ADDRESS_LIMIT, DEVICE_ALIGNMENT)

    def free(self, address: Any) -> None:
        if not str(address).startswith(_TEMPORARY):
            raise TypeError("it is not a temporary as it was taken")
        self._actions.append(Give(str(address)))

    def _bump_versions(self) -> None:
        tensors, written = (
            pytorch.tensors_among(self._arguments),
            self._trail.signature.contract.written,
        )
        origins = [origin for at, origin in enumerate(self._caller.origins) if at in written]
        if listed := "".join(f"arguments[{origin}], " for origin in origins if origin in tensors):
            self._script.add(f"{self._script.name(pytorch.version_bumper())}(({listed}))")

    def _take_array(self, position: int, origin: int, place: Place, resizes: bool) -> None:
        array = as_array(self._arguments[origin])
        if array.dtype.kind == "c":
            raise TypeError("a key does not say whether a tensor is a conjugate")
        address = self._address(f"a{origin}", array.address)
        if 0 not in array.shape:
            bool(address)  # A tensor whose storage was freed keeps its shape.
            if not place.names_gpu:
                self._actions.append(Locate(self._trail.signature.name_of(position), address))
        if resizes:
            unit = 1 if place.counts_bytes else array.dtype.itemsize
            steps = [stride // unit for stride in array.byte_strides]
            shape = self._numbers(place.shape, array.shape, 1, _SIZE_LIMIT)
            strides = self._numbers(
                place.strides, steps, array.dtype.itemsize // unit, _STRIDE_LIMIT
            )
            array = array._replace(shape=shape, byte_strides=tuple(unit * s for s in strides))
        self.arrays[position] = array._replace(address=address)

    def _numbers(
        self, index: int, values: Sequence[int], fixed: int, limit: int
    ) -> tuple[Any, ...]:
        """Symbols for an entry of the key. A value up to `fixed` is a case of its own."""
        names = [f"n{index}_{axis}" for axis in range(len(values))]
        self._script.add(f"if len(key[{index}]) != {len(names)}: return MISSED")
        self._script.add(f"[{', '.join(names)}] = key[{index}]")
        numbers: list[Any] = []
        for name, value in zip(names, values, strict=True):
            if value <= fixed:
                self._tape.require(f"{name} == {value}")
                numbers.append(value)
            else:
                high = limit if value <= limit else _HEADROOM * value
                self._tape.require(f"{fixed} < {name} <= {high}")
                numbers.append(Symbol(self._tape, name, value, fixed + 1, high))
        return tuple(numbers)

    def _argument(self, position: int, value: Any) -> Any:
        origins, parameter = self._caller.origins, self._trail.signature.parameters[position]
        origin = origins[position] if position < len(origins) else None
        if isinstance(parameter, ScalarType):
            if origin is None or not self._trail.passes(position):
                return value
            return Scalar(origin, _NUMBER_CODES[str(parameter)])
        memref = parameter.describe(array := self.arrays[position])
        if origin is not None:
            self._names[_identity(memref, array.dtype)] = f"arguments[{origin}]"
        return memref

    def _address(self, name: str, value: int) -> Any:
        return Symbol(self._tape, name, value, 0, _ADDRESS_LIMIT, ALIGNMENT_CLASS)

    def _new_array(self, allocator: Allocator, shape: tuple[int, ...], address: int) -> Any:
        script, name = self._script, f"r{len(self._results)}"
        new, locate = map(script.name, allocator)
        script.add(f"array_{name} = {new}({shape})", f"{name} = {locate}(array_{name})")
        self._tape.require(f"{name} & {ALIGNMENT_CLASS - 1} == {address % ALIGNMENT_CLASS}")
        self._results.append(f"array_{name}")
        return self._address(name, address)

    def _result(self, kind: ScalarType | MemRefType, value: Any) -> str:
        if isinstance(kind, ScalarType):
            if type(value) is Symbol:
                raise TypeError("the result follows from the arrays")
            return self._script.name(kind.to_python(value))
        identity = _identity(value, dtype_of(kind.element))
        if identity not in self._names:
            raise TypeError("the result is a copy")
        return self._names[identity]


def _identity(memref: MemRef, dtype: object) -> object:
    return str((memref.address, memref.sizes, memref.strides)), dtype
