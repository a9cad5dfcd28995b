"""A PTX file that has been read, and the launch of its kernels."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

from mlir_nvgpu._mlir_libs._emulator import launch
from mlir_nvgpu.emulator.findings import describe
from mlir_nvgpu.emulator.limits import Dim3, check_launch, check_state, choose_cluster
from mlir_nvgpu.emulator.linker import Linked, link
from mlir_nvgpu.emulator.memory import SHARED_START, Allocation, GlobalVariables
from mlir_nvgpu.emulator.profile import Profile
from mlir_nvgpu.emulator.reader import read_unit
from mlir_nvgpu.emulator.source import Source
from mlir_nvgpu.emulator.syntax import Function, Unit, lay_out_parameters


class Outcome(NamedTuple):
    output: str  # what the kernel printed
    profile: Profile | None


class Module:
    """Checks the syntax at once. Each kernel's names and instructions wait for its first launch."""

    def __init__(self, ptx: str) -> None:
        source = Source(ptx)
        unit = read_unit(source)
        variables = GlobalVariables(unit)
        self.kernels = {
            name: Kernel(source, unit, function, variables)
            for name, function in unit.functions.items()
            if function.is_kernel and function.body is not None
        }


class Kernel:
    def __init__(
        self, source: Source, unit: Unit, function: Function, variables: GlobalVariables
    ) -> None:
        self.name = function.name
        self.parameters = lay_out_parameters(function.parameters)
        self._source, self._unit, self._function = source, unit, function
        self._variables = variables

    def link(self) -> None:
        """Raises now any `CompileError` that the first launch would."""
        _ = self._linked

    def launch(
        self,
        params: bytes,
        *,
        grid: Dim3,
        block: Dim3,
        cluster: Dim3 | None = None,
        shared_bytes: int = 0,
        allocations: Iterable[Allocation] = (),
        check: bool = True,
        exact: bool = False,
        profile: bool = False,
        starts_early: bool = False,
    ) -> Outcome:
        """Runs to the end. The kernel can reach `allocations`, which are in host memory."""
        expected = sum(self.parameters[-1][1:]) if self.parameters else 0
        if len(params) != expected:
            raise ValueError(f"{self.name} takes {expected} bytes of parameters, not {len(params)}")
        linked = self._linked
        shared_end = linked.shared.end(shared_bytes)
        function = self._function
        check_launch(function, self._unit.target, grid, block, cluster, shared_end - SHARED_START)
        cluster = choose_cluster(function, cluster)
        check_state(function, block, cluster, linked.thread_bytes)
        found, printed, counters = launch(
            linked.code,
            sm=self._unit.target,
            grid=grid,
            block=block,
            cluster=cluster,
            shared_start=SHARED_START,
            dynamic_shared_bytes=shared_bytes,
            shared_end=shared_end,
            registers_per_thread=max(function.directives.get("maxnreg", ()), default=0),
            params=params,
            allocations=sorted([*allocations, *self._variables.allocations()]),
            check=check,
            exact=exact,
            profile=profile,
            starts_early=starts_early,
        )
        output = printed.decode(errors="replace")
        if found is not None:
            finding = describe(found, self._source, linked)
            finding.output = output
            raise finding
        if counters is None:
            return Outcome(output, None)
        locations = map(self._source.location, linked.origins)
        return Outcome(output, Profile(self.name, zip(locations, counters, strict=False)))

    @functools.cached_property
    def _linked(self) -> Linked:
        return link(self._source, self._unit, self._function, self._variables)
