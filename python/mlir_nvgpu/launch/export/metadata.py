"""Launch plans as JSON, with each memref taken apart into numbers. See docs/export.md."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from mlir_nvgpu.arrays.array import row_major_strides
from mlir_nvgpu.arrays.dtypes import dtype_of
from mlir_nvgpu.arrays.types import MemRef, MemRefType, ScalarType
from mlir_nvgpu.emulator import read_signatures
from mlir_nvgpu.errors import CompileError
from mlir_nvgpu.launch import arithmetic
from mlir_nvgpu.launch.export.overlap import require_contract
from mlir_nvgpu.launch.export.scalars import Number, Record, Steps, Symbol, plain
from mlir_nvgpu.launch.plan import LaunchPlan, Step, evaluate_step
from mlir_nvgpu.launch.signature import KernelInterface, Signature
from mlir_nvgpu.launch.tensor_map import Tiling

FORMAT_VERSION = 1
_COMPUTED_FLOATS = ("f32", "f64")


class _Unexportable(Exception):
    """The text completes "it ..."."""


class _TensorMap(NamedTuple):
    tiling: Tiling
    memref: Any


def describe_launches(
    arch: str,
    ptx: str,
    kernels: Mapping[str, KernelInterface],
    functions: Sequence[tuple[Signature, LaunchPlan | None]],
) -> Record:
    exported, refusals = [], []
    for signature, plan in functions:
        try:
            exported.append(_Flattener(kernels).function(signature, plan))
        except _Unexportable as reason:
            refusals.append(f"@{signature.name} is not exported: it {reason}")
    if not ptx or (refusals and not exported):
        raise CompileError("\n".join(refusals) or "the module has no kernel to export")
    for refusal in refusals:
        logging.getLogger("mlir_nvgpu").warning("mlir-nvgpu: %s", refusal)
    entries = [
        {"name": name, "parameter_bytes": [each.size for each in parameters]}
        for name, parameters in read_signatures(ptx).items()
    ]
    return {"version": FORMAT_VERSION, "arch": arch, "kernels": entries, "functions": exported}


class _Flattener:
    """Runs a plan on symbols. The steps that only make views run as they do at a launch."""

    def __init__(self, kernels: Mapping[str, KernelInterface]) -> None:
        self._kernels = kernels
        self._steps = Steps()

    def function(self, signature: Signature, plan: LaunchPlan | None) -> Record:
        if plan is None or signature.problem:
            raise _Unexportable("does more than set up launches on scalars and memrefs")
        parameters = [self._parameter(*each) for each in enumerate(signature.parameters)]
        values = [value for value, _ in parameters] + [*map(_bits, plan.constants)]
        require_contract(self._steps, signature, values)
        for position in signature.contract.written:
            parameters[position][1]["written"] = True
        for step in plan.steps:
            operands = [values[number] for number in step.operands]
            if step.operation in self._HANDLERS:
                values.append(self._HANDLERS[step.operation](self, step, *operands))
            elif step.operation in arithmetic.OPERATIONS:
                values.append(self._arithmetic(step, *operands))
            else:
                values.append(evaluate_step(step, *operands))
        results = [
            _describe(kind, values[number])
            for kind, number in zip(signature.results, plan.results, strict=True)
        ]
        return {
            "name": signature.name,
            "parameters": [record for _, record in parameters],
            "results": results,
            "steps": self._steps.records,
        }

    def _parameter(self, position: int, kind: ScalarType | MemRefType) -> tuple[Any, Record]:
        def symbol(part: str = "") -> Any:
            return Symbol(f"a{position}{part}", self._steps)

        if isinstance(kind, ScalarType):
            return symbol(), _describe(kind, symbol())
        if kind.shape is None:
            raise _Unexportable(f"takes {kind}, whose rank is not known")
        sizes, strides = (
            tuple(symbol(f"_{part}{axis}") for axis in range(len(kind.shape)))
            for part in ("size", "stride")
        )
        dtype = dtype_of(kind.element)
        given = MemRef(symbol(), 0, sizes, strides, dtype.itemsize)
        where = f"argument {position} "
        for size in sizes:
            self._steps.require(self._steps.compute("sge", size, 0), f"{where}has a negative size")
        memref = self._fit(given, kind, where)
        aligned = self._steps.is_multiple(given.base, dtype.alignment)
        self._steps.require(aligned, f"{where}must start at a multiple of {dtype.alignment} bytes")
        if kind.aligned_axis is not None:
            self._require_aligned_rows(memref, kind.aligned_axis, where)
        return memref, _describe(kind, given)

    def _require_aligned_rows(self, memref: Any, axis: int, where: str) -> None:
        steps, spans = self._steps, list(memref.strides)
        spans[axis] = memref.sizes[axis]
        message = f"{where}must start, and have rows and strides, at positive multiples of 16 bytes"
        for number in (memref.address, *(span * memref.itemsize for span in spans)):
            steps.require(steps.is_multiple(number, 16), message)
        for number in (*spans, *memref.sizes):
            steps.require(steps.compute("sgt", number, 0), message)

    def _fit(self, memref: Any, kind: MemRefType, where: str) -> MemRef:
        """What `MemRefType.fit` checks and gives."""
        assert kind.shape is not None
        steps = self._steps
        sizes = _settled(kind.shape, memref.sizes)
        strides = (
            row_major_strides(sizes)
            if kind.strides is None
            else _settled(kind.strides, memref.strides)
        )
        for wanted, given in zip(sizes, memref.sizes, strict=True):
            if wanted != given:
                steps.require(
                    steps.compute("eq", given, wanted), f"{where}needs the shape of {kind}"
                )
        for size, wanted, given in zip(sizes, strides, memref.strides, strict=True):
            if wanted != given:
                is_unused = steps.select(math.prod(sizes), steps.compute("eq", size, 1), 1)
                holds = steps.select(is_unused, 1, steps.compute("eq", given, wanted))
                steps.require(holds, f"{where}needs the strides of {kind}")
        offset = memref.offset if kind.offset is None else kind.offset
        base = memref.address + offset * -memref.itemsize
        return MemRef(base, offset, sizes, strides, memref.itemsize)

    def _arithmetic(self, step: Step, *operands: Number) -> Number:
        source, target = step.attributes
        for scalar in (source, target):
            if scalar.is_float and scalar.name not in _COMPUTED_FLOATS:
                raise _Unexportable(f"computes with {scalar} on the host; pass that value in")
        if not source.is_float and ("div" in step.operation or "rem" in step.operation):
            self._steps.require(operands[1], f"{step.where}the host function divides by zero")
        return self._steps.compute(step.operation, *operands, source=source, target=target)

    def _select(self, step: Step, condition: Number, a: Any, b: Any) -> Any:
        if isinstance(a, _TensorMap):
            raise _Unexportable("chooses between tensor maps")
        if not isinstance(a, tuple):
            return self._steps.select(condition, a, b)
        chosen = [self._select(step, condition, *pair) for pair in zip(a, b, strict=True)]
        return MemRef(*chosen) if isinstance(a, MemRef) else tuple(chosen)

    def _dimension(self, step: Step, memref: MemRef, axis: Number) -> Any:
        if isinstance(axis, Symbol):
            raise _Unexportable("asks for the size of an axis that is not a constant")
        return evaluate_step(step, memref, axis)

    def _assert(self, step: Step, condition: Number) -> None:
        self._steps.require(condition, f"{step.where}assertion failed: {step.attributes[0]}")

    def _assume_alignment(self, step: Step, memref: MemRef) -> MemRef:
        self._require_alignment(1, memref.address, step.attributes[0], step.where)
        return memref

    def _require_alignment(self, runs: Number, address: Number, unit: int, where: str) -> None:
        holds = self._steps.select(runs, self._steps.is_multiple(address, unit), 1)
        self._steps.require(holds, f"{where}memref.assume_alignment promises {unit} bytes")

    def _allocate(self, step: Step, *sizes: Any) -> MemRef:
        element, is_result = step.attributes
        for size in sizes:
            holds = self._steps.compute("sge", size, 0)
            self._steps.require(holds, f"{step.where}a buffer cannot have a negative size")
        itemsize = dtype_of(element).itemsize
        size = math.prod(sizes) * itemsize
        base: Any = self._steps.define("allocate", bytes=size, is_result=is_result)
        return MemRef(base, 0, sizes, row_major_strides(sizes), itemsize)

    def _tensor_map(self, step: Step, memref: MemRef, *box: Number) -> _TensorMap:
        [tiling] = step.attributes
        for given, wanted in zip(box, tiling.box, strict=True):
            holds = self._steps.compute("eq", given, wanted)
            self._steps.require(holds, f"{step.where}the box must be {tiling.box}")
        return _TensorMap(tiling, memref)

    def _launch(self, step: Step, *operands: Any) -> None:
        [kernel], steps = step.attributes, self._steps
        grid, block, cluster = (operands[first : first + 3] for first in (0, 3, 6))
        runs = math.prod(grid)
        arguments: list[Any] = []
        for operand in operands[10:]:
            if isinstance(operand, _TensorMap):
                arguments.append(self._driver_arguments(operand, runs, step.where))
            else:
                arguments += operand.fields() if isinstance(operand, MemRef) else [operand]
        for position, element_bits, alignment, where in self._kernels[kernel].alignments:
            _, base, offset = arguments[position : position + 3]
            address = base + steps.compute("floordivsi", offset * element_bits, 8)
            self._require_alignment(runs, address, alignment, where)
        geometry = {"grid": grid, "block": block, "cluster": cluster, "shared_bytes": operands[9]}
        early = self._kernels[kernel].starts_early
        steps.add("launch", kernel=kernel, **geometry, early=early, arguments=arguments)

    def _driver_arguments(self, tensor_map: _TensorMap, runs: Number, where: str) -> Record:
        """Of `cuTensorMapEncodeTiled`, which checks the rest."""
        steps, (tiling, memref) = self._steps, tensor_map
        *outer, (size, stride) = (
            (steps.compute("sgt", size, 1), stride)
            for size, stride in zip(memref.sizes, memref.strides, strict=True)
        )
        holds = steps.select(runs, steps.select(size, steps.compute("eq", stride, 1), 1), 1)
        steps.require(holds, f"{where}the last dimension of a tensor map must be contiguous")
        # The stride of a dimension of size one is never used, so any legal value serves.
        strides = [steps.select(is_used, step * memref.itemsize, 32) for is_used, step in outer]
        return {
            **tiling._asdict(),
            "address": memref.address,
            "dims": memref.sizes[::-1],
            "strides": strides[::-1],
            "box": tiling.box[::-1],
            "element_strides": (tiling.element_strides or (1,) * len(tiling.box))[::-1],
        }

    _HANDLERS: ClassVar[dict[str, Callable[..., Any]]] = {
        "allocate": _allocate,
        "assert": _assert,
        "assume_alignment": _assume_alignment,
        "bits": lambda self, step, value: (
            value if step.attributes[0].is_float else self._steps.compute("andi", value, 1)
        ),
        "cast": lambda self, step, memref: self._fit(
            memref, step.attributes[0], f"{step.where}memref.cast "
        ),
        "free": lambda self, step, memref: self._steps.add("free", address=memref.base),
        "launch": _launch,
        "select": _select,
        "size": _dimension,
        "tensor_map": _tensor_map,
    }


def _bits(constant: Any) -> Any:
    if isinstance(constant, np.generic):
        return int.from_bytes(constant.tobytes(), "little", signed=True)
    return constant


def _settled(static: Sequence[int | None], given: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(b if a is None else a for a, b in zip(static, given, strict=True))


def _describe(kind: ScalarType | MemRefType, value: Any) -> Record:
    if isinstance(kind, ScalarType):
        record = {"type": kind.name, "value": value}
    else:
        layout = {"address": value.address, "sizes": value.sizes, "strides": value.strides}
        record = {"type": kind.text, "element": kind.element, **layout}
    described: Record = plain(record)
    return described
