"""Takes a call, and inlines the user's function, or runs a library's function as it is."""

import ast
import functools
import inspect
import types
from typing import Any

from mlir_nvgpu.compiler.diagnostics import Position
from mlir_nvgpu.lang import limits
from mlir_nvgpu.lang.errors import Misuse
from mlir_nvgpu.lang.frontend import overrides
from mlir_nvgpu.lang.frontend.captures import Captures
from mlir_nvgpu.lang.frontend.control_flow import FLAGS, RESULT
from mlir_nvgpu.lang.frontend.definitions import (
    Definition,
    FunctionNode,
    define,
    find_definition,
    is_library,
)
from mlir_nvgpu.lang.frontend.expressions import Frame
from mlir_nvgpu.lang.frontend.state import UNSET, Closure, Scope, Unusable
from mlir_nvgpu.lang.frontend.statements import Statements
from mlir_nvgpu.lang.ir.builder import Builder
from mlir_nvgpu.lang.ops import whole_axes

_Parameter = inspect.Parameter


class Interpreter(Statements):
    def __init__(self, builder: Builder, captures: Captures) -> None:
        super().__init__(builder, captures)
        self.callers: list[Position] = []

    def call(self, function: Any, arguments: list[Any], options: dict[str, Any]) -> Any:
        if isinstance(function, types.MethodType):
            if not is_library(getattr(function.__func__, "__module__", "builtins")):
                return self.call(function.__func__, [function.__self__, *arguments], options)
        elif isinstance(function, functools.partial):
            options = function.keywords | options
            return self.call(function.func, [*function.args, *arguments], options)
        elif isinstance(function, types.FunctionType):
            if not is_library(function.__module__):
                self.captures.entered.add(function.__module__)
                definition = find_definition(function)
                if isinstance(definition, Definition):
                    return self.inline(function, definition, arguments, options)
            function = whole_axes.form_for(function, arguments, options)
        elif hasattr(function, "__kernel_function__"):
            return self.call(function.__kernel_function__, arguments, options)
        elif function is getattr and arguments[1:]:
            self.captures.watch(arguments[1])
        elif function is next and self.control.depth:
            raise Misuse("`next` advances once, at compile time, so it cannot depend on run time")
        return overrides.replacement_for(function, arguments)(*arguments, **options)

    def inline(
        self,
        function: types.FunctionType,
        definition: Definition,
        arguments: list[Any],
        options: dict[str, Any],
    ) -> Any:
        self.captures.function(function)
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        signature = inspect.signature(function, follow_wrapped=False)
        frame = Frame(definition, Scope(), function.__globals__, cells)
        return self._enter(frame, signature.bind(*arguments, **options))

    def _enter(self, frame: Frame, bound: inspect.BoundArguments) -> Any:
        if len(self.frames) == limits.CALLS.most:
            raise Misuse(str(limits.CALLS))
        bound.apply_defaults()
        scope, node, site = frame.scope, frame.definition.node, self.builder.site
        scope.variables = frame.definition.variables | set(bound.arguments)
        scope.update(bound.arguments, **dict.fromkeys(FLAGS, False), **{RESULT: UNSET})
        del self.callers[len(self.frames) :]
        self.callers.append(site)
        self.frames.append(frame)
        self.scopes.append(scope)
        if isinstance(node, ast.Lambda):
            result = self.visit(node.body)
        else:
            self.run([*node.body, ast.copy_location(ast.Return(), node)])
            result = scope[RESULT]
        if isinstance(result, Unusable):
            self.at(node)
            raise result.error(RESULT)
        self.frames.pop()
        self.scopes.pop()
        self.builder.site = site
        return result

    def _close_over(self, node: FunctionNode) -> Closure:
        outer, signature = self.frames[-1], self._signature(node.args)
        parent = outer.scope
        if temporaries := self.temporaries():
            parent = Scope(temporaries)
            parent.parent = outer.scope

        def run(arguments: Any, options: Any) -> Any:
            frame = Frame(define(node, outer.definition.file), Scope(), outer.globals, outer.cells)
            frame.scope.parent = parent
            return self._enter(frame, signature.bind(*arguments, **options))

        return Closure(run, parent)

    def _signature(self, node: ast.arguments) -> inspect.Signature:
        positional = [*node.posonlyargs, *node.args]
        defaults = [*[None] * (len(positional) - len(node.defaults)), *node.defaults]
        rows: list[Any] = [
            (name, _Parameter.POSITIONAL_OR_KEYWORD, default)
            for name, default in zip(positional, defaults, strict=True)
        ]
        rows.append((node.vararg, _Parameter.VAR_POSITIONAL, None))
        rows += [
            (name, _Parameter.KEYWORD_ONLY, default)
            for name, default in zip(node.kwonlyargs, node.kw_defaults, strict=True)
        ]
        rows.append((node.kwarg, _Parameter.VAR_KEYWORD, None))
        return inspect.Signature(
            [
                _Parameter(name.arg, kind, default=self.visit(value) if value else _Parameter.empty)
                for name, kind, value in rows
                if name
            ]
        )

    def _visit_Lambda(self, node: ast.Lambda) -> Closure:
        return self._close_over(node)

    def _visit_FunctionDef(self, node: ast.FunctionDef) -> None:
        function = self._close_over(node)
        for decorator in reversed(node.decorator_list):
            function = self.call(self.visit(decorator), [function], {})
        self.scope[node.name] = function
