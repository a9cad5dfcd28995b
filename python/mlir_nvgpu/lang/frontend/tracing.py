"""From a kernel's function, and what it is compiled for, to a module of IR."""

import linecache
import re
import types
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from mlir_nvgpu.arrays.storage import Storage
from mlir_nvgpu.compiler.diagnostics import Position, show
from mlir_nvgpu.errors import CompileError
from mlir_nvgpu.lang.frontend.captures import Captures
from mlir_nvgpu.lang.frontend.definitions import Unsupported, find_definition, source_file
from mlir_nvgpu.lang.frontend.interpreter import Interpreter
from mlir_nvgpu.lang.frontend.untraced import watch_untraced_reads
from mlir_nvgpu.lang.ir import builder
from mlir_nvgpu.lang.ir.builder import Builder, Misuse
from mlir_nvgpu.lang.kinds import DType, Kind
from mlir_nvgpu.lang.ops.arrays import Array
from mlir_nvgpu.lang.ops.casts import as_tile
from mlir_nvgpu.lang.ops.windows import Memory
from mlir_nvgpu.lang.tile import Tile, is_number


class Trace(NamedTuple):
    name: str
    mlir: str
    captures: Captures
    # IR has no signs, and holds booleans as bytes, so these are the dtypes that Python sees.
    parameters: tuple[DType, ...]
    results: tuple[DType, ...]
    counted_clusters: tuple[int, ...]  # the `cluster` of each `nl.multiprocessors`
    parameter_names: tuple[str, ...]


class SameAs(NamedTuple):
    """In place of a `Storage`, for an argument that is the very array of an earlier parameter."""

    parameter: str


Spec = Storage | SameAs | Kind | None


def refusal(message: str, site: Position, notes: Any = ()) -> CompileError:
    lines = []
    for position, text in [(site, f"error: {message}"), *((at, f"note: {n}") for at, n in notes)]:
        headline, *rest = text.split("\n")
        source = linecache.getline(position.file, position.line).rstrip()
        lines += [*show(position, headline, source), *rest]
    return CompileError("\n".join(lines))


def start_of(function: types.FunctionType) -> Position:
    return Position(source_file(function), function.__code__.co_firstlineno, 1)


def trace(
    function: types.FunctionType,
    variables: Mapping[str, Spec],
    constants: Mapping[str, Any],
    arch: str,
) -> Trace:
    b, captures = Builder(arch, start_of(function)), Captures()
    interpreter = Interpreter(b, captures)
    token = builder.active.set(b)
    try:
        return _trace(function, variables, constants, interpreter)
    except Exception as error:
        depth = len(interpreter.frames)
        calls = [(site, "called from here") for site in reversed(interpreter.callers[1:depth])]
        if isinstance(error, Misuse):
            raise refusal(str(error), b.site, [*error.notes, *calls[:4]]) from None
        if isinstance(error, RecursionError):
            rule = "expressions, calls and control flow nest deeper here than Python's stack allows"
            raise refusal(f"{rule}; use a loop, or name the parts", b.site, calls[:4]) from None
        raise refusal(f"{type(error).__name__}: {error}", b.site, calls[:4]) from error
    finally:
        builder.active.reset(token)


def _trace(
    function: types.FunctionType,
    variables: Mapping[str, Spec],
    constants: Mapping[str, Any],
    interpreter: Interpreter,
) -> Trace:
    b, captures, definition = interpreter.builder, interpreter.captures, find_definition(function)
    if definition is None:
        raise Misuse(
            f"the source of {function.__name__} cannot be found; define it in a file or a notebook"
        )
    if isinstance(definition, Unsupported):
        b.site = b.site._replace(line=definition.node.lineno, column=definition.node.col_offset + 1)
        raise Misuse(
            f"a kernel cannot use `{definition.keyword}`; a function that it calls can, and then "
            "runs as plain Python"
        )
    declared, dtypes = {}, []
    values: dict[str, Any] = {}
    for parameter, spec in variables.items():
        name = b.fresh()
        if isinstance(spec, SameAs):
            values[parameter] = values[spec.parameter]
            spec = values[parameter].memory.storage
        elif isinstance(spec, Storage):
            values[parameter] = Array.of(Memory.of_argument(parameter, name, spec))
        else:
            values[parameter] = spec and Tile(name, spec)
        if spec is not None:
            declared[parameter] = f"{name}: {spec.ir}"
            dtypes.append(spec.dtype)
    captures.watch(tuple(constants.values()))
    returned = interpreter.inline(function, definition, [*values.values()], dict(constants))
    if not captures.are_current():
        raise Misuse(
            "the kernel changes an object that it captured, or a list that run-time control flow "
            "has copied; change a copy that the kernel makes for itself"
        )
    watch_untraced_reads(captures, function)
    results = [] if returned is None else returned if isinstance(returned, tuple) else [returned]
    names, result_types, result_dtypes = (
        zip(*map(_result, results), strict=True) if results else ((), (), ())
    )
    b.emit(f"func.return {', '.join(names)} : {', '.join(result_types)}".rstrip(": "))
    given = tuple(declared)
    parameters = [declared[each] + _attributes(b, each, variables[each], given) for each in given]
    parameters += [f"{name}: i64" for name in b.multiprocessors.values()]
    symbol = re.sub(r"\W", "_", function.__name__, flags=re.ASCII)
    head = f"func.func @{symbol}({', '.join(parameters)}) -> ({', '.join(result_types)})"
    body = f"{head} {b.regions[0].text()} {b.location()}\n"
    mlir = b.location_aliases() + body
    interface = tuple(dtypes), result_dtypes, tuple(b.multiprocessors), given
    return Trace(symbol, mlir, captures, *interface)


def _attributes(b: Builder, parameter: str, spec: Spec, given: tuple[str, ...]) -> str:
    """The compiler orders a team's accesses to one array, and takes any two to lie apart."""

    def positions(names: Iterable[str]) -> str:
        listed = ", ".join(str(given.index(name)) for name in names)
        return f"array<i64: {listed}>" if listed else "array<i64>"

    attributes = ["nvgpu.aligned_rows"] * (isinstance(spec, Storage) and spec.is_aligned)
    if isinstance(spec, SameAs):
        attributes.append(f"nvgpu.same = {positions([spec.parameter])}")
        attributes += ["nvgpu.written"] * (spec.parameter in b.written)
    if parameter in b.written:
        earlier = given[: given.index(parameter)]
        others = (each for each in given if each in earlier or each not in b.written)
        apart = positions(each for each in others if each in b.accessed)
        attributes += "nvgpu.written", f"nvgpu.disjoint = {apart}"
    return f" {{{', '.join(attributes)}}}" if attributes else ""


def _result(value: Any) -> tuple[str, str, DType]:
    if isinstance(value, Array) and value.axes == tuple(range(len(value.fixed))):
        return value.memory.name, value.memory.type, value.dtype
    if not is_number(value):
        raise Misuse(f"a kernel returns whole arrays and numbers, not {value!r}")
    scalar = as_tile(value)
    return scalar.name, scalar.kind.ir, scalar.dtype
