"""Takes a kernel's arguments and all that was traced, and gives the text of its module."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from mlir_nvgpu.lang.ir.builder import builder
from mlir_nvgpu.lang.ir.syntax import (
    Attribute,
    Values,
    attributes,
    braced,
    declared,
    quote,
    typed,
    types,
)
from mlir_nvgpu.lang.ir.types import MemRef, Value, ValueId
from mlir_nvgpu.lang.kinds import PYTHON_KINDS, Kind


class Argument(NamedTuple):
    """A value with its part of the launch contract, which names other arguments by position."""

    value: Value[Kind | MemRef]
    same_as: int | None = None
    is_written: bool = False
    disjoint_from: Sequence[int] | None = None


def sm_count(cluster: int) -> Value[Kind]:
    """A hidden last argument, for how many SMs clusters of this size can fill."""
    count = Value(ValueId(f"%multiprocessors_{cluster}"), PYTHON_KINDS[int])
    return builder().sm_counts.setdefault(cluster, count)


def symbol(name: str) -> str:
    return re.sub(r"\W", "_", name, flags=re.ASCII)


def _declaration(argument: Argument) -> str:
    of = argument.value.type
    promise = of.storage.promise if isinstance(of, MemRef) else None
    contract: dict[str, Attribute] = {
        **({promise: True} if promise else {}),
        "nvgpu.same": None if argument.same_as is None else [argument.same_as],
        "nvgpu.written": argument.is_written,
        "nvgpu.disjoint": argument.disjoint_from,
    }
    return declared(argument.value) + attributes(contract)


def finish(name: str, arguments: Sequence[Argument], results: Values) -> str:
    """Ends the host function. `name` is a `symbol`."""
    b = builder()
    b.emit(f"func.return{typed(results)}")
    listed = ", ".join([*map(_declaration, arguments), *map(declared, b.sm_counts.values())])
    head = f"func.func @{name}({listed}) -> ({types(results)})"
    function = f"{head} {braced(b.regions[0])} {b.location()}\n"
    aliases = (
        f"{alias} = loc({quote(file)}:{line}:{column})\n"
        for (file, line, column), alias in b.location_aliases.items()
    )
    return "".join(aliases) + function
