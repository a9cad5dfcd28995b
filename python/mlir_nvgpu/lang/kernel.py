"""`@kernel`: a function that is compiled for each kind of call that it gets."""

import functools
import inspect
import types
from collections.abc import Callable
from dataclasses import replace
from typing import Any, overload

from mlir_nvgpu.compiler.targets import DEFAULT_ARCH, canonical_arch
from mlir_nvgpu.devices.scripts import MISSED
from mlir_nvgpu.devices.selection import Options, default_arch, gpu_of
from mlir_nvgpu.devices.tables import Table
from mlir_nvgpu.emulator import Profile
from mlir_nvgpu.errors import KernelError
from mlir_nvgpu.lang.builder import Misuse
from mlir_nvgpu.lang.compiled import Compiled
from mlir_nvgpu.lang.definitions import remember_source
from mlir_nvgpu.lang.parameters import Parameter, constant_key
from mlir_nvgpu.lang.tracing import refusal, start_of, trace
from mlir_nvgpu.program.replays import Replays

_KEPT_VARIANTS = 1024


class Kernel:
    """Calling it launches its grids. Parameters after `*` are compile-time constants."""

    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        if not isinstance(function, types.FunctionType):
            raise TypeError(f"@kernel goes on a function, not on {type(function).__name__}")
        functools.update_wrapper(self, function)
        self.__kernel_function__ = function
        self._options = options
        self._signature = inspect.signature(function, follow_wrapped=False, eval_str=True)
        self._parameters: list[Parameter] = []
        self._compiled: Table[Any, Compiled] = Table(_KEPT_VARIANTS)
        self._replays = Replays()
        self._siblings = {options: self}
        try:
            for each in self._signature.parameters.values():
                if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                    raise Misuse(f"a kernel names each of its parameters, so it cannot take {each}")
                if each.kind != each.KEYWORD_ONLY:
                    self._parameters.append(Parameter.annotated(each.name, each.annotation))
        except Misuse as error:
            raise refusal(str(error), start_of(function)) from None
        self._constants = self._signature.parameters.keys() - {p.name for p in self._parameters}

    def options(self, **changes: Any) -> "Kernel":
        """The same kernel with other `arch`, `device`, `check`, `exact` or `profile`."""
        options = replace(self._options, **changes)
        if options not in self._siblings:
            self._siblings[options] = sibling = Kernel(self.__kernel_function__, options)
            sibling._siblings = self._siblings
        return self._siblings[options]

    def compile(self, *arguments: Any, **constants: Any) -> Compiled:
        """What a call with these arguments would run."""
        return self._prepare(arguments, constants)[0]

    def __call__(self, *arguments: Any, **constants: Any) -> Any:
        try:
            settings = (*constants, *map(constant_key, constants.values())) if constants else ()
        except TypeError:
            settings = None  # No call with such a constant gets as far as a replay.
        results = self._replays.run(arguments, settings)
        if results is not MISSED:
            return results
        compiled, values, arrays = self._prepare(arguments, constants)
        try:
            results, trail = compiled.launch(values, arrays)
        except KernelError as error:
            if error.kind == "assertion":
                shapes = ", ".join(str(array.shape) for array in arrays.values())
                error.message += f"\nnote: the arrays' shapes are {shapes}"
            raise
        if len(arguments) == len(self._parameters):
            origins = [position for position, each in enumerate(arguments) if each is not None]
            self._replays.learn(trail, origins, arguments, settings, compiled.is_current)
        return results

    def profile(self, *arguments: Any, **constants: Any) -> list[Profile]:
        """Runs the call on the emulator, and gives the profile of each launch."""
        kernel = self.options(device="emulator", profile=True)
        compiled, values, arrays = kernel._prepare(arguments, constants)
        compiled.launch(values, arrays)
        return compiled.profiles

    def _prepare(
        self, arguments: Any, constants: Any
    ) -> tuple[Compiled, list[Any], dict[int, Any]]:
        function = self.__kernel_function__
        if len(arguments) != len(self._parameters) or not constants.keys() <= self._constants:
            arguments, constants = self._bind(arguments, constants)
        specs, arrays, keys, device = [], {}, [], self._options.device
        values: list[Any] = []
        name = ""
        try:
            for parameter, value in zip(self._parameters, arguments, strict=True):
                name = parameter.name
                spec, array = parameter.specialize(value)
                specs.append(spec)
                if array is not None:
                    arrays[len(values)] = array
                    if array.on_gpu and device in ("auto", "cuda"):
                        device = gpu_of(value)
                if spec is not None:
                    values.append(value)
            for name, value in sorted(constants.items()):
                keys.append((name, constant_key(value)))
        except (TypeError, ValueError, Misuse) as error:
            kind = ValueError if isinstance(error, ValueError) else TypeError
            raise kind(f"argument {name} of {function.__name__}: {error}") from None
        compiled = self._compiled.get(key := (device, *specs, *keys))
        if compiled is None or not compiled.is_current():
            self._bind(arguments, constants)
            options = replace(self._options, device=device)
            arch = options.arch or default_arch("emulator" if options.profile else device)
            arch = canonical_arch(arch or DEFAULT_ARCH)
            variables = {
                each.name: spec for each, spec in zip(self._parameters, specs, strict=True)
            }
            if compiled is not None:
                self._replays.clear()
            compiled = Compiled(trace(function, variables, constants, arch), arch, options)
            self._compiled.keep(key, compiled)
        return compiled, values, arrays

    def _bind(self, arguments: Any, constants: Any) -> tuple[Any, Any]:
        try:
            bound = self._signature.bind(*arguments, **constants)
        except TypeError as error:
            raise TypeError(f"{self.__kernel_function__.__name__}: {error}") from None
        given = {name: value for name, value in constants.items() if name in self._constants}
        bound.apply_defaults()
        return bound.args, given

    def __repr__(self) -> str:
        return f"<kernel {self.__kernel_function__.__name__}{self._signature}>"


@overload
def kernel(function: Callable[..., Any], /) -> Kernel: ...
@overload
def kernel(**options: Any) -> Callable[[Callable[..., Any]], Kernel]: ...
def kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Marks a function as a kernel. `@kernel(arch="sm_80")` also sets its `Options`."""
    if function is None:
        return functools.partial(kernel, **options)
    marked = Kernel(function, Options(**options))
    remember_source(marked.__kernel_function__)
    return marked
