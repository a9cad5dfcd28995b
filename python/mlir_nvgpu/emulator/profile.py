"""What each source line did in one launch."""

import linecache
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from mlir_nvgpu.drawing import CHARACTER_WIDTH, Canvas, Drawable, shade
from mlir_nvgpu.emulator.source import Location

_SECTOR_BYTES = 32


class ProfileRow(NamedTuple):
    location: Location | None  # None for the total
    instructions: int  # counted once for each warp that runs them
    bytes_moved: int
    shared_passes: int
    shared_ideal_passes: int
    global_bytes_used: int
    global_sectors_fetched: int
    tensor_core_instructions: int

    @property
    def bank_conflicts(self) -> int:
        """The passes through shared memory that a perfect layout would not need."""
        return self.shared_passes - self.shared_ideal_passes

    @property
    def global_sectors_used(self) -> int:
        """The 32-byte sectors that the bytes used would fill."""
        return -(-self.global_bytes_used // _SECTOR_BYTES)


_COLUMNS = {
    "instructions": "instructions",
    "tensor core": "tensor_core_instructions",
    "bytes moved": "bytes_moved",
    "shared passes": "shared_passes",
    "bank conflicts": "bank_conflicts",
    "sectors used": "global_sectors_used",
    "sectors fetched": "global_sectors_fetched",
}

_BARS: dict[str, Callable[[ProfileRow], int]] = {
    "instructions": lambda row: row.instructions,
    "tensor core": lambda row: row.tensor_core_instructions,
    "bank conflicts": lambda row: row.bank_conflicts,
    "sectors wasted": lambda row: row.global_sectors_fetched - row.global_sectors_used,
}
_ROW, _BAR_LENGTH, _SOURCE_WIDTH = 16, 120, 64


class Profile(Drawable):
    """`rows` has the lines that ran, in order. `str` tabulates those that moved or multiplied."""

    def __init__(self, kernel: str, counters: Iterable[tuple[Location, Sequence[int]]]) -> None:
        by_line: dict[Location, list[Sequence[int]]] = {}
        for location, counts in counters:
            if any(counts):
                by_line.setdefault(location, []).append(counts)
        self.kernel = kernel
        self.rows = [_add_up(location, by_line[location]) for location in sorted(by_line)]
        self.total = _add_up(None, [counts for line in by_line.values() for counts in line])

    def __str__(self) -> str:
        busy = [row for row in self.rows if row.bytes_moved or row.tensor_core_instructions]
        table = [["line", *_COLUMNS]]
        for row in (*busy, self.total):
            counts = (getattr(row, field) for field in _COLUMNS.values())
            table.append([str(row.location or "total"), *(f"{n:,}" if n else "-" for n in counts)])
        first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
        lines = (
            "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in table
        )
        return "\n".join([f"profile of {self.kernel}", *lines])

    def draw(self, canvas: Canvas) -> None:
        """A bar for each line's instructions, and one for each kind of waste."""
        canvas.text(0, 0, f"profile of {self.kernel}")
        for number, row in enumerate(self.rows):
            assert row.location is not None
            source = linecache.getline(*row.location).strip()
            canvas.text(0, _ROW * (number + 2), f"{row.location.line:4} {source}"[:_SOURCE_WIDTH])
        left = _SOURCE_WIDTH * CHARACTER_WIDTH + _ROW
        for colour, (title, measure) in enumerate(_BARS.items()):
            values = [measure(row) for row in self.rows]
            canvas.text(left, _ROW, title)
            for number, value in enumerate(values):
                if value > 0:
                    top, length = _ROW * (number + 2), 1 + _BAR_LENGTH * value // max(values)
                    canvas.box(left, top, length, _ROW - 2, shade(colour, len(_BARS)))
                    canvas.text(left + 2, top, f"{value:,}")
            left += _BAR_LENGTH + _ROW


def _add_up(location: Location | None, counters: list[Sequence[int]]) -> ProfileRow:
    columns = range(len(ProfileRow._fields) - 1)
    return ProfileRow(location, *(sum(counts[i] for counts in counters) for i in columns))
