"""Takes scopes, and gives the variables, items and attributes that control flow carries."""

import collections
import dataclasses
import functools
import types
from collections.abc import Callable, Iterable
from copy import copy
from typing import Any

import numpy as np

from mlir_nvgpu.compiler.diagnostics import Position
from mlir_nvgpu.lang.errors import Misuse
from mlir_nvgpu.lang.kinds import Kind, category, is_integer
from mlir_nvgpu.lang.ops.axes.extents import PaddedTile
from mlir_nvgpu.lang.tile import ReadsItself, RunTime, Tile, is_number, kind_of

Slot = tuple[int, Any]  # the number of a container, and a key in it
Slots = dict[Slot, Any]

# Stands for a value on a path that will never use it.
UNSET: Any = object()
_CODE = (type, types.FunctionType, types.BuiltinFunctionType, types.ModuleType, np.ufunc)
_PLAIN = (int, float, str, bytes, range, np.generic, np.dtype, types.NoneType, *_CODE)


# A kernel's caches, or a logger's, are no part of the program.
_STATELESS = ("mlir_nvgpu.lang", "logging")


class Scope(dict[str, Any]):
    """The variables of one call. `parent` has those of the function around its definition."""

    parent: "Scope | None" = None
    variables: frozenset[str] = frozenset()  # all that it may come to have


class Closure:
    """A function that is defined inside a kernel."""

    def __init__(self, run: Callable[[Any, Any], Any], scope: Scope) -> None:
        self._run = run
        self.scope = scope

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self._run(arguments, options)


@dataclasses.dataclass(frozen=True)
class Unusable:
    """What a variable holds if reading it is an error. Setting it again is fine."""

    reason: str
    site: Position
    note: str

    def error(self, name: str) -> Misuse:
        return Misuse(f"{name} {self.reason}", (self.site, self.note))


class Mismatch(Exception):
    """Two values cannot share one variable at run time."""

    def __init__(self, a: Any, b: Any) -> None:
        self.a, self.b = _describe(a), _describe(b)
        if self.a == self.b:
            self.b = "another"
        self.way_out = "it must keep one dtype and shape through this; use astype, or another name"
        if isinstance(a, ReadsItself) or isinstance(b, ReadsItself):
            self.way_out = "only what is in registers can change in here; load it with read()"


def _describe(value: Any) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_describe, value))})"
    return str(kind_of(value)) if is_number(value) else repr(value)


def contents(container: Any) -> dict[Any, Any]:
    if isinstance(container, dict | types.MappingProxyType):
        return dict(container)
    return dict.fromkeys(container) if isinstance(container, set) else dict(enumerate(container))


def find_containers(roots: Iterable[Any], visit: Callable[[Any], None] | None = None) -> list[Any]:
    """The lists, sets and dicts that can be reached from `roots`, objects' own among them."""
    found, seen, pending = [], set(), list(roots)
    while pending:
        value = pending.pop()
        if visit and id(value) not in seen:
            visit(value)
        if isinstance(value, (RunTime, Unusable, *_PLAIN)) or id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, list | set | dict | collections.deque):
            found.append(value)
            pending += contents(value).values()
            pending.append(getattr(value, "parent", None))
            if visit:
                pending.append(getattr(value, "__dict__", None))
        elif isinstance(value, tuple):
            pending += value
        elif isinstance(value, Closure):
            pending.append(value.scope)
        elif isinstance(value, functools.partial):
            pending += value.func, value.args, value.keywords
        elif isinstance(value, types.MethodType):
            pending.append(value.__self__)
        elif not type(value).__module__.startswith(_STATELESS):
            pending.append(getattr(value, "__dict__", None))
    return found


