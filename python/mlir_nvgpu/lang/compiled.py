"""One variant of a kernel: compiled, or found in the cache, and ready to launch."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

from mlir_nvgpu import ir
from mlir_nvgpu.arrays.array import Array
from mlir_nvgpu.arrays.types import MemRefType, ScalarType
from mlir_nvgpu.compiler.diagnostics import Diagnostics, Position, position_of
from mlir_nvgpu.compiler.operations import descendants, run_passes
from mlir_nvgpu.compiler.pipeline import Compilation
from mlir_nvgpu.compiler.source import Source
from mlir_nvgpu.lang.frontend.tracing import Trace
from mlir_nvgpu.lang.kinds import DType, element_type
from mlir_nvgpu.lang.ops.layouts import Layout, Swizzle
from mlir_nvgpu.launch.replay.recording import Trail
from mlir_nvgpu.program.options import Options
from mlir_nvgpu.program.program import Description, Program


class Conversion(NamedTuple):
    """A place where a tile moves from one layout to another."""

    position: Position
    shape: tuple[int, ...]
    source: Layout
    target: Layout
    cost: str

    def __str__(self) -> str:
        return f"{self.position}: a tile of {self.shape} costs each thread {self.cost}"


def _layout(text: object) -> Layout:
    steps = re.findall(r"\[(\d+), (\d+)\]", str(text))
    return Layout(tuple((int(row), int(column)) for row, column in steps))


def _as_python_sees(value_type: Any, dtype: DType) -> Any:
    name = f"{'u' * (dtype.kind == 'u')}{element_type(dtype)}"
    return (
        replace(value_type, element=name)
        if isinstance(value_type, MemRefType)
        else ScalarType(name)
    )


class Compiled(Program):
    """Has all that a `Program` has, such as `ptx`, `sass` and `resources`, and its `mlir`."""

    def __init__(self, trace: Trace, arch: str, options: Options) -> None:
        self.mlir = trace.mlir
        self.is_current = trace.captures.are_current
        self.parameter_names = trace.parameter_names
        self._counted_clusters = trace.counted_clusters
        self._source = Source(trace.mlir.encode())
        compilation = Compilation(self._source, arch)
        description = Description.of(compilation)
        [signature] = description.signatures
        self.contract = signature.contract
        seen = [*map(_as_python_sees, signature.parameters, trace.parameters)]
        signature = replace(
            signature,
            parameters=(*seen, *signature.parameters[len(seen) :]),
            results=tuple(map(_as_python_sees, signature.results, trace.results)),
            parameter_names=trace.parameter_names,
        )
        choose = partial(options.choose_device, arch)
        super().__init__(compilation, choose, description._replace(signatures=[signature]))
        self._function = self[trace.name]

    def launch(self, values: list[Any], arrays: Mapping[int, Array]) -> tuple[Any, Trail | None]:
        """As `Function.call`."""
        counts = [self._kernels.device.multiprocessors_in(n) for n in self._counted_clusters]
        return self._function.call([*values, *counts], arrays)

    @property
    def conversions(self) -> list[Conversion]:
        """The changes of layout that remain, with what each costs."""
        return self._choices[0]

    def layouts(self, line: int) -> list[Layout | Swizzle]:
        """What the compiler chose for the tiles that a line of the source makes."""
        return list(dict.fromkeys(choice for at, choice in self._choices[1] if at == line))

    @cached_property
    def _choices(self) -> tuple[list[Conversion], list[tuple[int, Layout | Swizzle]]]:
        diagnostics, conversions = Diagnostics(self._source), []
        chosen: list[tuple[int, Layout | Swizzle]] = []
        with diagnostics.context():
            module = self._source.parse()
            run_passes(module, "canonicalize,nvgpu-choose-layouts{report}")
            costs = iter(re.findall(r"costs each thread (.*)", "\n".join(diagnostics.warnings)))
            for op in descendants(module.operation):
                position = position_of(op.location) or Position("", 0, 0)
                for tile in op.results:
                    if isinstance(tile.type, ir.RankedTensorType):
                        chosen.append((position.line, _layout(tile.type)))
                    for width in re.findall(r"swizzle = (\d+)", str(tile.type)):
                        chosen.append((position.line, Swizzle(int(width))))
                if op.name == "nvgpu.tile.convert_layout":
                    source, target = op.operands[0].type, op.result.type
                    layouts = _layout(source), _layout(target)
                    conversions.append(
                        Conversion(position, tuple(source.shape), *layouts, next(costs))
                    )
        return conversions, chosen
