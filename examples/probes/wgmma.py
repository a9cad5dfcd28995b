"""`warpgroup.mma` on tiles that TMA loads, added to an accumulator that the host deals out."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from mlir_nvgpu.dialects.nvgpu_hardware import WgmmaInstruction
from support import Array, compare

from probes import launcher, load_registers, shaped
from probes.elements import ELEMENTS
from probes.tma import AWAIT_BYTES, BARRIER, EXPECT_BYTES, SWIZZLES, Map


def deal(matrix: Array, run: int = 2) -> Array:
    """Each thread's share of a warpgroup's matrix, which holds `run` neighbours of a row."""
    # The axes are slab, warp, half, g for the rows, and step, t, neighbour for the columns.
    split = matrix.reshape(-1, 4, 2, 8, matrix.shape[1] // (4 * run), 4, run)
    return split.transpose(1, 3, 5, 0, 2, 4, 6).reshape(128, -1)


@dataclass(frozen=True)
class Tile:
    """A whole matrix in shared memory, as panels that are loaded a box at a time."""

    name: str
    element: str
    rows: int
    columns: int
    swizzle: int
    stacked: bool = False  # Its memref is panels x rows x width, and its type names the swizzle.

    @property
    def map(self) -> Map:
        box_rows = self.rows if self.rows <= 256 else self.rows // 2
        width = self.swizzle * 8 // ELEMENTS[self.element].bits
        return Map(self.element, (box_rows, width), self.swizzle)

    @property
    def bytes(self) -> int:
        return ELEMENTS[self.element].bytes(self.rows * self.columns)

    @property
    def descriptor(self) -> str:
        swizzle = f", swizzle = {SWIZZLES[self.swizzle]}" if self.stacked else ""
        return f"!nvgpu.warpgroup.descriptor<tensor = {self._view()}{swizzle}>"

    def load(self) -> str:
        """Starts the copies, and defines the descriptor `%<name>`."""
        x, tile_map = self.name, self.map
        box_rows, width = tile_map.box
        raw = f"memref<{self.bytes}xi8, 3>"
        view = self._view(self.columns // width, self.rows, width) if self.stacked else self._view()
        operands = f"%{x}_tile : {view}"
        if not self.stacked:
            operands = f"%{x}_tile, %{x}_matrix_map : {view}, {tile_map}"
        return f"""
          %{x}_shared = memref.alloc() : {raw}
          affine.for %column = 0 to {self.columns} step {width} {{
            affine.for %row = 0 to {self.rows} step {box_rows} {{
              %start = affine.apply affine_map<(row, column) ->
                  ((column floordiv {width} * {self.rows} + row) * {self.swizzle})>(%row, %column)
              %box = memref.view %{x}_shared[%start][] : {raw} to {tile_map.tile}
              nvgpu.tma.async.load %{x}_matrix_map[%column, %row], %landed[%c0] to %box,
                  predicate = %leader : {tile_map}, {BARRIER} -> {tile_map.tile}
            }}
          }}
          %{x}_tile = memref.view %{x}_shared[%c0][] : {raw} to {view}
          %{x} = nvgpu.warpgroup.generate.descriptor {operands} -> {self.descriptor}"""

    def _view(self, *shape: int) -> str:
        element = ELEMENTS[self.element].mlir
        return f"memref<{shaped(shape or (self.rows, self.columns), element)}, 3>"


@dataclass(frozen=True)
class WgmmaProbe:
    a: str
    b: str
    c: str
    m: int
    n: int
    k: int
    swizzle: int = 128
    a_major: str = "k"  # or "mn", or "registers"
    b_major: str = "k"  # or "mn"
    stacked: bool = False
    overwrites: bool = False  # Whether the op has the run-time flag.

    def function(self, name: str) -> str:
        a, c = ELEMENTS[self.a], ELEMENTS[self.c]
        tiles = [self._tile("b", self.b, self.n, self.b_major)]
        if self.a_major == "registers":
            row_bytes = a.bytes(self.m * self.k // 128)
            shape = (self.m // 32, self.k // 4)
            parameters = {"a_bytes": f"memref<?x{row_bytes}xi8>"}
            a_type = f"vector<{shaped(shape, a.mlir)}>"
            body = load_registers("a", shape, a.mlir, row_bytes)
        else:
            tiles.insert(0, self._tile("a", self.a, self.m, self.a_major))
            parameters, a_type, body = {}, tiles[0].descriptor, ""

        share, share_bytes = (self.m // 32, self.n // 4), c.bytes(self.m * self.n // 128)
        matrix = shaped((self.m, self.n), c.mlir)
        sums = f"!nvgpu.warpgroup.accumulator<fragmented = vector<{matrix}>>"
        parameters |= {f"{tile.name}_matrix": tile.map.tensor for tile in tiles}
        parameters |= {"c_bytes": f"memref<?x{share_bytes}xi8>", "out": f"memref<{matrix}>"}
        majors = {"transposeA": self.a_major, "transposeB": self.b_major}
        attributes = ", ".join(flag for flag, major in majors.items() if major == "mn")
        body += f"""
          %bytes = arith.constant {sum(tile.bytes for tile in tiles)} : index
          {EXPECT_BYTES}
          {"".join(tile.load() for tile in tiles)}
          {load_registers("c", share, c.mlir, share_bytes)}
          %sums = nvgpu.warpgroup.accumulator.from_vector %c
              : vector<{shaped(share, c.mlir)}> -> {sums}
          {AWAIT_BYTES}
          %d = nvgpu.warpgroup.mma %a, %b, %sums {", overwrite = %flag" if self.overwrites else ""}
              {{{attributes}}} : {a_type}, {tiles[-1].descriptor}, {sums} -> {sums}
          nvgpu.warpgroup.mma.store %d, %out : {sums} to memref<{matrix}>"""
        host = "".join(tile.map.create(f"{tile.name}_matrix") for tile in tiles)
        return launcher(name, parameters | {"flag": "i1"}, body, threads=128, host=host)

    def check(self, run: Callable[..., object], random: np.random.Generator) -> float:
        a_type, c_type = ELEMENTS[self.a], ELEMENTS[self.c]
        a = a_type.random(random, (self.m, self.k))
        b = ELEMENTS[self.b].random(random, (self.n, self.k))
        c = c_type.addends(random, (self.m, self.n))
        arguments = [a.T.copy() if self.a_major == "mn" else a]
        if self.a_major == "registers":
            arguments = [a_type.pack(deal(a, a_type.per_register))]
        arguments += [b.T.copy() if self.b_major == "mn" else b, c_type.pack(deal(c))]
        product = a.astype(np.float64) @ b.astype(np.float64).T
        errors = []
        for overwrite in (False, True) if self.overwrites else (False,):
            out = np.zeros_like(c)
            run(*arguments, out, overwrite)
            errors.append(compare(out, product if overwrite else product + c))
        return max(errors)

    def _tile(self, name: str, element: str, extent: int, major: str) -> Tile:
        rows, columns = (self.k, extent) if major == "mn" else (extent, self.k)
        return Tile(name, element, rows, columns, self.swizzle, self.stacked)


def wgmma_probes(instruction: WgmmaInstruction, swizzle: int) -> list[WgmmaProbe]:
    """Every type and major of one family, on tiles of two panels or more and two steps of K."""
    majors = ["k", "mn"] if instruction.mn_major else ["k"]
    k = instruction.k * max(2, swizzle // 16)
    inputs = instruction.inputs
    return [
        WgmmaProbe(a, b, c, 64, swizzle if b_major == "mn" else 16, k, swizzle, a_major, b_major)
        for a, b, c, a_major, b_major in itertools.product(
            inputs, inputs, instruction.accumulators, [*majors, "registers"], majors
        )
    ]
