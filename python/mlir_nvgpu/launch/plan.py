"""A launch as data: the straight-line steps from a host function's arguments to its launches.

Values are numbered: first the arguments, then the constants, then one result for each step.
A plan is compiled to one Python function, with two lines for each step; no text of the user's goes
into that source.
"""

import math
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from mlir_nvgpu.arrays.array import row_major_strides, unfit_array
from mlir_nvgpu.arrays.dtypes import dtype_of
from mlir_nvgpu.arrays.types import MemRef, MemRefType, ScalarType
from mlir_nvgpu.devices.config import LaunchConfig
from mlir_nvgpu.devices.device import Argument
from mlir_nvgpu.errors import KernelError
from mlir_nvgpu.launch import arithmetic
from mlir_nvgpu.launch.replay.scripts import Scalar
from mlir_nvgpu.launch.tensor_map import TensorMapSpec, Tiling, invalid_tensor_map


@dataclass(frozen=True)
class Step:
    operation: str  # a key of `arithmetic.OPERATIONS` or of `_OPERATIONS`
    operands: tuple[int, ...]
    attributes: tuple[Any, ...] = ()
    where: str = ""


class Launch(NamedTuple):
    kernel: str
    config: LaunchConfig
    arguments: list[Argument]
    where: str


class Free(NamedTuple):
    address: int


class Buffer(NamedTuple):
    """Row-major memory that a plan asks for."""

    sizes: tuple[int, ...]
    dtype: np.dtype[Any]
    is_result: bool

    @property
    def bytes(self) -> int:
        return math.prod(self.sizes) * self.dtype.itemsize

    def at(self, address: int) -> MemRef:
        return MemRef(address, 0, self.sizes, row_major_strides(self.sizes), self.dtype.itemsize)


class Runner(Protocol):
    """What carries out a plan's work."""

    def launch(self, launch: Launch) -> None: ...

    def allocate(self, buffer: Buffer) -> Any:
        """The buffer's address."""

    def free(self, address: Any) -> None: ...


