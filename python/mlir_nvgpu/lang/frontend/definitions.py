"""Takes a Python function, and gives its syntax tree if the front end can read it."""

import ast
import functools
import linecache
import os
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from mlir_nvgpu.tables import Table

FunctionNode = ast.FunctionDef | ast.Lambda

_LIBRARIES = {*sys.stdlib_module_names, "numpy", "ml_dtypes"}
_SCOPES = (ast.FunctionDef, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_LEAVES = (ast.Name, ast.Constant, ast.expr_context, ast.operator)
_UNSUPPORTED = {
    **dict.fromkeys((ast.Try, ast.TryStar), "try"),
    **dict.fromkeys((ast.Import, ast.ImportFrom), "import"),
    **dict.fromkeys((ast.Yield, ast.YieldFrom), "yield"),
    **dict.fromkeys((ast.AsyncFunctionDef, ast.Await), "async"),
    ast.ClassDef: "class",
    ast.Global: "global",
    ast.Match: "match",
}
# The text of each file from when its latest kernel was defined, as it may be edited afterwards.
_texts: dict[str, list[str]] = {}
_first_texts: Table[tuple[str, types.CodeType], list[str]] = Table(4096)


class Definition(NamedTuple):
    node: FunctionNode
    file: str
    variables: frozenset[str]


class Unsupported(NamedTuple):
    node: Any
    keyword: str


def is_library(module: str | None) -> bool:
    name = module or ""
    return name.partition(".")[0] in _LIBRARIES or name.startswith("mlir_nvgpu.lang")


def remember_source(function: types.FunctionType) -> None:
    _texts[function.__code__.co_filename] = _read_file(function)
    _lines_of(function)


def _read_file(function: types.FunctionType) -> list[str]:
    file = function.__code__.co_filename
    linecache.checkcache(file)
    return linecache.getlines(file, function.__globals__)


def _lines_of(function: types.FunctionType) -> list[str]:
    """Its file as it was when this code was first met. A module that is reloaded has new code."""
    code = function.__code__
    known = _first_texts.get(key := (code.co_filename, code))
    return known or _first_texts.keep(key, _texts.get(code.co_filename) or _read_file(function))


def source_file(function: types.FunctionType) -> str:
    file = function.__code__.co_filename
    return file if file.startswith("<") else os.path.abspath(file)


def _children(node: ast.AST) -> list[ast.AST]:
    """A faster `ast.iter_child_nodes`, which leaves the most common nodes unopened."""
    if isinstance(node, _LEAVES):
        return []
    return [
        child
        for field in vars(node).values()
        for child in (field if type(field) is list else (field,))
        if isinstance(child, ast.AST)
    ]


def _own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes that are not inside a scope of their own."""
    pending = list(nodes)
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, _SCOPES):
            pending += _children(node)


@functools.lru_cache(maxsize=4096)
def assigned_names(node: ast.AST) -> tuple[str, ...]:
    """The variables that the inside of a function or of a loop sets."""
    names, shared = set(), set()
    for child in _own_nodes(_children(node)):
        if isinstance(child, ast.Name) and not isinstance(child.ctx, ast.Load):
            names.add(child.id)
        elif isinstance(child, ast.FunctionDef):
            names.add(child.name)
        elif isinstance(child, ast.Nonlocal):
            shared.update(child.names)
    return tuple(sorted(names - shared))


def has_break(loop: ast.While) -> bool:
    pending: list[ast.AST] = list(loop.body)
    while pending:
        if isinstance(node := pending.pop(), ast.Break):
            return True
        is_loop = isinstance(node, ast.For | ast.While)
        pending += node.orelse if is_loop else _children(node)  # type: ignore[attr-defined]
    return False


def define(node: FunctionNode, file: str) -> Definition:
    return Definition(node, file, frozenset(assigned_names(node)))


@functools.lru_cache(maxsize=64)
def _functions_by_line(text: str) -> dict[tuple[str, int], list[FunctionNode]]:
    found: dict[tuple[str, int], list[FunctionNode]] = {}
    pending: list[ast.AST] = [ast.parse(text)]
    has_lambdas = "lambda" in text
    while pending:
        node = pending.pop()
        if isinstance(node, ast.FunctionDef):
            first = node.decorator_list[0] if node.decorator_list else node
            found.setdefault((node.name, first.lineno), []).append(node)
        elif isinstance(node, ast.Lambda):
            found.setdefault(("<lambda>", node.lineno), []).append(node)
        if has_lambdas or not isinstance(node, ast.expr):
            pending += _children(node)
    return found


def _lambdas_of(code: types.CodeType, nodes: list[FunctionNode]) -> list[FunctionNode]:
    """Those whose body holds one of the instructions of `code`, the innermost first."""
    spans = [
        ((line, column), (last_line, last_column))
        for line, last_line, column, last_column in code.co_positions()
        if (line, column) != (last_line, last_column) and column is not None
    ]

    def holds_code(node: Any) -> bool:
        body = node.body
        first, last = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
        return any(first <= start and end <= last for start, end in spans)

    return sorted(filter(holds_code, nodes), key=lambda node: -node.col_offset)


def find_definition(function: types.FunctionType) -> Definition | Unsupported | None:
    """None if the function's source is not to be had."""
    code = function.__code__
    lines = _lines_of(function)
    try:
        nodes = _functions_by_line("".join(lines)).get((code.co_name, code.co_firstlineno), [])
    except SyntaxError:
        return None
    if len(nodes) > 1 and code.co_name == "<lambda>":
        nodes = _lambdas_of(code, nodes)[:1]
    if len(nodes) != 1:
        return None
    # `super()` works only in code that Python itself runs.
    if "__class__" in code.co_freevars:
        return Unsupported(nodes[0], "super")
    return _check(nodes[0], source_file(function))


@functools.lru_cache(maxsize=4096)
def _check(node: FunctionNode, file: str) -> Definition | Unsupported:
    nodes: list[ast.AST] = [node]
    for child in nodes:
        nodes += _children(child)
        if type(child) in _UNSUPPORTED:
            return Unsupported(child, _UNSUPPORTED[type(child)])
    return define(node, file)
