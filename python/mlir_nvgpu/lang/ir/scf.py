"""Takes regions that have been traced, and emits the branch or the loop that runs them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from mlir_nvgpu.lang.ir.builder import Region, builder
from mlir_nvgpu.lang.ir.syntax import Values, braced, typed, types
from mlir_nvgpu.lang.ir.types import Index, Value
from mlir_nvgpu.lang.kinds import Kind


class IterArg(NamedTuple):
    """A value that a loop carries: inside the loop, before it, and after it."""

    argument: Value[Any]
    initial: Value[Any]
    result: Value[Any]


def _initialized(carried: Sequence[IterArg]) -> str:
    return ", ".join(f"{each.argument} = {each.initial}" for each in carried)


def yield_(values: Values) -> None:
    builder().emit(f"scf.yield{typed(values)}")


def if_(
    condition: Value[Kind], then: Region, otherwise: Region | None = None, results: Values = ()
) -> None:
    gives = f" -> ({types(results)})" if results else ""
    rest = f" else {braced(otherwise)}" if otherwise else ""
    builder().emit(f"scf.if {condition}{gives} {braced(then)}{rest}", results)


def for_(
    variable: Value[Index],
    start: Value[Index],
    stop: Value[Index],
    step: Value[Index],
    carried: Sequence[IterArg],
    body: Region,
) -> None:
    results = [each.result for each in carried]
    gives = f" iter_args({_initialized(carried)}) -> ({types(results)})" if carried else ""
    op = f"scf.for {variable} = {start} to {stop} step {step}{gives} {braced(body)}"
    builder().emit(op, results)


def condition(goes_on: Value[Kind], values: Values) -> None:
    builder().emit(f"scf.condition({goes_on}){typed(values)}")


def while_(carried: Sequence[IterArg], test: Region, body: Region) -> None:
    """Both regions have the same values as their arguments."""
    arguments = [each.argument for each in carried]
    head = f"scf.while ({_initialized(carried)}) : ({types(arguments)}) -> ({types(arguments)})"
    op = f"{head} {braced(test)} do {braced(body, arguments)}"
    builder().emit(op, [each.result for each in carried])