@dataclass(frozen=True)
class LaunchPlan:
    constants: tuple[Any, ...]
    steps: tuple[Step, ...]
    results: tuple[int, ...]
    argument_count: int

    def run(self, arguments: Sequence[Any], runner: Runner) -> list[Any]:
        """The results. Work waits for the next allocation, so that most checks come before any."""
        work: list[Launch | Free] = []

        def flush() -> None:
            for each in work:
                if isinstance(each, Launch):
                    runner.launch(each)
                else:
                    runner.free(each.address)
            work.clear()

        def place(buffer: Buffer) -> MemRef:
            flush()
            return buffer.at(runner.allocate(buffer))

        try:
            results = self._function(work, place, *arguments, *self.constants)
        except ZeroDivisionError as error:
            _, (_, line), *_ = traceback.walk_tb(error.__traceback__)
            where = self.steps[line // 2 - 1].where
            raise ZeroDivisionError(f"{where}the host function divides by zero") from None
        flush()
        return results

    @cached_property
    def host_operands(self) -> frozenset[int]:
        """The values that the host computes with. Any other it only hands to kernels."""
        used = set(self.results)
        for step in self.steps:
            if step.operation != "bits":
                used.update(step.operands[:10] if step.operation == "launch" else step.operands)
        return frozenset(used)

    @cached_property
    def _function(self) -> Callable[..., list[Any]]:
        def names(numbers: Iterable[int]) -> str:
            return ", ".join(f"v{number}" for number in numbers)

        known = self.argument_count + len(self.constants)
        scope: dict[str, Any] = {"Buffer": Buffer}
        lines = [f"def plan(work, place, {names(range(known))}):"]
        for number, step in enumerate(self.steps, known):
            scope[f"f{number}"] = operation = _operation(step)
            if isinstance(operation, str):
                value = operation.format(*(f"v{operand}" for operand in step.operands))
            else:
                value = f"f{number}({names(step.operands)})"
            sequel = _SEQUELS.get(step.operation, "").format(f"v{number}")
            lines += [f" v{number} = {value}", f" {sequel}"]
        lines += [f" return [{names(self.results)}]"]
        exec(compile("\n".join(lines), "<launch plan>", "exec"), scope)
        function: Callable[..., list[Any]] = scope["plan"]
        return function


def check_alignment(address: int, alignment: int, where: str) -> None:
    if address % alignment:
        raise unfit_array(
            address,
            "misaligned",
            f"{where}memref.assume_alignment promises {alignment} bytes, but the memref starts "
            f"{address % alignment} bytes past a multiple of {alignment}",
        )


def failed_assertion(message: str, where: str = "") -> KernelError:
    return KernelError("assertion", f"{where}assertion failed: {message}")


def evaluate_step(step: Step, *operands: Any) -> Any:
    operation = _operation(step)
    if isinstance(operation, str):
        operation = eval(f"lambda a, b=None, c=None: {operation.format(*'abc')}")
    return operation(*operands)


def _operation(step: Step) -> str | Callable[..., Any]:
    if step.operation in arithmetic.OPERATIONS:
        return arithmetic.OPERATIONS[step.operation](*step.attributes)
    return _OPERATIONS[step.operation](step.where, *step.attributes)


def _assert(where: str, message: str) -> Callable[..., None]:
    def check(condition: int) -> None:
        if not condition:
            raise failed_assertion(message, where)

    return check


def _assume_alignment(where: str, alignment: int) -> Callable[[MemRef], MemRef]:
    def check(memref: MemRef) -> MemRef:
        check_alignment(memref.address, alignment, where)
        return memref

    return check


def _size(where: str) -> Callable[[MemRef, int], int]:
    def size(memref: MemRef, axis: int) -> int:
        if not 0 <= axis < len(memref.sizes):
            raise ValueError(f"{where}a memref of shape {memref.sizes} has no dimension {axis}")
        return memref.sizes[axis]

    return size


def _cast(where: str, target: MemRefType) -> Callable[[MemRef], MemRef]:
    def cast(memref: MemRef) -> MemRef:
        try:
            strides = target.fit(memref.sizes, memref.strides)
        except ValueError as error:
            raise ValueError(f"{where}memref.cast: {error}") from None
        offset = memref.offset if target.offset is None else target.offset
        base = memref.address - offset * memref.itemsize
        return MemRef(base, offset, memref.sizes, strides, memref.itemsize)

    return cast


def _reinterpret(where: str, rank: int) -> Callable[..., MemRef]:
    return lambda memref, offset, *layout: MemRef(
        memref.base, offset, layout[:rank], layout[rank:], memref.itemsize
    )


def _view(where: str, itemsize: int) -> Callable[..., MemRef]:
    return lambda memref, shift, *sizes: MemRef(
        memref.address + shift, 0, sizes, row_major_strides(sizes), itemsize
    )


def _transpose(where: str, order: tuple[int, ...]) -> Callable[[MemRef], MemRef]:
    return lambda memref: memref._replace(
        sizes=tuple([memref.sizes[axis] for axis in order]),
        strides=tuple([memref.strides[axis] for axis in order]),
    )


def _allocate(where: str, element: str, is_result: bool) -> Callable[..., Buffer | MemRef]:
    def allocate(*sizes: int) -> Buffer | MemRef:
        if any(size < 0 for size in sizes):
            raise MemoryError(f"{where}cannot allocate a buffer of shape {sizes}")
        buffer = Buffer(sizes, dtype_of(element), is_result)
        return buffer if buffer.bytes else buffer.at(0)

    return allocate


def _tensor_map(where: str, tiling: Tiling) -> Callable[..., TensorMapSpec]:
    def create(memref: MemRef, *box: int) -> TensorMapSpec:
        if box != tiling.box:
            raise invalid_tensor_map(
                f"the box is {box}, but the kernel was compiled for its type's, {tiling.box}", where
            )
        sizes, strides = memref.sizes, memref.strides
        return TensorMapSpec(tiling, memref.address, sizes, strides, memref.itemsize, where)

    return create


def _launch(where: str, kernel: str) -> Callable[..., Launch | None]:
    def launch(*operands: Any) -> Launch | None:
        config = LaunchConfig.from_numbers(operands[:10])
        if config.is_empty:
            return None
        arguments: list[Argument] = []
        for operand in operands[10:]:
            if type(operand) is MemRef:
                arguments += operand.fields()
            else:
                arguments.append(operand)
        return Launch(kernel, config, arguments, where)

    return launch


def _bits(where: str, scalar: ScalarType) -> Callable[[Any], Any]:
    return lambda value: value if type(value) is Scalar else scalar.to_bits(value)


# What follows a step, given its value.
_SEQUELS = {
    "allocate": "if type({0}) is Buffer: {0} = place({0})",
    "launch": "if {0}: work.append({0})",
    "free": "if {0}: work.append({0})",
}

# Each gives a function, or an expression as in `arithmetic`.
_OPERATIONS: Mapping[str, Callable[..., str | Callable[..., Any]]] = {
    "select": lambda where: "{1} if {0} else {2}",
    "bits": _bits,
    "assert": _assert,
    "assume_alignment": _assume_alignment,
    "rank": lambda where: "len({0}.sizes)",
    "size": _size,
    "stride": lambda where: "{0}.strides[{1}]",
    "offset": lambda where: "{0}.offset",
    "base": lambda where: lambda memref: MemRef(memref.base, 0, (), (), memref.itemsize),
    "pointer": lambda where: "{0}.base",
    "allocate": _allocate,  # sizes
    "free": lambda where: lambda memref: Free(memref.base) if memref.base else None,
    "cast": _cast,
    "reinterpret": _reinterpret,  # memref, offset, sizes, strides
    "view": _view,  # memref, byte shift, sizes
    "transpose": _transpose,
    "tensor_map": _tensor_map,  # memref, box
    "launch": _launch,  # grid, block, cluster, shared bytes, the kernel's operands
}
