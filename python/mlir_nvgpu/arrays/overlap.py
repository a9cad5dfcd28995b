"""Whether arrays share memory, element by element: two column halves of a matrix do not."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlir_nvgpu.arrays.array import Array
from mlir_nvgpu.symbolic.symbols import pinned

# The problem is NP-hard. One that takes more steps than this counts as an overlap.
_MAX_WORK = 100_000
_ANYWHERE = 1 << 60


def overlap(a: Array, b: Array, *, unless_same: bool = False) -> bool:
    if 0 in a.shape or 0 in b.shape:
        return False
    (a_start, a_end), (b_start, b_end) = a.span(), b.span()
    if (a_end <= b_start) | (b_end <= a_start) or (unless_same and are_same(a, b)):
        return False
    return _share(_phantom(a, 0), _phantom(b, pinned(b.address - a.address)))


def are_same(a: Array, b: Array) -> bool:
    """Whether each index names the same bytes in both."""
    layouts = [(each.dtype.itemsize, each.shape, each.byte_strides) for each in (a, b)]
    return layouts[0] == layouts[1] and bool(a.address == b.address)


def overlaps_itself(array: Array) -> bool:
    """Whether two indices name the same memory, as they do in a broadcast."""
    reach, is_nested = array.dtype.itemsize, True
    for stride, size in sorted(zip(map(abs, array.byte_strides), array.shape, strict=True)):
        is_nested &= size == 1 or stride >= reach
        reach += stride * (size - 1)
    if is_nested or 0 in array.shape:
        return False
    # Any two such indices can be moved until they are zero up to the first axis where they differ.
    parts = (_phantom(array, 0)[(0,) * axis] for axis in range(len(array.shape)))
    return any(_share(part[:1], part[1:]) for part in parts)


def _phantom(array: Array, shift: int) -> NDArray[Any]:
    """An array of the same layout, whose memory must never be touched."""
    interface = {
        "version": 3,
        "data": (_ANYWHERE + shift, True),
        "typestr": f"|V{array.dtype.itemsize}",
        "shape": tuple(map(pinned, array.shape)),
        "strides": tuple(map(pinned, array.byte_strides)),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def _share(a: NDArray[Any], b: NDArray[Any]) -> bool:
    try:
        return np.shares_memory(a, b, max_work=_MAX_WORK)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True
