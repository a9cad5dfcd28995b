"""Takes a kernel's IR, and gives the layouts and swizzles that the compiler chooses for it."""

import re
from typing import Any, NamedTuple

from mlir_nvgpu.compiler.diagnostics import Diagnostics, Position, position_of
from mlir_nvgpu.compiler.operations import descendants, ir, run_passes
from mlir_nvgpu.compiler.source import Source
from mlir_nvgpu.lang.kinds import Shape

Steps = tuple[tuple[int, int], ...]


class Conversion(NamedTuple):
    position: Position
    shape: Shape
    source: Steps | None
    target: Steps | None
    cost: str


class Choices(NamedTuple):
    # For each tile, its line, and the steps of its layout or the width of its swizzle.
    tiles: list[tuple[int, Steps | int]]
    conversions: list[Conversion]


def _steps(tensor: Any) -> Steps | None:
    """None unless it is a matrix whose threads are told apart by bits."""
    steps = [
        (int(row) << bit, int(column) << bit)
        for row, column, parts in re.findall(r"\[(\d+), (\d+)\](?: \* (\d+))?", str(tensor))
        for bit in range((int(parts or 2) - 1).bit_length())
    ]
    is_binary = all(sum(step).bit_count() <= 1 for step in steps) and len(steps) <= 10
    return tuple(steps) if tensor.rank == 2 and is_binary else None


def read_choices(source: Source) -> Choices:
    diagnostics, choices = Diagnostics(source), Choices([], [])
    with diagnostics.context():
        module = source.parse()
        run_passes(module, "canonicalize,nvgpu-choose-layouts{report}")
        for op in descendants(module.operation):
            position = position_of(op.location) or Position("", 0, 0)
            for tile in op.results:
                is_in_registers = isinstance(tile.type, ir.RankedTensorType)
                if is_in_registers and (steps := _steps(tile.type)) is not None:
                    choices.tiles.append((position.line, steps))
                for width in re.findall(r"swizzle = (\d+)", str(tile.type)):
                    choices.tiles.append((position.line, int(width)))
            if "nvgpu.cost" in op.attributes:
                before, after = op.operands[0].type, op.result.type
                cost = ir.StringAttr(op.attributes["nvgpu.cost"]).value
                choices.conversions.append(
                    Conversion(position, tuple(after.shape), _steps(before), _steps(after), cost)
                )
    return choices
