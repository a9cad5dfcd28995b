"""Lays a matmul's operands along the axes of its result, and joins the axes that can be one.

So `(8, 16, K) @ (K, N)` runs as 128 rows, and nothing that is broadcast is ever copied.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mlir_nvgpu.arrays.array import Array
from mlir_nvgpu.ops.tasks import View


class Axis(NamedTuple):
    size: int
    strides: Mapping[str, int]  # in bytes, by operand; 0 for one that does not vary along it

    def joins(self, inner: "Axis") -> bool:
        return all(self.strides[name] == step * inner.size for name, step in inner.strides.items())


def spread(name: str, array: Array, shape: Sequence[int]) -> list[int]:
    """The strides of `array` once it is broadcast to `shape`."""
    extra = len(shape) - len(array.shape)
    if extra < 0 or any(n not in (1, m) for n, m in zip(array.shape, shape[extra:], strict=True)):
        raise ValueError(
            f"{name} has the shape {array.shape}, which does not broadcast to {tuple(shape)}"
        )
    pairs = zip(array.shape, array.byte_strides, strict=True)
    return [0] * extra + [stride * (size != 1) for size, stride in pairs]


def join_axes(shape: Sequence[int], strides: Mapping[str, Sequence[int]]) -> list[Axis]:
    """The batch axes that must stay apart, then the rows, then the columns."""
    *outer, rows, columns = (
        Axis(size, {name: each[axis] for name, each in strides.items()})
        for axis, size in enumerate(shape)
    )
    axes = [rows]
    for axis in reversed(outer):
        inner = axes[0]
        # B is the same for all rows.
        if inner.size == 1 and (len(axes) > 1 or not axis.strides["b"]):
            axes[0] = axis if axis.size != 1 else inner
        elif axis.size == 1 or axis.joins(inner):
            axes[0] = inner._replace(size=axis.size * inner.size)
        else:
            axes.insert(0, axis)
    return [*axes, columns]


def tidy_view(array: Array, sizes: Sequence[int], strides: Sequence[int]) -> View | None:
    """An axis of one element may have any stride, so it gets one that hinders no wide access."""
    itemsize, steps = array.dtype.itemsize, list(strides)
    has_unit = any(size > 1 and step == itemsize for size, step in zip(sizes, steps, strict=True))
    spans = [size * abs(step) for size, step in zip(sizes, steps, strict=True)]
    for axis in reversed(range(len(sizes))):
        if sizes[axis] == 1:
            steps[axis] = max(-(-max(spans) // 16) * 16, 16) if has_unit else itemsize
            has_unit = True
    view = tuple(sizes), tuple(steps)
    return None if view == (array.shape, array.byte_strides) else view
