"""A call's work on any addresses, as the Python function that queues it again."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from mlir_nvgpu.devices.config import LaunchConfig, ParameterLayout

# What a replay gives, having launched nothing, if the call has to be made in full.
MISSED: Any = object()
# Takes the arguments of a call and then the addresses of its arrays, and gives its result.
Replay = Callable[..., Any]

_DEFINED = re.compile(r"\bt\d+\b")


class Scalar(NamedTuple):
    """An argument that goes to kernels as it is."""

    position: int
    code: str  # as in the `struct` module


class Script:
    """Python source, and the objects that it uses. No text of the user's goes into it."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._scope: dict[str, Any] = {"MISSED": MISSED}

    def name(self, value: object) -> str:
        """By which the source can use `value`."""
        self._scope[name := f"c{len(self._scope)}"] = value
        return name

    def add(self, *lines: str) -> None:
        self._lines += lines

    def define(self, expression: str) -> str:
        """The name of its value, which is computed here only if a later line uses it."""
        name = f"t{len(self._lines)}"
        self.add(f"{name} = {expression}")
        return name

    def mentions(self, word: str) -> bool:
        return any(word in line for line in self._needed_lines())

    def compile(self, *parameters: str) -> Callable[..., Any]:
        """The function whose body has been added since the last one."""
        body = indent(self._needed_lines())
        source = "\n".join([f"def function({', '.join(parameters)}):", *body])
        self._lines = []
        exec(compile(source, "<replay>", "exec"), self._scope)
        function: Callable[..., Any] = self._scope.pop("function")
        return function

    def _needed_lines(self) -> list[str]:
        needed, used = [], set[str]()
        for line in reversed(self._lines):
            if not (defined := _DEFINED.match(line)) or defined[0] in used:
                needed.append(line)
                used.update(_DEFINED.findall(line))
        return needed[::-1]


def indent(lines: Sequence[str]) -> list[str]:
    return [f" {line}" for line in lines]


# In these, a `Symbol` or a `Scalar` stands for a number that varies.
class Locate(NamedTuple):
    """Checks that an array is on the device."""

    name: str
    address: Any


class Take(NamedTuple):
    name: str
    bytes: Any


class Give(NamedTuple):
    name: str


class Start(NamedTuple):
    handle: Any
    layout: ParameterLayout
    config: LaunchConfig
    arguments: Sequence[Any]  # a tensor map is its `DriverArguments`
    starts_early: bool


Action = Locate | Take | Give | Start
