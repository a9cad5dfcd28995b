"""A call's work on any addresses, as the Python function that queues it again."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from mlir_nvgpu.devices.launch import LaunchConfig, ParameterLayout
from mlir_nvgpu.devices.symbols import Symbol

# What a replay gives, having launched nothing, if the call has to be made in full.
MISSED: Any = object()
# Takes the arguments of a call and then the addresses of its arrays, and gives its result.
Replay = Callable[..., Any]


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

    def compile(self, *parameters: str) -> Callable[..., Any]:
        """The function whose body has been added since the last one."""
        source = "\n".join([f"def function({', '.join(parameters)}):", *indent(self._lines)])
        self._lines = []
        exec(compile(source, "<replay>", "exec"), self._scope)
        function: Callable[..., Any] = self._scope.pop("function")
        return function


def indent(lines: Sequence[str]) -> list[str]:
    return [f" {line}" for line in lines]


class Locate(NamedTuple):
    """Checks that an array is on the device."""

    name: str
    address: Symbol


class Take(NamedTuple):
    address: Symbol
    bytes: int


class Give(NamedTuple):
    address: Symbol


class Start(NamedTuple):
    handle: Any
    layout: ParameterLayout
    config: LaunchConfig
    arguments: Sequence[Any]  # a `Symbol` or a `Scalar` stands for what varies


Action = Locate | Take | Give | Start
