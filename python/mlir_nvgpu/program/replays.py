"""A call on GPU arrays that is like an earlier one, but for its addresses, only queues launches."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from mlir_nvgpu.devices.fingerprints import Reader
from mlir_nvgpu.devices.scripts import MISSED, Replay
from mlir_nvgpu.devices.tables import Table
from mlir_nvgpu.program.recording import Origin, Recording, Trail

_KEPT_CALLS = 4096
_KEPT_READERS = 64


class Replays:
    """Those of one function, kernel or op. `settings` is whatever else tells its calls apart."""

    def __init__(self) -> None:
        self._readers: Table[tuple[type, ...], Reader] = Table(_KEPT_READERS)
        self._replays: dict[object, Replay] = {}
        self._misses: dict[object, int] = {}
        # From the arguments and the settings to the result, or to MISSED if the call has to be
        # made in full. It is that of the latest reader, as the next call most likely suits it.
        self.run: Callable[[tuple[Any, ...], object], Any] = self._run_any

    def learn(
        self,
        trail: Trail | None,
        origins: Sequence[Origin],
        arguments: tuple[Any, ...],
        settings: object,
        is_current: Callable[[], bool] | None = None,
    ) -> None:
        """Takes note of a call that was made in full. A replay holds only while `is_current`."""
        if trail is None:
            return
        if len(self._misses) >= _KEPT_CALLS:
            self._misses.clear()
            self._replays.clear()
        kinds, numbers = tuple(map(type, arguments)), trail.needed_numbers(origins)
        reader = self._readers.get(kinds)
        if reader is None or not numbers <= reader.by_value:
            numbers |= reader.by_value if reader else set()
            reader = self._readers.keep(kinds, Reader(kinds, numbers, self._replays, self._run_any))
        self.run = reader.run
        if (key := reader.key(arguments, settings)) is MISSED:
            return
        misses = self._misses[key] = self._misses.get(key, 0) + 1
        # Recording costs as much as several calls, so it waits for the 2nd, 4th, 8th, ... miss.
        if misses > 1 and misses.bit_count() == 1:
            replay = Recording(trail, origins, arguments).replay(is_current)
            if replay is not None:
                earlier = self._replays.get(key)
                self._replays[key] = partial(_either, earlier, replay) if earlier else replay

    def clear(self) -> None:
        for table in (self._readers, self._replays, self._misses):
            table.clear()
        self.run = self._run_any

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
