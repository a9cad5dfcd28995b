"""Collects the IR of one kernel as text.

Text costs a microsecond an op and needs no MLIR context, so a kernel can be traced in order to find
its entry in the cache. The IR is then the key, and nothing that affects it can be left out.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple

from mlir_nvgpu.compiler.diagnostics import Position
from mlir_nvgpu.lang import limits


class Misuse(Exception):
    """The kernel breaks a rule of the language. The front end adds where it does so."""

    def __init__(self, message: str, *notes: tuple[Position, str]) -> None:
        super().__init__(message)
        self.notes = notes


class NeedsRunTime(BaseException):
    """Ends an attempt to run a loop at compile time."""


class Team(NamedTuple):
    """The warps that run tile operations together."""

    first: int
    warps: int


@dataclass
class Region:
    isolated: bool = False  # whether values from outside are computed again
    is_loop: bool = False
    guard: tuple[str, bool] | None = None  # of a branch: its condition, and on which side it is
    lines: list[str] = field(default_factory=list)
    computed: dict[str, str] = field(default_factory=dict)

    @property
    def is_pure(self) -> bool:
        return len(self.lines) == len(self.computed)

    def text(self, arguments: str = "") -> str:
        return "\n".join(["{" + (arguments and f"^entry({arguments}):"), *self.lines, "}"])


@dataclass
class Launch:
    region: Region
    max_warps: int
    cluster: tuple[int, ...]
    named_barriers: int = 0
    role_warps: int = 0
    # What sets the block up, and touches no global memory.
    prologue: Region = field(default_factory=Region)


def quote(text: str) -> str:
    """An MLIR string literal."""
    data = text.encode(errors="replace")  # a file name need not be Unicode
    escaped = re.sub(rb'[^ -~]|["\\]', lambda byte: b"\\%02X" % byte[0][0], data)
    return f'"{escaped.decode()}"'


class Builder:
    def __init__(self, arch: str, site: Position) -> None:
        self.arch = arch
        self.site = site
        self.regions = [Region()]
        # Both are None on the host.
        self.launch: Launch | None = None
        self.team: Team | None = None
        self.may_emit = True
        self.multiprocessors: dict[int, str] = {}  # hidden parameters, by the size of a cluster
        # The parameters whose memory the kernel uses, and those that it changes, by their names.
        self.accessed: set[str] = set()
        self.written: set[str] = set()
        self._locations: dict[Position, int] = {}
        self._names = self._ops = 0

    def fresh(self) -> str:
        self._names += 1
        return f"%{self._names}"

    def emit(self, op: str) -> None:
        if not self.may_emit:
            raise NeedsRunTime
        self._ops += 1
        if self._ops > limits.OPS.most:
            raise Misuse(str(limits.OPS))
        self.regions[-1].lines.append(f"{op} {self.location()}")

    def result(self, op: str) -> str:
        name = self.fresh()
        self.emit(f"{name} = {op}")
        return name

    def pure(self, op: str) -> str:
        """The result of an op that has no effects and cannot fail, which is emitted only once."""
        if not self.may_emit:
            raise NeedsRunTime
        for region in reversed(self.regions):
            if op in region.computed:
                return region.computed[op]
            if region.isolated:
                break
        name = self.regions[-1].computed[op] = self.result(op)
        return name

    def enclosing(self) -> list[Region]:
        """The open regions, from that of the innermost grid or role inwards."""
        first = max(
            place for place, region in enumerate(self.regions) if region.isolated or not place
        )
        return self.regions[first:]

    def location(self) -> str:
        return f"loc(#at{self._locations.setdefault(self.site, len(self._locations))})"

    def location_aliases(self) -> str:
        return "".join(
            f"#at{number} = loc({quote(file)}:{line}:{column})\n"
            for (file, line, column), number in self._locations.items()
        )

    @contextmanager
    def inside(self, region: Region) -> Iterator[Region]:
        if not self.may_emit:
            raise NeedsRunTime
        if len(self.regions) > limits.NESTING.most:
            raise Misuse(str(limits.NESTING))
        self.regions.append(region)
        try:
            yield region
        finally:
            self.regions.pop()


active: ContextVar[Builder] = ContextVar("builder")


def builder() -> Builder:
    try:
        return active.get()
    except LookupError:
        raise RuntimeError("this works only inside a function marked with @kernel") from None


def team(what: str) -> Team:
    if (current := builder().team) is None:
        raise Misuse(f"{what} runs on the GPU, so it must be inside `with grid(...)`")
    return current


def launch(what: str) -> Launch:
    team(what)
    current = builder().launch
    assert current is not None
    return current
