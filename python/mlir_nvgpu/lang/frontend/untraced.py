"""Takes a finished trace, and adds to its captures what it may have read as plain Python.

Properties, operators of the user's classes, generators and callbacks run so. Each function that a
trace has met counts as having run, and as having read all that its bytecode names.
"""

import array
import dis
import functools
import itertools
import sys
import types
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

from mlir_nvgpu.lang.frontend.captures import Captures
from mlir_nvgpu.lang.frontend.definitions import is_library
from mlir_nvgpu.lang.frontend.state import UNSET, contents

_IMPORT = dis.opmap["IMPORT_NAME"]
_WRAPPERS = types.MethodType, staticmethod, classmethod


def watch_untraced_reads(captures: Captures, kernel: types.FunctionType) -> None:
    """Runs after the trace, as such code may keep counters and caches of its own."""
    _Search(captures, kernel).run()


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _codes(constant)


@functools.lru_cache(maxsize=4096)
def _operands(code: types.CodeType, *opcodes: str) -> list[str]:
    return [each.argval for each in dis.get_instructions(code) if each.opname in opcodes]


def _imported(name: str, package: str) -> list[Any]:
    """The modules that an import of `name` may give, whether it is relative or not."""
    parents = itertools.accumulate(package.split("."), "{}.{}".format)
    names = name, name.partition(".")[0], *(f"{each}.{name}".strip(".") for each in parents)
    return [sys.modules.get(each) for each in names]


def _is_installed(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return module.startswith("mlir_nvgpu") or "site-packages" in file or "dist-packages" in file


def _module_of(value: Any) -> Any:
    return getattr(value, "__module__", None)


def _get(descriptor: Any, owner: Any) -> Any:
    """The value of a slot or a cell, which may be empty."""
    try:
        return descriptor.__get__(owner)
    except (AttributeError, ValueError):
        return UNSET


class _Search:
    def __init__(self, captures: Captures, kernel: types.FunctionType) -> None:
        self._captures = captures
        self._package = (kernel.__module__ or "").partition(".")[0]
        self._seen: dict[int, Any] = {}
        # Any of the names may be looked up in any of the modules, classes and functions.
        self._names: set[str] = set()
        self._namespaces: list[tuple[Any, Mapping[str, Any]]] = []
        for code in _codes(kernel.__code__):
            self._add_names(code)

    def run(self) -> None:
        met = self._captures.met
        while met:
            while met:
                if id(value := met.pop()) not in self._seen:
                    self._seen[id(value)] = value
                    self._visit(value)
            for owner, namespace in self._namespaces:
                for name in self._names & namespace.keys():
                    self._captures.entry(owner, namespace, name)

    def _is_followed(self, module: Any) -> bool:
        """Other people's packages are large, so only the modules that the trace entered count."""
        if not isinstance(module, str):
            return True
        return not is_library(module) and (
            module in self._captures.entered
            or module.partition(".")[0] == self._package
            or not _is_installed(module)
        )

    def _add_names(self, code: types.CodeType) -> None:
        self._names.update(code.co_names, (c for c in code.co_consts if isinstance(c, str)))

    def _visit(self, value: Any) -> None:
        captures = self._captures
        if isinstance(value, str):
            self._names.add(value)  # for getattr
        elif isinstance(value, types.FunctionType):
            if self._is_followed(value.__module__):
                self._visit_function(value)
        elif isinstance(value, types.ModuleType):
            if not is_library(value.__name__):
                self._namespaces.append((value, vars(value)))
        elif isinstance(value, type):
            if self._is_followed(value.__module__):
                self._visit_class(value)
        elif isinstance(value, property):
            captures.watch((value.fget, value.fset))
        elif isinstance(value, _WRAPPERS):
            captures.watch(value.__func__)
        elif isinstance(value, deque | bytearray | array.array | types.MappingProxyType):
            captures.watch_container(value)
            captures.watch(tuple(contents(value).values()))
        elif self._is_followed(type(value).__module__):
            captures.watch(type(value))
            for base in type(value).__mro__:
                for slot in vars(base).values() if "__slots__" in vars(base) else ():
                    if isinstance(slot, types.MemberDescriptorType):
                        captures.read((id(value), slot), functools.partial(_get, slot, value))

    def _visit_class(self, cls: type) -> None:
        self._captures.watch((type(cls), *cls.__bases__))
        self._namespaces.append((cls, vars(cls)))
        for name, method in vars(cls).items():
            # Python calls these without anything naming them.
            is_method = isinstance(method, (types.FunctionType, *_WRAPPERS))
            if is_method and name.startswith("__") and self._is_followed(_module_of(method)):
                self._captures.entry(cls, vars(cls), name)

    def _visit_function(self, function: types.FunctionType) -> None:
        captures, names = self._captures, function.__globals__
        captures.function(function)
        self._namespaces.append((function, vars(function)))
        for cell in function.__closure__ or ():
            captures.read(id(cell), functools.partial(_get, types.CellType.cell_contents, cell))
        if is_library(names.get("__name__")):  # a decorator's wrapper
            return
        for code in _codes(function.__code__):
            self._add_names(code)
            if "globals" in code.co_names:
                self._namespaces.append((names, names))
            # Reading bytecode is slow, and an inlined function has mostly read its globals.
            if any(name in names and not captures.has_entry(names, name) for name in code.co_names):
                for name in names.keys() & _operands(code, "LOAD_GLOBAL", "LOAD_NAME"):
                    captures.entry(names, names, name)
            if _IMPORT in code.co_code[::2]:
                for name in _operands(code, "IMPORT_NAME"):
                    captures.watch(tuple(_imported(name, names.get("__package__") or "")))
