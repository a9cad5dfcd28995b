"""The steps that check a contract where there is no Python.

Whether two strided arrays share an element is NP-hard, so these tests refuse what they cannot prove
safe. They do prove it for arrays that lie apart, and for slices of one array along one axis.
"""

import operator
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

from mlir_nvgpu.arrays.types import MemRef, MemRefType
from mlir_nvgpu.launch.signature import Signature
from mlir_nvgpu.symbolic.symbols import compute, require, select, surely


def require_contract(signature: Signature, values: Sequence[Any]) -> None:
    """`values` are the function's arguments, with a `MemRef` of symbols for each array."""
    contract = signature.contract

    def layout(position: int) -> _Layout:
        kind = signature.parameters[position]
        assert isinstance(kind, MemRefType)
        return _Layout(values[position], is_row_major=kind.strides is None)

    for position in contract.distinct:
        array = layout(position)
        rule = f"argument {position} is written, but its elements may overlap each other"
        require(array.has_nested_axes() | array.is_empty, rule, ValueError)
    for position, other, may_be_same in contract.apart:
        a, b = layout(position), layout(other)
        proofs = [a.is_empty, b.is_empty, a.ends_before(b), b.ends_before(a), a.interleaves(b)]
        rule = f"argument {position} is written, and overlaps argument {other}; pass a copy"
        require(_any([*proofs, may_be_same and a.equals(b)]), rule, ValueError)
    for position, other in contract.same:
        rule = f"argument {position} must be the same array as argument {other}"
        require(layout(position).equals(layout(other)), rule, ValueError)


class _Layout:
    """Where an array lies, in bytes. Its tests give a number that is 0 or 1."""

    def __init__(self, memref: MemRef, *, is_row_major: bool) -> None:
        self._memref, self._is_row_major = memref, is_row_major
        self.is_empty = _any(size == 0 for size in memref.sizes)
        self.start = memref.address
        # For each axis, the length of a step, and the distance from its first index to its last.
        self.axes: list[tuple[int, int]] = []
        for size, stride in zip(memref.sizes, memref.strides, strict=True):
            step = stride * memref.itemsize
            if not is_row_major:
                self.start += compute("minsi", (size - 1) * step, 0)
                step = abs(step)
            self.axes.append((step, (size - 1) * step))

    def ends_before(self, other: "_Layout") -> Any:
        end = self.start + self._memref.itemsize + sum(reach for _, reach in self.axes)
        return end <= other.start

    def equals(self, other: "_Layout") -> Any:
        mine, theirs = (
            (each.itemsize, each.address, *each.sizes, *each.strides)
            for each in (self._memref, other._memref)
        )
        return len(mine) == len(theirs) and _all(map(operator.eq, mine, theirs))

    def has_nested_axes(self) -> Any:
        """Whether a step along each axis clears all that the axes of shorter steps reach."""
        if self._is_row_major:
            return 1
        tests = []
        for axis, (step, _) in enumerate(self.axes):
            inner = self._memref.itemsize + sum(
                select(shorter <= step, reach, 0)
                for shorter, reach in self.axes[:axis] + self.axes[axis + 1 :]
            )
            tests.append((self._memref.sizes[axis] == 1) | (step >= inner))
        return _all(tests)

    def interleaves(self, other: "_Layout") -> Any:
        """Whether, modulo one of this array's steps, the two keep to ranges that do not meet."""
        if self._is_row_major or other._is_row_major:
            return 0
        tests = []
        for step, _ in self.axes:
            # A step of one element leaves no gap.
            if not surely(step == self._memref.itemsize):
                period, distance = compute("maxsi", step, 1), other.start - self.start
                shift = distance - period * compute("floordivsi", distance, period)
                follows = shift >= self._width(period)
                tests.append(follows & (shift + other._width(period) <= period))
        return _any(tests)

    def _width(self, period: int) -> Any:
        """Of the range that holds the array's bytes, modulo `period`."""
        return self._memref.itemsize + sum(
            select(compute("remui", step, period), reach, 0) for step, reach in self.axes
        )


def _any(tests: Iterable[Any]) -> Any:
    return reduce(operator.or_, tests, 0)


def _all(tests: Iterable[Any]) -> Any:
    return reduce(operator.and_, tests, 1)
