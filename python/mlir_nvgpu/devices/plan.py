"""A launch as data: the straight-line steps from a host function's arguments to its launches.

Values are numbered: first the arguments, then the constants, then one result for each step.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple

from mlir_nvgpu.devices import arithmetic
from mlir_nvgpu.devices.arrays import row_major_strides
from mlir_nvgpu.devices.device import Argument
from mlir_nvgpu.devices.launch import LaunchConfig
from mlir_nvgpu.devices.tensor_map import TensorMapSpec, Tiling, invalid_tensor_map
from mlir_nvgpu.devices.types import MemRef, MemRefType, ScalarType
from mlir_nvgpu.errors import KernelError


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


@dataclass(frozen=True)
class LaunchPlan:
    constants: tuple[Any, ...]
    steps: tuple[Step, ...]
    results: tuple[int, ...]

    def evaluate(self, arguments: Sequence[Any]) -> tuple[list[Launch], list[Any]]:
        """The launches to make and the function's results. A failed check raises before any."""
        values = [*arguments, *self.constants]
        try:
            for function, operands in self._prepared:
                values.append(function(*operands(values)))
        except ZeroDivisionError:
            step = self.steps[len(values) - len(arguments) - len(self.constants)]
            raise ZeroDivisionError(f"{step.where}the host function divides by zero") from None
        launches = [value for value in values if type(value) is Launch]
        return launches, [values[index] for index in self.results]

    @cached_property
    def _prepared(self) -> list[tuple[Callable[..., Any], Callable[[list[Any]], Any]]]:
        return [(_function(step), _getter(step.operands)) for step in self.steps]


def check_alignment(address: int, alignment: int, where: str) -> None:
    if address % alignment:
        raise KernelError(
            "misaligned",
            f"{where}memref.assume_alignment promises {alignment} bytes, but the memref starts "
            f"{address % alignment} bytes past a multiple of {alignment}",
        )


def failed_assertion(message: str, where: str = "") -> KernelError:
    return KernelError("assertion", f"{where}assertion failed: {message}")


def _getter(indices: tuple[int, ...]) -> Callable[[list[Any]], Any]:
    # An itemgetter of one index returns the item and not a sequence.
    first, *others = indices
    return itemgetter(*indices) if others else itemgetter(slice(first, first + 1))


def _function(step: Step) -> Callable[..., Any]:
    if step.operation in arithmetic.OPERATIONS:
        return arithmetic.OPERATIONS[step.operation](*step.attributes)
    return _OPERATIONS[step.operation](step.where, *step.attributes)


def _assert(where: str, message: str) -> Callable[[int], None]:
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


def _tensor_map(where: str, tiling: Tiling) -> Callable[..., TensorMapSpec]:
    def create(memref: MemRef, *box: int) -> TensorMapSpec:
        if box != tiling.box:
            raise invalid_tensor_map(
                f"the box is {box}, but the kernel was compiled for its type's, {tiling.box}", where
            )
        sizes, strides = memref.sizes, memref.strides
        return TensorMapSpec(tiling, memref.address, sizes, strides, memref.itemsize, where)

    return create


def _launch(where: str, kernel: str) -> Callable[..., Launch]:
    def launch(*operands: Any) -> Launch:
        arguments: list[Argument] = []
        for operand in operands[10:]:
            if type(operand) is MemRef:
                arguments += operand.fields()
            else:
                arguments.append(operand)
        return Launch(kernel, LaunchConfig.from_numbers(operands[:10]), arguments, where)

    return launch


def _bits(where: str, scalar: ScalarType) -> Callable[[Any], int]:
    return scalar.to_bits


_OPERATIONS: Mapping[str, Callable[..., Callable[..., Any]]] = {
    "select": lambda where: lambda condition, a, b: a if condition else b,
    "bits": _bits,
    "assert": _assert,
    "assume_alignment": _assume_alignment,
    "rank": lambda where: lambda memref: len(memref.sizes),
    "size": _size,
    "stride": lambda where: lambda memref, axis: memref.strides[axis],
    "offset": lambda where: lambda memref: memref.offset,
    "base": lambda where: lambda memref: MemRef(memref.base, 0, (), (), memref.itemsize),
    "cast": _cast,
    "reinterpret": _reinterpret,  # memref, offset, sizes, strides
    "view": _view,  # memref, byte shift, sizes
    "transpose": _transpose,
    "tensor_map": _tensor_map,  # memref, box
    "launch": _launch,  # grid, block, cluster, shared bytes, the kernel's operands
}
