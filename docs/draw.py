"""The pictures of the manual. Those of layouts come from the compiler's own tables."""

from collections.abc import Sequence
from html import escape
from itertools import pairwise
from typing import Literal

import numpy as np
from mlir_nvgpu import lang as nl
from mlir_nvgpu.dialects.nvgpu_hardware import mma_instructions
from mlir_nvgpu.drawing import Canvas, shade

Point = tuple[int, int]
BLUE, PINK, GREEN = (shade(number, 3, 86) for number in range(3))
GREY = "#e8e8e8"


class Diagram(Canvas):
    def label(self, x: int, y: int, text: str) -> None:
        """Lines of text whose middle is at (x, y)."""
        lines = text.splitlines()
        for number, line in enumerate(lines):
            base = y + 15 * number - 15 * len(lines) // 2 + 12
            place = f'x="{x}" y="{base}" text-anchor="middle" font-size="12"'
            self._add(f"<text {place}>{escape(line)}</text>", x + 4 * len(line), base + 4)

    def node(self, x: int, y: int, width: int, height: int, colour: str, text: str) -> None:
        self.box(x, y, width, height, colour)
        self.label(x + width // 2, y + height // 2, text)

    def arrow(self, *points: Point) -> None:
        """Its last stretch is upright or level."""
        before, tip = np.array(points[-2:])
        along = np.sign(tip - before)
        head = [tip, tip - 7 * along + 4 * along[::-1], tip - 7 * along - 4 * along[::-1]]
        line, corners = (" ".join(f"{x},{y}" for x, y in each) for each in (points, head))
        shaft = f'<polyline points="{line}" fill="none" stroke="black"/>'
        self._add(f'{shaft}<polygon points="{corners}"/>', *np.max(points, axis=0))


def flow() -> Diagram:
    diagram, width, step, high = Diagram(), 170, 70, 40
    ways_in = ["nv.ops", "linalg and a\ntransform script", "Python kernel", "MLIR text"]
    for x, name in zip((95, 0, 190, 380), ways_in, strict=True):
        diagram.node(x, step * (name != "nv.ops"), width, high, BLUE, name)
    for x in (130, 230):
        diagram.arrow((x, high), (x, step))
    for x in (85, 275, 420):
        diagram.arrow((x, step + high), (x, 2 * step))
    diagram.arrow((510, step + high), (510, 3 * step))
    diagram.node(0, 2 * step, 470, high, PINK, "nvgpu tile ops\nwhat a team does to matrices")
    diagram.arrow((275, 2 * step + high), (275, 3 * step))
    diagram.text(285, 2 * step + high + 7, "layouts, swizzles, barriers")
    diagram.node(0, 3 * step, 550, high, PINK, "nvgpu instruction ops\nwhat each thread does")
    for x, part in ((85, "host code"), (370, "kernels")):
        diagram.arrow((x, 3 * step + high), (x, 4 * step))
        diagram.text(x + 10, 3 * step + high + 7, part)
    diagram.node(0, 4 * step, width, high, GREY, "launch plan,\nor native code")
    diagram.node(190, 4 * step, 360, high, GREY, "NVVM, LLVM IR, PTX")
    diagram.arrow((275, 4 * step + high), (275, 5 * step))
    diagram.arrow((465, 4 * step + high), (465, 5 * step))
    diagram.text(285, 4 * step + high + 7, "PTX")
    diagram.text(475, 4 * step + high + 7, "ptxas, cubin")
    diagram.node(190, 5 * step, width, high, GREEN, "emulator")
    diagram.node(380, 5 * step, width, high, GREEN, "CUDA driver")
    below = 5 * step + high + 22
    for x in (275, 465):
        diagram.arrow((85, 4 * step + high), (85, below), (x, below), (x, 5 * step + high))
    diagram.text(95, below - 17, "launches")
    return diagram


def tiling() -> Diagram:
    """Block 5 of four by four tiles, in bands of two rows."""
    diagram, tile, thin, band, steps = Diagram(), 44, 22, 2, 6
    corner = steps * thin + 16
    for row, column in np.ndindex(4, 4):
        block = row // band * band * 4 + column * band + row % band
        colour = PINK if (row, column) == (1, 2) else GREY
        diagram.node(corner + column * tile, corner + row * tile, tile, tile, colour, str(block))
    for step, across in np.ndindex(steps, 4):
        near, far = step * thin, corner + across * tile
        diagram.box(near, far, thin, tile, BLUE if across == 1 else GREY)
        diagram.box(far, near, tile, thin, GREEN if across == 2 else GREY)
    diagram.arrow((6, corner + 66), (steps * thin - 6, corner + 66))
    diagram.arrow((corner + 110, 6), (corner + 110, steps * thin - 6))
    diagram.label(steps * thin // 2, corner - 12, "A")
    diagram.label(corner - 12, 12, "B")
    notes = {
        50: ["tile_reduction(k)", "  a block goes along A and B", "  in steps of k"],
        corner + 20: ["tile_result(m, n)", "  cuts the result into tiles"],
        corner + 100: ["map_to_blocks(warps, band=2)", "  gives each a block, in this order"],
    }
    for top, lines in notes.items():
        for number, line in enumerate(lines):
            diagram.text(corner + 4 * tile + 20, top + 15 * number, line)
    return diagram


def _ring_times(stages: int, steps: int, copy: int, product: int) -> list[Sequence[int]]:
    """When each step's copy starts and lands, and when its product starts and ends."""
    times: list[Sequence[int]] = []
    for step in range(steps):
        start = times[step - stages][3] if step >= stages else step * product // 4
        begin = max(start + copy, times[-1][3] if times else 0)
        times.append((start, start + copy, begin, begin + product))
    return times


def ring() -> Diagram:
    diagram, left, high, stages = Diagram(), 80, 26, 3
    consumers = (stages + 1) * (high + 4) + 14
    diagram.text(left, 0, "the producer fills a slot as soon as it is released")
    diagram.text(0, consumers + 5, "consumers")
    for slot in range(stages):
        diagram.text(0, (slot + 1) * (high + 4), f"slot {slot}")
    for step, times in enumerate(_ring_times(stages, steps=6, copy=110, product=88)):
        top = (step % stages + 1) * (high + 4) - 5
        phases = [(BLUE, f"fill {step}"), (GREY, ""), (PINK, f"read {step}")]
        for (start, end), (colour, name) in zip(pairwise(times), phases, strict=True):
            if end > start:
                diagram.node(left + start, top, end - start, high, colour, name)
        diagram.node(left + times[2], consumers, times[3] - times[2], high, PINK, f"dot {step}")
    diagram.text(left + 110, consumers + high + 6, "wait, multiply, release, with no gap")
    diagram.arrow((left + 560, consumers + high + 14), (left + 638, consumers + high + 14))
    diagram.text(left + 524, consumers + high + 6, "time")
    return diagram


def fragments() -> Canvas:
    canvas, width, height, left = Canvas(), 30, 16, 0
    mma = next(row for row in mma_instructions() if row.inputs == ("f16",) and row.k == 16)
    operands: dict[Literal["a", "b", "c"], str] = {"a": "A, MxK", "b": "B, KxN", "c": "C, MxN"}
    for operand, title in operands.items():
        places = mma.fragment(operand, "f32")
        canvas.text(left, 0, f"{title}: lane.element")
        for lane, element in np.ndindex(places.shape[:2]):
            row, column = places[lane, element]
            x, y = left + column * width, (row + 1) * height
            canvas.box(x, y, width, height, shade(lane % 4, 4, 88 - 10 * (lane // 4 % 2)))
            canvas.text(x + 2, y, f"{lane:2}.{element}")
        left += (int(places[..., 1].max()) + 1) * width + 12
    return canvas


def draw_pictures() -> dict[str, str]:
    """By their paths in docs/."""
    pictures = {draw.__name__: str(draw()) for draw in (flow, tiling, ring, fragments)}
    pictures["layout"] = nl.Layout.blocked((8, 8), run=8).svg()
    pictures["swizzle"] = nl.Swizzle(128).svg()
    return {f"pictures/{name}.svg": svg for name, svg in pictures.items()}
