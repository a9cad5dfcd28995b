"""A call on GPU arrays that is like an earlier one only queues launches.

An exact replay takes arrays at any addresses. One that resizes also takes other sizes and strides,
as long as the call goes the same way for them, and costs a few times as much.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from mlir_nvgpu.launch.replay.fingerprints import Reader
from mlir_nvgpu.launch.replay.recording import Caller, Recording, Trail
from mlir_nvgpu.launch.replay.scripts import MISSED, Replay
from mlir_nvgpu.tables import Table

_KEPT_CALLS = 4096
_KEPT_FAMILIES = 256
_KEPT_READERS = 64
# Recording costs as much as several calls in full, or hundreds that resize.
_NEW_SIZES_FOR_RECORDING = 4
_RECORDINGS_OF_FAMILY = 64
_RESIZED_CALLS = 256  # a power of two


@dataclass
class _Family:
    """Calls that differ only in their arrays' addresses, sizes and strides."""

    replays: tuple[Replay, ...] = ()  # the latest to serve is first
    misses: int = 0


class Replays:
    """Those of one function, kernel or op. `settings` is whatever else tells its calls apart."""

    def __init__(self) -> None:
        self._readers: Table[tuple[type, ...], Reader] = Table(_KEPT_READERS)
        self._exact: Table[object, Replay] = Table(_KEPT_CALLS)
        self._misses: Table[object, int] = Table(_KEPT_CALLS)
        self._families: Table[object, _Family] = Table(_KEPT_FAMILIES)
        # From the arguments and the settings to the result, or to MISSED if the call has to be
        # made in full. It is that of the latest reader, as the next call most likely suits it.
        self.run: Callable[[tuple[Any, ...], object], Any] = self._run_any

    def learn(
        self, trail: Trail, caller: Caller, arguments: tuple[Any, ...], settings: object
    ) -> None:
        """Takes note of a call that was made in full."""
        reader = self._reader(tuple(map(type, arguments)), trail.needed_numbers(caller.origins))
        self.run = reader.run
        if (key := reader.key(arguments, settings)) is MISSED:
            return

        def record(*, resizes: bool) -> Replay | None:
            return Recording(trail, caller, arguments).replay(reader.places, resizes=resizes)

        misses = self._misses.keep(key, self._misses.get(key, 0) + 1)
        if misses == 1:
            family = self._families.get(name := reader.family(key))
            family = family or self._families.keep(name, _Family())
            family.misses += 1
            turn, early = divmod(family.misses, _NEW_SIZES_FOR_RECORDING)
            if not early and turn <= _RECORDINGS_OF_FAMILY and (replay := record(resizes=True)):
                family.replays = (replay, *family.replays)
        # The 2nd, 4th, 8th, ... miss, so that a call that has no replay seldom pays for a try.
        elif misses.bit_count() == 1 and (replay := record(resizes=False)):
            # The count starts again when its table does, and so must the chain.
            earlier = misses > 2 and self._exact.get(key)
            self._exact.keep(key, partial(_either, earlier, replay) if earlier else replay)

    def clear(self) -> None:
        for table in (self._readers, self._exact, self._misses, self._families):
            table.clear()
        self.run = self._run_any

    def _reader(self, kinds: tuple[type, ...], numbers: set[int]) -> Reader:
        reader = self._readers.get(kinds)
        if reader is not None and numbers <= reader.by_value:
            return reader
        numbers |= reader.by_value if reader else set()
        reader = Reader(kinds, numbers, self._exact, self._resize, self._run_any)
        return self._readers.keep(kinds, reader)

    def _resize(self, name: object, key: object, *call: Any) -> Any:
        family, misses = self._families.get(name), self._misses.get(key, 0) + 1
        # Sizes that keep coming are made in full once, which gets them an exact replay.
        if family is None or misses == _RESIZED_CALLS:
            return MISSED
        replays = family.replays
        for replay in replays:
            if (result := replay(key, *call)) is not MISSED:
                self._misses.keep(key, misses)
                if replay is not replays[0]:
                    family.replays = (replay, *[each for each in replays if each is not replay])
                return result
        return MISSED

    def _run_any(self, arguments: tuple[Any, ...], settings: object) -> Any:
        reader = self._readers.get(tuple(map(type, arguments)))
        if reader is None:
            return MISSED
        self.run = reader.run
        return reader.run(arguments, settings)


def _either(first: Replay, second: Replay, *arguments: Any) -> Any:
    """For calls that differ only in how their arrays lie to each other, such as in place or not."""
    result = first(*arguments)
    return second(*arguments) if result is MISSED else result