class State:
    """Reads and writes all that was reachable when a piece of run-time control flow began."""

    def __init__(self, scopes: list[Scope]) -> None:
        self._containers = find_containers(scopes)
        self._numbers = {id(each): number for number, each in enumerate(self._containers)}
        self.start = self.read()

    def slot(self, scope: Scope, name: str) -> Slot:
        return self._numbers[id(scope)], name

    def is_variable(self, slot: Slot) -> bool:
        return isinstance(self._containers[slot[0]], Scope)

    def read(self) -> Slots:
        return {
            (number, key): value
            for number, container in enumerate(self._containers)
            for key, value in contents(container).items()
        }

    def read_checked(self) -> Slots:
        slots = self.read()
        for slot in slots.keys() ^ self.start.keys():
            if not self.is_variable(slot):
                raise Misuse(
                    f"a {type(self._containers[slot[0]]).__name__} from outside gains or loses "
                    "an entry in here, but its entries must be the same on every path"
                )
        return slots

    def write(self, slots: Slots) -> None:
        wanted: list[dict[Any, Any]] = [{} for _ in self._containers]
        for (number, key), value in slots.items():
            wanted[number][key] = value
        for container, entries in zip(self._containers, wanted, strict=True):
            now = contents(container)
            # What is unchanged stays untouched, as other threads may be reading it.
            if now.keys() == entries.keys() and all(now[key] is entries[key] for key in now):
                continue
            container.clear()
            if isinstance(container, list | collections.deque):
                container.extend(entries.values())
            else:
                container.update(entries)

    def freeze(self, value: Any, slots: Slots, on_list: Callable[[list[Any]], None]) -> Any:
        """`value` with tuples in place of its lists, as those were in `slots`."""
        if isinstance(value, list):
            on_list(value)
            number = self._numbers.get(id(value))
            value = tuple(slots.get((number, i), item) for i, item in enumerate(value))  # type: ignore[arg-type]
        if (parts := _parts(value)) is None:
            return value
        return _rebuild(value, [self.freeze(part, slots, on_list) for part in parts])


def _parts(value: Any) -> list[Any] | None:
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, PaddedTile):
        return [value.tile, *value.lengths]
    options = getattr(type(value), "__dataclass_params__", None)
    if options and options.frozen and not isinstance(value, Unusable | RunTime):
        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    return None


def _rebuild(like: Any, parts: list[Any]) -> Any:
    if isinstance(like, tuple):
        return tuple.__new__(type(like), parts)
    if isinstance(like, PaddedTile):
        return PaddedTile(parts[0], parts[1:])
    result = copy(like)
    for field, part in zip(dataclasses.fields(like), parts, strict=True):
        object.__setattr__(result, field.name, part)
    return result


def is_same(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if isinstance(a, Tile) and isinstance(b, Tile):
        return a.ir == b.ir
    # Text tells 0.0 from -0.0, and finds NaN equal to itself.
    return type(a) is type(b) and isinstance(a, _PLAIN[:6]) and repr(a) == repr(b)


def _shared_kind(a: Any, b: Any) -> Kind:
    """A Python number takes the kind of the other value, if that is a number of its sort."""
    if is_number(a) and is_number(b):
        if kind_of(a) == kind_of(b):
            return kind_of(a)
        for value, kind in ((a, kind_of(b)), (b, kind_of(a))):
            if kind_of(value).weak and category(kind_of(value).dtype) == category(kind.dtype):
                if isinstance(value, int) and is_integer(kind.dtype):
                    limits = np.iinfo(kind.dtype)
                    if not limits.min <= value <= limits.max:
                        break
                return kind
    raise Mismatch(a, b)


def join(a: Any, b: Any, choose: Callable[[Any, Any, Kind], Tile]) -> Any:
    """The value that is `a` on one path and `b` on another. `choose` makes its run-time parts."""
    if is_same(a, b):
        return a
    if a is UNSET or b is UNSET:
        other = b if a is UNSET else a
        if isinstance(other, Tile):
            return choose(a, b, other.kind)
        if isinstance(other, (Unusable, *_PLAIN)):
            return other
        if (parts := _parts(other)) is not None:
            pairs = [(UNSET, part) if a is UNSET else (part, UNSET) for part in parts]
            return _rebuild(other, [join(*pair, choose) for pair in pairs])
        raise Mismatch(*(None if each is UNSET else each for each in (a, b)))
    left, right = _parts(a), _parts(b)
    if left is not None and right is not None and type(a) is type(b) and len(left) == len(right):
        return _rebuild(a, [join(x, y, choose) for x, y in zip(left, right, strict=True)])
    return choose(a, b, _shared_kind(a, b))


def map_leaves(function: Callable[..., Any], value: Any, *others: Any) -> Any:
    """Calls `function` on each leaf of `value`, with the same leaves of `others`."""
    if (parts := _parts(value)) is None:
        return function(value, *others)
    columns = [_parts(other) or [UNSET] * len(parts) for other in others]
    rows = zip(parts, *columns, strict=True)
    return _rebuild(value, [map_leaves(function, *row) for row in rows])
