"""Takes a Python expression, and gives a Python object if it is constant, or a run-time value."""

import ast
import builtins
import operator
import types
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from mlir_nvgpu.compiler.diagnostics import Position
from mlir_nvgpu.lang import limits
from mlir_nvgpu.lang.errors import Misuse
from mlir_nvgpu.lang.frontend import overrides
from mlir_nvgpu.lang.frontend.captures import Captures
from mlir_nvgpu.lang.frontend.control_flow import ControlFlow
from mlir_nvgpu.lang.frontend.definitions import Definition
from mlir_nvgpu.lang.frontend.overrides import truth
from mlir_nvgpu.lang.frontend.state import UNSET, Scope, Unusable
from mlir_nvgpu.lang.ir.builder import Builder
from mlir_nvgpu.lang.ops.debugging import formatted, joined
from mlir_nvgpu.lang.ops.memory.atomics import WITHOUT_RESULT

BINARY = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.MatMult: "matmul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
}
_UNARY: dict[type, Callable[[Any], Any]] = {
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
}
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: overrides.equals,
    ast.NotEq: overrides.differs,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: overrides.is_identical,
    ast.IsNot: lambda a, b: overrides.negate(overrides.is_identical(a, b)),
    ast.In: overrides.is_in,
    ast.NotIn: lambda value, values: overrides.negate(overrides.is_in(value, values)),
}


@dataclass
class Frame:
    """One call of a function."""

    definition: Definition
    scope: Scope
    globals: dict[str, Any]
    cells: dict[str, Any]  # what the function captured before the kernel was traced
    nonlocals: set[str] = field(default_factory=set)
    loops: int = 0  # around the statement that is running


