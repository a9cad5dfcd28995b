"""The steps that check a contract where there is no Python.

Whether two strided arrays share an element is NP-hard, so these tests refuse what they cannot prove
safe. They do prove it for arrays that lie apart, and for slices of one array along one axis.
"""

from collections.abc import Sequence
from typing import Any

from mlir_nvgpu.arrays.types import MemRefType
from mlir_nvgpu.launch.export.scalars import Number, Steps
from mlir_nvgpu.launch.signature import Signature


def require_contract(steps: Steps, signature: Signature, values: Sequence[Any]) -> None:
    """`values` are the function's arguments, with a `MemRef` of symbols for each array."""
    contract = signature.contract

    def name(position: int) -> str:
        return f"argument {position}"

    def layout(position: int) -> _Layout:
        kind = signature.parameters[position]
        assert isinstance(kind, MemRefType)
        return _Layout(steps, values[position], is_row_major=kind.strides is None)

    for position in contract.distinct:
        array = layout(position)
        problem = f"{name(position)} is written, but its elements may overlap each other"
        steps.require(_any(steps, array.has_nested_axes(), array.is_empty), problem)
    for position, other, may_be_same in contract.apart:
        a, b = layout(position), layout(other)
        proofs = [a.is_empty, b.is_empty, a.ends_before(b), b.ends_before(a), a.interleaves(b)]
        problem = f"{name(position)} is written, and overlaps {name(other)}; pass a copy"
        steps.require(_any(steps, *proofs, may_be_same and a.equals(b)), problem)
    for position, other in contract.same:
        problem = f"{name(position)} must be the same array as {name(other)}"
        steps.require(layout(position).equals(layout(other)), problem)


class _Layout:
    """Where an array lies, in bytes. Its tests give a number that is 0 for false."""

    def __init__(self, steps: Steps, memref: Any, *, is_row_major: bool) -> None:
        self._steps, self._memref, self._is_row_major = steps, memref, is_row_major
        compute = steps.compute
        self.is_empty = _any(steps, *(compute("eq", size, 0) for size in memref.sizes))
        self.start: Any = memref.address
        # For each axis, the length of a step, and the distance from its first index to its last.
        self.axes: list[tuple[Any, Any]] = []
        for size, stride in zip(memref.sizes, memref.strides, strict=True):
            step = stride * memref.itemsize
            if not is_row_major:
                self.start += compute("minsi", (size - 1) * step, 0)
                step = compute("maxsi", step, step * -1)
            self.axes.append((step, (size - 1) * step))

    def ends_before(self, other: "_Layout") -> Number:
        end = self.start + self._memref.itemsize + sum(reach for _, reach in self.axes)
        return self._steps.compute("sle", end, other.start)

    def equals(self, other: "_Layout") -> Number:
        mine, theirs = (
            (each.itemsize, each.address, *each.sizes, *each.strides)
            for each in (self._memref, other._memref)
        )
        if len(mine) != len(theirs):
            return 0
        pairs = zip(mine, theirs, strict=True)
        return _all(self._steps, *(self._steps.compute("eq", *pair) for pair in pairs))

    def has_nested_axes(self) -> Number:
        """Whether a step along each axis clears all that the axes of shorter steps reach."""
        if self._is_row_major:
            return 1
        steps, tests = self._steps, []
        for axis, (step, _) in enumerate(self.axes):
            inner = self._memref.itemsize + sum(
                steps.select(steps.compute("sle", shorter, step), reach, 0)
                for shorter, reach in self.axes[:axis] + self.axes[axis + 1 :]
            )
            is_unused = steps.compute("eq", self._memref.sizes[axis], 1)
            tests.append(_any(steps, is_unused, steps.compute("sge", step, inner)))
        return _all(steps, *tests)

    def interleaves(self, other: "_Layout") -> Number:
        """Whether, modulo one of this array's steps, the two keep to ranges that do not meet."""
        if self._is_row_major or other._is_row_major:
            return 0
        steps, tests = self._steps, []
        for step, _ in self.axes:
            # A step of one element leaves no gap.
            if step == self._memref.itemsize:
                continue
            period: Any = steps.compute("maxsi", step, 1)
            distance = other.start + self.start * -1
            shift: Any = distance + period * steps.compute("floordivsi", distance, period) * -1
            follows = steps.compute("sge", shift, self._width(period))
            fits = steps.compute("sle", shift + other._width(period), period)
            tests.append(_all(steps, follows, fits))
        return _any(steps, *tests)

    def _width(self, period: Number) -> Any:
        """Of the range that holds the array's bytes, modulo `period`."""
        steps = self._steps
        return self._memref.itemsize + sum(
            steps.select(steps.compute("remui", step, period), reach, 0)
            for step, reach in self.axes
        )


def _any(steps: Steps, *tests: Number) -> Number:
    return steps.select(tests[0], 1, _any(steps, *tests[1:])) if tests else 0


def _all(steps: Steps, *tests: Number) -> Number:
    return steps.select(tests[0], _all(steps, *tests[1:]), 0) if tests else 1
