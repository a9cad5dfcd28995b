"""Which thread holds each element of a tile, and where it lies in shared memory."""

import operator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlir_nvgpu.dialects.nvgpu_hardware import swizzled_chunks
from mlir_nvgpu.drawing import CHARACTER_WIDTH, Canvas, Drawable, shade
from mlir_nvgpu.lang import ir
from mlir_nvgpu.lang.errors import Misuse
from mlir_nvgpu.lang.ir.builder import team
from mlir_nvgpu.lang.ir.types import tensor_shape
from mlir_nvgpu.lang.ops.teams import WARP_SIZE
from mlir_nvgpu.lang.tile import Tile

_MAX_BITS = 10
_CELL = 16
_BANK_BYTES, _BANKS, _CHUNK_BYTES = 4, 32, 16


@dataclass(frozen=True)
class Layout(Drawable):
    """A (row, column) step for each bit of a thread's number, from the lowest.

    A thread holds the elements whose positions have the steps of its set bits and none of the
    other steps. A step is a power of two along one axis, or (0, 0) to make copies.
    """

    steps: tuple[tuple[int, int], ...]

    def __post_init__(self) -> None:
        steps = [(operator.index(row), operator.index(column)) for row, column in self.steps]
        while steps and steps[-1] == (0, 0):
            steps.pop()
        if len(steps) > _MAX_BITS:
            raise ValueError(f"a thread's number has {_MAX_BITS} bits at most, not {len(steps)}")
        for step in filter(any, steps):
            if min(step) != 0 or max(step).bit_count() != 1 or steps.count(step) > 1:
                raise ValueError(
                    f"the step {step} must be a power of two along one axis, which no other bit has"
                )
        object.__setattr__(self, "steps", tuple(steps))

    @staticmethod
    def blocked(threads: tuple[int, int], run: int = 1) -> "Layout":
        """`threads` rows by columns of threads, each with `run` neighbours in a row."""
        if any(size < 1 or size.bit_count() != 1 for size in (*threads, run)):
            raise ValueError(f"the threads, {threads}, and the run, {run}, must be powers of two")
        rows, columns = (size.bit_length() - 1 for size in threads)
        across = [(0, run << bit) for bit in range(columns)]
        return Layout((*across, *((1 << bit, 0) for bit in range(rows))))

    @property
    def shape(self) -> tuple[int, int]:
        """The smallest tile that it fits. Larger ones repeat the pattern."""
        rows, columns = (max([1, *(2 * step[axis] for step in self.steps)]) for axis in (0, 1))
        return rows, columns

    def threads(self) -> NDArray[np.int64]:
        """The first thread that holds each element of the smallest tile."""
        rows, columns = np.indices(self.shape)
        numbers = np.zeros(self.shape, np.int64)
        for bit, (row, column) in enumerate(self.steps):
            numbers |= ((rows & row | columns & column) != 0) << bit
        return numbers

    def draw(self, canvas: Canvas) -> None:
        """A box for each run of elements, with its thread, in the colour of its warp."""
        threads = self.threads()
        warps, digits = int(threads.max()) // WARP_SIZE + 1, len(str(threads.max()))
        run = min([step[1] for step in self.steps if step[1]], default=1)
        width = max(run * _CELL // 2, digits * CHARACTER_WIDTH + 6)
        canvas.text(0, 0, "the thread that holds each of {} x {} elements".format(*self.shape))
        for (row, place), thread in np.ndenumerate(threads[:, ::run]):
            x, y, (warp, lane) = place * width, (row + 1) * _CELL, divmod(int(thread), WARP_SIZE)
            tip = f"row {row}, columns {place * run}:{(place + 1) * run}: warp {warp}, lane {lane}"
            canvas.box(x, y, width, _CELL, shade(warp, warps, 68 + 6 * (lane % 4)), tip)
            canvas.text(x + 3, y, str(thread))


@dataclass(frozen=True)
class Swizzle(Drawable):
    """The order of the chunks of 16 bytes in rows that are `width` bytes long."""

    width: int

    def __post_init__(self) -> None:
        if self.width not in (16, 32, 64, 128):
            raise ValueError(f"a swizzle is 16, 32, 64 or 128 bytes wide, not {self.width}")

    def __index__(self) -> int:
        return self.width

    def chunks(self) -> NDArray[np.int64]:
        """Which chunk of each of eight rows lies at each place."""
        return swizzled_chunks(self.width)

    def draw(self, canvas: Canvas) -> None:
        """Memory in lines of 32 banks. A column's chunks have one colour, and share no bank."""
        chunks, width = self.chunks(), 3 * _CELL
        per_row, per_line = chunks.shape[1], _BANKS * _BANK_BYTES // _CHUNK_BYTES
        canvas.text(0, 0, f"row.chunk in each four banks, with a swizzle of {self.width} bytes")
        for number, chunk in enumerate(chunks.ravel().tolist()):
            line, place = divmod(number, per_line)
            x, y, row = place * width, (line + 1) * _CELL, number // per_row
            tip = f"row {row}, bytes {chunk * _CHUNK_BYTES}:{(chunk + 1) * _CHUNK_BYTES}"
            canvas.box(x, y, width, _CELL, shade(chunk, per_row), tip)
            canvas.text(x + _CELL, y, f"{row}.{chunk}")


def with_layout(tile: Any, layout: Layout) -> Any:
    """The same elements, held as `layout` says. A vector counts as one row."""
    if not isinstance(tile, Tile) or tile.ndim not in (1, 2) or not isinstance(layout, Layout):
        raise Misuse(f"with_layout takes a matrix and a Layout, not {tile!r} and {layout!r}")
    if any(size % unit for size, unit in zip(tensor_shape(tile.shape), layout.shape, strict=True)):
        raise Misuse(f"the layout fits multiples of {layout.shape}, which {tile.shape} is not")
    if (needed := 1 << len(layout.steps)) > (threads := team("a layout").warps * WARP_SIZE):
        raise Misuse(f"the layout needs {needed} threads, but the team has {threads}")
    return Tile(ir.tiles.pin_layout(tile.ir, layout.steps))