class Expressions(ABC):
    def __init__(self, builder: Builder, captures: Captures) -> None:
        self.builder = builder
        self.captures = captures
        self.frames: list[Frame] = []
        self.scopes: list[Scope] = []
        self.control = ControlFlow(builder, self.scopes, captures.watch_container)
        # The variables of the comprehensions that are running, by their frames' depths.
        self._temporaries: list[tuple[int, dict[str, Any]]] = []
        self._steps = 0

    @abstractmethod
    def call(self, function: Any, arguments: list[Any], options: dict[str, Any]) -> Any: ...

    @abstractmethod
    def assign(self, target: ast.expr, value: Any, into: dict[str, Any] | None = None) -> None: ...

    def at(self, node: Any) -> None:
        """Makes `node` the place of the ops and the errors that follow."""
        file = self.frames[-1].definition.file
        self.builder.site = Position(file, node.lineno, node.col_offset + 1)

    def visit(self, node: ast.AST) -> Any:
        self._steps += 1
        if self._steps > limits.STEPS.most:
            raise Misuse(str(limits.STEPS))
        return getattr(self, "_visit_" + type(node).__name__)(node)

    def test(self, node: ast.expr) -> Any:
        """The truth of `node`. Its operands may then differ in type."""
        if isinstance(node, ast.BoolOp):
            return self._short_circuit(node, node.values, self.test)
        value = self.visit(node)
        self.at(node)
        return truth(value)

    def temporaries(self) -> dict[str, Any]:
        depth = len(self.frames)
        return {k: v for at, names in self._temporaries if at == depth for k, v in names.items()}

    def _visit_Constant(self, node: ast.Constant) -> Any:
        return node.value

    def _visit_Name(self, node: ast.Name) -> Any:
        frame, name = self.frames[-1], node.id
        scope: Scope | None = frame.scope
        value = self.temporaries().get(name, UNSET) if self._temporaries else UNSET
        while value is UNSET and scope is not None:
            value = scope.get(name, UNSET)
            if value is UNSET and name in scope.variables:
                self.at(node)
                raise Misuse(f"{name} is read before it is set")
            scope = scope.parent
        if value is UNSET and name in frame.cells:
            cell = frame.cells[name]
            value = self.captures.read(id(cell), lambda: cell.cell_contents)
        elif value is UNSET and name in frame.globals:
            value = self.captures.entry(frame.globals, frame.globals, name)
        elif value is UNSET:
            value = getattr(builtins, name, UNSET)
        if value is UNSET or isinstance(value, Unusable):
            self.at(node)
            raise Misuse(f"{name} is not defined") if value is UNSET else value.error(name)
        return value

    def _visit_Attribute(self, node: ast.Attribute) -> Any:
        owner = self.visit(node.value)
        self.at(node)
        return self.captures.attribute(owner, node.attr)

    def _visit_Subscript(self, node: ast.Subscript) -> Any:
        owner, key = self.visit(node.value), self.visit(node.slice)
        self.at(node)
        return owner[key]

    def _visit_Slice(self, node: ast.Slice) -> slice:
        return slice(*(part and self.visit(part) for part in (node.lower, node.upper, node.step)))

    def _visit_BinOp(self, node: ast.BinOp) -> Any:
        left, right = self.visit(node.left), self.visit(node.right)
        self.at(node)
        return getattr(operator, f"__{BINARY[type(node.op)]}__")(left, right)

    def _visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return overrides.negate(self.test(node.operand))
        operand = self.visit(node.operand)
        self.at(node)
        return _UNARY[type(node.op)](operand)

    def _visit_BoolOp(self, node: ast.BoolOp) -> Any:
        return self._short_circuit(node, node.values, self.visit)

    def _short_circuit(
        self, node: ast.BoolOp, operands: list[ast.expr], evaluate: Callable[[ast.expr], Any]
    ) -> Any:
        value = evaluate(operands[0])
        if len(operands) == 1:
            return value
        self.at(operands[0])
        paths = [lambda: self._short_circuit(node, operands[1:], evaluate), lambda: value]
        return self.control.branch(truth(value), *paths[:: 1 if type(node.op) is ast.And else -1])

    def _visit_Compare(self, node: ast.Compare) -> Any:
        def compare(left: Any, step: int) -> Any:
            right = self.visit(node.comparators[step])
            self.at(node)
            holds = _COMPARISONS[type(node.ops[step])](left, right)
            if step + 1 == len(node.ops):
                return holds
            return self.control.branch(
                truth(holds), lambda: compare(right, step + 1), lambda: holds
            )

        return compare(self.visit(node.left), 0)

    def _visit_IfExp(self, node: ast.IfExp) -> Any:
        condition = self.test(node.test)
        self.at(node)
        return self.control.branch(
            condition, lambda: self.visit(node.body), lambda: self.visit(node.orelse)
        )

    def _visit_NamedExpr(self, node: ast.NamedExpr) -> Any:
        self.assign(node.target, value := self.visit(node.value))
        return value

    def _items(self, nodes: list[ast.expr]) -> list[Any]:
        items = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                values = self.visit(node.value)
                self.at(node)
                items += list(values)
            else:
                items.append(self.visit(node))
        return items

    def _visit_Tuple(self, node: ast.Tuple) -> tuple[Any, ...]:
        return tuple(self._items(node.elts))

    def _visit_List(self, node: ast.List) -> list[Any]:
        return self._items(node.elts)

    def _visit_Set(self, node: ast.Set) -> set[Any]:
        return set(self._items(node.elts))

    def _visit_Dict(self, node: ast.Dict) -> dict[Any, Any]:
        entries: dict[Any, Any] = {}
        for key, value in zip(node.keys, node.values, strict=True):
            entries |= {self.visit(key): self.visit(value)} if key else self.visit(value)
        return entries

    def _comprehend(self, clauses: list[ast.comprehension], *parts: ast.expr) -> list[Any]:
        names: dict[str, Any] = {}

        def run(clause: ast.comprehension, *rest: ast.comprehension) -> Iterator[Any]:
            values = self.visit(clause.iter)
            self.at(clause.iter)
            for value in values:
                self.assign(clause.target, value, names)
                if not all(self.test(condition) for condition in clause.ifs):
                    continue
                if rest:
                    yield from run(*rest)
                else:
                    items = tuple([self.visit(part) for part in parts])
                    yield items if parts[1:] else items[0]

        self._temporaries.append((len(self.frames), names))
        try:
            return list(run(*clauses))
        finally:
            self._temporaries.pop()

    def _visit_ListComp(self, node: ast.ListComp) -> list[Any]:
        return self._comprehend(node.generators, node.elt)

    def _visit_GeneratorExp(self, node: ast.GeneratorExp) -> Iterator[Any]:
        return iter(self._comprehend(node.generators, node.elt))

    def _visit_SetComp(self, node: ast.SetComp) -> set[Any]:
        return set(self._comprehend(node.generators, node.elt))

    def _visit_DictComp(self, node: ast.DictComp) -> dict[Any, Any]:
        return dict(self._comprehend(node.generators, node.key, node.value))

    def _visit_JoinedStr(self, node: ast.JoinedStr) -> Any:
        return joined([self.visit(part) for part in node.values])

    def _visit_FormattedValue(self, node: ast.FormattedValue) -> Any:
        value = self.visit(node.value)
        spec = self.visit(node.format_spec) if node.format_spec else ""
        return formatted(value, chr(node.conversion) if node.conversion > 0 else None, spec)

    def _visit_Call(self, node: ast.Call, *, is_read: bool = True) -> Any:
        function, arguments = self.visit(node.func), self._items(node.args)
        if not is_read and isinstance(function, types.FunctionType):
            function = WITHOUT_RESULT.get(function, function)
        options: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.visit(keyword.value)
            options = dict(**options, **({keyword.arg: value} if keyword.arg else value))
        self.at(node)
        return self.call(function, arguments, options)
