"""What a trace has read from outside the kernel. Once any of it changes, the trace is stale."""

import types
from collections.abc import Callable
from typing import Any

import numpy as np

from mlir_nvgpu.lang.definitions import is_library
from mlir_nvgpu.lang.state import UNSET, contents, find_containers, is_same


class Captures:
    def __init__(self) -> None:
        self._checks: dict[Any, Callable[[], bool]] = {}

    def are_current(self) -> bool:
        # Each warm launch runs this, and `all` over a generator takes twice as long.
        for check in self._checks.values():  # noqa: SIM110
            if not check():
                return False
        return True

    def read(self, key: Any, get: Callable[[], Any]) -> Any:
        value = get()
        if key not in self._checks:
            self._checks[key] = lambda: (now := get()) is value or is_same(now, value)
            self.watch(value)
        return value

    def attribute(self, owner: Any, name: str) -> Any:
        """Modules and classes are too large to watch whole."""
        if isinstance(owner, types.ModuleType) and not is_library(owner.__name__):
            namespaces: Any = [vars(owner)]
        elif isinstance(owner, np.ndarray | np.generic) or is_library(_class_of(owner).__module__):
            namespaces = []
        else:
            namespaces = [vars(base) for base in _class_of(owner).__mro__]
        for namespace in namespaces:
            if name in namespace:
                key = id(owner if isinstance(owner, types.ModuleType) else _class_of(owner)), name
                self.read(key, lambda namespace=namespace: namespace.get(name, UNSET))  # type: ignore[misc]
                break
        return getattr(owner, name)

    def watch(self, value: Any) -> None:
        for container in find_containers([value], self._watch_array):
            self.watch_container(container)

    def _watch_array(self, array: Any) -> None:
        data = array.tobytes()
        self._checks.setdefault(id(array), lambda: array.tobytes() == data)

    def watch_container(self, container: Any) -> None:
        before = contents(container)

        def is_unchanged() -> bool:
            now = contents(container)
            return now.keys() == before.keys() and all(is_same(now[k], before[k]) for k in now)

        self._checks.setdefault(id(container), is_unchanged)


def _class_of(value: Any) -> type:
    return value if isinstance(value, type) else type(value)
