"""Takes what a trace reads from outside the kernel, and says later whether any has changed."""

import functools
import types
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mlir_nvgpu.lang.frontend.definitions import is_library
from mlir_nvgpu.lang.frontend.state import UNSET, contents, find_containers, is_same


class Captures:
    def __init__(self) -> None:
        self._checks: dict[Any, Callable[[], bool]] = {}
        # For `untraced`: all that was reached, and the modules whose code is known to have run.
        self.met: list[Any] = []
        self.entered: set[str] = set()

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

    def entry(self, owner: Any, namespace: Mapping[str, Any], name: str) -> Any:
        return self.read((id(owner), name), lambda: namespace.get(name, UNSET))

    def has_entry(self, owner: Any, name: str) -> bool:
        return (id(owner), name) in self._checks

    def function(self, function: types.FunctionType) -> None:
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            if getattr(function, name):
                self.read((id(function), name), functools.partial(getattr, function, name))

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
                holder = owner if isinstance(owner, types.ModuleType) else _class_of(owner)
                if isinstance(found := self.entry(holder, namespace, name), property):
                    self.entered.add(getattr(found.fget, "__module__", ""))
                break
        return getattr(owner, name)

    def watch(self, value: Any) -> None:
        for container in find_containers([value], self._meet):
            self.watch_container(container)

    def _meet(self, value: Any) -> None:
        if isinstance(value, np.ndarray):
            self._watch_array(value)
        elif type(value) not in (int, float):
            self.met.append(value)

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
