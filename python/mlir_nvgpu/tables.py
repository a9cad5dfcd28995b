"""A cache whose hits cost only a dictionary's lookup."""

from typing import TypeVar

_K = TypeVar("_K")
_V = TypeVar("_V")


class Table(dict[_K, _V]):
    """Starts afresh once it is full, which needs no lock and no record of use."""

    def __init__(self, limit: int) -> None:
        self._limit = limit

    def keep(self, key: _K, value: _V) -> _V:
        if len(self) >= self._limit and key not in self:
            self.clear()
        self[key] = value
        return value
