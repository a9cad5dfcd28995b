"""The replays of one function, kernel or op, and when to record another."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from mlir_nvgpu._mlir_libs import _launch
from mlir_nvgpu.launch.replay.readers import Readers
from mlir_nvgpu.launch.replay.trail import Caller, Trail
from mlir_nvgpu.symbolic.symbols import Untraceable
from mlir_nvgpu.tables import Table

# What `Replays.run` gives, having queued nothing, if the call has to be made in full.
MISSED: Any = _launch.MISSED

_KEPT_FAMILIES = 256
_KEPT_REPLAYS = 256  # of a family
# Recording costs as much as several calls in full. So each time that a family has had this many
# recordings, it waits one miss longer for the next.
_RECORDINGS_AT_ONE_PACE = 32
_FIRST_WAIT = 2


@dataclass
class _Pace:
    wait: int  # the misses from one recording to the next
    misses: int = 0
    recordings: int = 0


class _Family(NamedTuple):
    """Calls that differ only in their numbers, and in their arrays' addresses and layouts."""

    replays: _launch.Family
    assemblies: list[object]  # which the replays borrow from
    pace: _Pace


class Replays:
    def __init__(self) -> None:
        self._readers = Readers()
        self._families: Table[object, _Family] = Table(_KEPT_FAMILIES)
        # From the arguments, and whatever else tells calls apart, to the result or to MISSED.
        self.run: Callable[[tuple[Any, ...], object], Any] = partial(
            _launch.replay, self._readers, self._families
        )

    def learn(
        self, trail: Trail, caller: Caller, arguments: tuple[Any, ...], settings: object
    ) -> None:
        """Takes note of a call that was made in full."""
        for argument in arguments:
            self._readers.add(type(argument))
        if (key := _launch.read_key(self._readers, arguments, settings)) is None:
            return
        family = self._families.get(key)
        if family is None or len(family.assemblies) >= _KEPT_REPLAYS:
            pace = family.pace if family else _Pace(_FIRST_WAIT)
            family = self._families.keep(key, _Family(_launch.Family(), [], pace))
        pace = family.pace
        pace.misses += 1
        if pace.misses < pace.wait:
            return
        pace.misses = 0
        # Imported here because it needs the driver's bindings, which the emulator does not.
        from mlir_nvgpu.launch.replay.recording import Recording

        try:
            assembly = Recording(trail, caller, arguments, self._readers).assemble()
        except Untraceable:
            pace.wait *= 2
            return
        family.assemblies.append(assembly)
        family.replays.add(assembly)
        pace.recordings += 1
        pace.wait = 1 + pace.recordings // _RECORDINGS_AT_ONE_PACE

    def clear(self) -> None:
        self._families.clear()
