"""Takes Python statements, and runs them now where their conditions are constant, or else as IR."""

import ast
import operator
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

from mlir_nvgpu.lang.errors import Misuse
from mlir_nvgpu.lang.frontend.control_flow import FLAGS, RESULT, RETURNED, SKIP, STOP
from mlir_nvgpu.lang.frontend.definitions import assigned_names, has_break
from mlir_nvgpu.lang.frontend.expressions import BINARY, Expressions
from mlir_nvgpu.lang.frontend.state import Scope, State
from mlir_nvgpu.lang.ir.builder import NeedsRunTime
from mlir_nvgpu.lang.ops.debugging import assert_that
from mlir_nvgpu.lang.ops.loops import IterationSpace, Loop, iteration_space
from mlir_nvgpu.lang.ops.teams import IsolatedScope
from mlir_nvgpu.lang.tile import Tile

# A loop that only computes constants becomes a run-time loop after this many iterations, or
# once it and the loops in it have made the second number.
_COMPILE_TIME_ITERATIONS, _NESTED_ITERATIONS = 1024, 16384


class Statements(Expressions):
    _iterations = 0  # on constants, of the outermost such loop and those in it

    @property
    def scope(self) -> Scope:
        return self.frames[-1].scope

    def run(self, statements: Sequence[ast.stmt]) -> None:
        for place, statement in enumerate(statements):
            if self.scope[SKIP] is not False:
                self._unless(SKIP, lambda rest=statements[place:]: self.run(rest))
                return
            self.at(statement)
            self.visit(statement)

    def _raise_flags(self, last: str) -> None:
        self.scope.update(dict.fromkeys(FLAGS[: FLAGS.index(last) + 1], True))

    def _unless(self, flag: str, action: Any) -> None:
        def proceed() -> None:
            self.scope.update(dict.fromkeys(FLAGS[FLAGS.index(flag) :], False))
            action()

        # Outside loops the only jump is a return.
        jump = flag if self.frames[-1].loops else RETURNED
        self.control.branch(self.scope[flag], lambda: self._raise_flags(jump), proceed)

    def assign(self, target: ast.expr, value: Any, into: dict[str, Any] | None = None) -> None:
        if isinstance(target, ast.Name):
            (self._owner(target.id) if into is None else into)[target.id] = value
        elif isinstance(target, ast.Tuple | ast.List):
            self.at(target)
            for part, item in zip(target.elts, _unpack(target.elts, value), strict=True):
                self.assign(part.value if isinstance(part, ast.Starred) else part, item, into)
        else:
            self._place(target)[1](value)

    def _owner(self, name: str) -> Scope:
        scope = self.scope
        if name in self.frames[-1].nonlocals:
            while name not in scope.variables:
                if scope.parent is None:
                    raise Misuse(f"{name} was captured from outside the kernel, and cannot change")
                scope = scope.parent
        return scope

    def _place(self, target: ast.expr) -> tuple[Any, Any]:
        """The functions that get and set an attribute or an item."""
        assert isinstance(target, ast.Attribute | ast.Subscript)
        owner = self.visit(target.value)
        if isinstance(target, ast.Attribute):
            key, get, put = target.attr, getattr, setattr
        else:
            key, get, put = self.visit(target.slice), operator.getitem, operator.setitem  # type: ignore[assignment]
        self.at(target)
        self.control.check_can_change(owner, is_item=put is not setattr)

        def store(value: Any) -> None:
            self.at(target)
            put(owner, key, value)

        return lambda: get(owner, key), store

    def _visit_Assign(self, node: ast.Assign) -> None:
        value = self.visit(node.value)
        for target in node.targets:
            self.assign(target, value)

    def _visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.assign(node.target, self.visit(node.value))

    def _visit_AugAssign(self, node: ast.AugAssign) -> None:
        target = node.target
        if isinstance(target, ast.Name):
            get, put = lambda: self.visit(target), lambda value: self.assign(target, value)
        else:
            get, put = self._place(target)
        old, operand = get(), self.visit(node.value)
        self.at(node)
        put(getattr(operator, "i" + BINARY[type(node.op)])(old, operand))

    def _visit_Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if isinstance(target, ast.Subscript):
                del self.visit(target.value)[self.visit(target.slice)]
            elif isinstance(target, ast.Name):
                self.visit(target)
                del self._owner(target.id)[target.id]
            else:
                raise Misuse("`del` takes only names and items in a kernel")

    def _visit_Expr(self, node: ast.Expr) -> None:
        if isinstance(node.value, ast.Call):
            self._visit_Call(node.value, is_read=False)
        else:
            self.visit(node.value)

    def _visit_Pass(self, node: ast.Pass) -> None:
        pass

    def _visit_Nonlocal(self, node: ast.Nonlocal) -> None:
        self.frames[-1].nonlocals.update(node.names)

    def _visit_Assert(self, node: ast.Assert) -> None:
        condition = (self.test if isinstance(node.test, ast.BoolOp) else self.visit)(node.test)
        if isinstance(condition, Tile) or not condition:
            message = self.visit(node.msg) if node.msg else ast.unparse(node.test)
            self.at(node)
            assert_that(condition, message, is_reached=not self.control.depth)

    def _visit_Raise(self, node: ast.Raise) -> None:
        error: Any = node.exc and self.visit(node.exc)
        self.at(node)
        if self.control.depth or error is None:
            raise Misuse("a running kernel cannot raise an exception; use `assert`")
        raise error

    def _visit_Return(self, node: ast.Return) -> None:
        self.scope[RESULT] = node.value and self.visit(node.value)
        self._raise_flags(RETURNED)

    def _visit_Break(self, node: ast.Break | ast.Continue) -> None:
        if not self.frames[-1].loops:
            raise Misuse("this cannot jump out of the grid or the role that it is in")
        self._raise_flags(STOP if isinstance(node, ast.Break) else SKIP)

    _visit_Continue = _visit_Break

    def _visit_If(self, node: ast.If) -> None:
        condition = self.test(node.test)
        self.at(node)
        self.control.branch(condition, lambda: self.run(node.body), lambda: self.run(node.orelse))

    def _iterate(self, node: ast.For | ast.While, item: Any) -> None:
        """One iteration. Afterwards, only the flag to stop tells of a jump."""
        frame = self.frames[-1]
        frame.loops += 1
        try:
            if isinstance(node, ast.For):
                self.assign(node.target, item)
                self.run(node.body)
            else:
                condition = self.test(node.test)
                self.at(node)
                paths = lambda: self.run(node.body), lambda: self._end_by_test(node)
                self.control.branch(condition, *paths)
        finally:
            frame.loops -= 1
        self.scope[SKIP] = False

    def _end_by_test(self, node: ast.While) -> None:
        self._raise_flags(STOP)
        self.scope[_ended_by_test(node)] = True

    def _iterate_on_constants(self, node: ast.For | ast.While, items: Iterable[Any]) -> int:
        """Runs iterations for as long as they need no code, and counts them."""
        count, may_emit = 0, self.builder.may_emit
        if may_emit:
            self._iterations = 0
        for item in islice(items, _COMPILE_TIME_ITERATIONS):
            self._iterations += 1
            if self._iterations > _NESTED_ITERATIONS:
                break
            state, depth = State(self.scopes), len(self.frames)
            self.builder.may_emit = False
            try:
                self._iterate(node, item)
            except NeedsRunTime:
                del self.frames[depth:], self.scopes[depth:]
                state.write(state.start)
                break
            finally:
                self.builder.may_emit = may_emit
            count += 1
            if self.scope[STOP] is not False:
                break
        self.at(node)
        return count

    def _loop(self, node: ast.For | ast.While, space: IterationSpace | None) -> None:
        self.control.loop(space, assigned_names(node), lambda item: self._iterate(node, item))

    def _end_loop(self, node: ast.For | ast.While, is_broken: Any) -> None:
        scope = self.scope
        scope[SKIP] = scope[STOP] = scope[RETURNED]
        if node.orelse:
            self.control.branch(is_broken, lambda: None, lambda: self.run(node.orelse))

    def _visit_For(self, node: ast.For) -> None:
        items = self.visit(node.iter)
        self.at(node)
        if isinstance(items, range) and self.builder.team:
            items = items[self._iterate_on_constants(node, items) :]
            if items and self.scope[STOP] is False:
                self._loop(node, iteration_space(items.start, items.stop, items.step))
        elif isinstance(items, Loop):
            self._loop(node, items.space)
        else:
            self.frames[-1].loops += 1
            try:
                for item in items:
                    self._unless(STOP, lambda item=item: self._iterate(node, item))
                    self.scope[SKIP] = False
                    if self.scope[STOP] is True:
                        break
            finally:
                self.frames[-1].loops -= 1
        self._end_loop(node, self.scope[STOP])

    def _visit_While(self, node: ast.While) -> None:
        scope, by_test = self.scope, _ended_by_test(node)
        scope[by_test] = False
        self._iterate_on_constants(node, range(_COMPILE_TIME_ITERATIONS))
        if scope[STOP] is False:
            self._loop(node, None)
        has_ended = scope.pop(by_test)
        if has_ended is False and not has_break(node):
            scope[RETURNED] = True
        self._end_loop(node, has_ended == 0 if node.orelse else True)

    def _visit_With(self, node: ast.With, first: int = 0) -> None:
        if first == len(node.items):
            return self.run(node.body)
        item, frame = node.items[first], self.frames[-1]
        manager = self.visit(item.context_expr)
        self.at(item.context_expr)

        def run_inside() -> None:
            site = self.builder.site
            with manager as value:
                if item.optional_vars:
                    self.assign(item.optional_vars, value)
                self._visit_With(node, first + 1)
                self.builder.site = site

        if not isinstance(manager, IsolatedScope):
            return run_inside()
        loops, frame.loops = frame.loops, 0
        try:
            self.control.isolate(manager.name, run_inside)
        finally:
            frame.loops = loops


def _ended_by_test(node: ast.While) -> str:
    """The flag that tells the end of a `while` from its `break`."""
    return f"<ended {node.lineno}>"


def _unpack(targets: list[ast.expr], value: Any) -> list[Any]:
    items = list(value)
    star = next((i for i, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
    if star is not None and len(items) >= len(targets) - 1:
        end = len(items) - len(targets) + star + 1
        items[star:end] = [items[star:end]]
    if len(items) != len(targets):
        raise Misuse(f"there are {len(items)} values to unpack into {len(targets)} names")
    return items
