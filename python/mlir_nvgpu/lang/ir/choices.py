"""Takes a kernel's IR, and gives the layouts and swizzles that the compiler chooses for it."""

import re
from typing import NamedTuple

from mlir_nvgpu.compiler.diagnostics import Diagnostics, Position, position_of
from mlir_nvgpu.compiler.operations import descendants, ir, run_passes
from mlir_nvgpu.compiler.source import Source
from mlir_nvgpu.lang.kinds import Shape

Steps = tuple[tuple[int, int], ...]


class Conversion(NamedTuple):
    position: Position
    shape: Shape
    source: Steps
    target: Steps
    cost: str


class Choices(NamedTuple):
    # For each tile, its line, and the steps of its layout or the width of its swizzle.
    tiles: list[tuple[int, Steps | int]]
    conversions: list[Conversion]


def _steps(tensor: ir.Type) -> Steps:
    steps = re.findall(r"\[(\d+), (\d+)\]", str(tensor))
    return tuple((int(row), int(column)) for row, column in steps)


def read_choices(source: Source) -> Choices:
    diagnostics, choices = Diagnostics(source), Choices([], [])
    with diagnostics.context():
        module = source.parse()
        run_passes(module, "canonicalize,nvgpu-choose-layouts{report}")
        costs = iter(re.findall(r"costs each thread (.*)", "\n".join(diagnostics.warnings)))
        for op in descendants(module.operation):
            position = position_of(op.location) or Position("", 0, 0)
            for tile in op.results:
                if isinstance(tile.type, ir.RankedTensorType):
                    choices.tiles.append((position.line, _steps(tile.type)))
                for width in re.findall(r"swizzle = (\d+)", str(tile.type)):
                    choices.tiles.append((position.line, int(width)))
            if op.name == "nvgpu.tile.convert_layout":
                before, after = op.operands[0].type, op.result.type
                layouts = _steps(before), _steps(after)
                choices.conversions.append(
                    Conversion(position, tuple(before.shape), *layouts, next(costs))
                )
    return choices
