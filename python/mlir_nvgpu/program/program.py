"""A compiled module whose host functions can be called."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

from mlir_nvgpu.compiler.pipeline import Compilation, run_passes
from mlir_nvgpu.compiler.ptxas import Resources
from mlir_nvgpu.devices.device import Device
from mlir_nvgpu.emulator import Profile
from mlir_nvgpu.errors import CompileError
from mlir_nvgpu.program import interface
from mlir_nvgpu.program.function import Function
from mlir_nvgpu.program.host.engine import HostCode
from mlir_nvgpu.program.kernels import Kernels
from mlir_nvgpu.program.planner import SIMPLIFY_FOR_PLANS, plan_function


class Program:
    """A compiled module. `program["name"]` is one of its host functions."""

    def __init__(self, compilation: Compilation, choose_device: Callable[[], Device]) -> None:
        self._compilation = compilation
        self.arch = compilation.arch
        # Empty for a module that has only host code.
        self.ptx = compilation.ptx if compilation.has_kernels else ""
        with compilation.outlined() as module:
            self._kernels = Kernels(compilation, interface.read_kernels(module), choose_device)
            signatures = [interface.read_signature(op) for op in interface.host_functions(module)]
            run_passes(module, SIMPLIFY_FOR_PLANS)
            plans = [plan_function(op) for op in interface.host_functions(module)]
        host_code = None if all(plans) else HostCode(compilation)
        self._functions = {}
        for signature, plan in zip(signatures, plans, strict=True):
            body = plan or host_code
            assert body is not None
            self._functions[signature.name] = Function(signature, body, self._kernels)

    @property
    def device(self) -> Device:
        return self._kernels.device

    @property
    def cubin(self) -> bytes:
        return self._compilation.assembly.cubin

    @cached_property
    def sass(self) -> str:
        return self._compilation.assembly.sass()

    @cached_property
    def resources(self) -> dict[str, Resources]:
        """What each kernel uses, by the kernel's name."""
        reported = self._compilation.assembly.resources() if self.ptx else {}
        return {
            name: replace(reported[name], dynamic_shared_bytes=kernel.dynamic_shared_bytes)
            for name, kernel in self._kernels.interfaces.items()
            if name in reported
        }

    @property
    def profiles(self) -> list[Profile]:
        """With `profile=True`, one profile for each launch of the latest call."""
        return self._kernels.profiles

    def __getitem__(self, name: str) -> Function:
        if name not in self._functions:
            known = ", ".join(self._functions) or "none"
            raise KeyError(f"the program has no host function {name!r}; it has: {known}")
        function = self._functions[name]
        if function.signature.problem:
            raise CompileError(function.signature.problem)
        return function

    def __iter__(self) -> Iterator[str]:
        return iter(self._functions)
