"""Two GEMMs in nothing but upstream's syntax, at any length of code and any number of kernels.

Each computes f32 C = A B from f16, in tiles of 128x128. A block computes `tiles` of them, each with
its own copy of the code.
"""

import re
from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple

M, K = 256, 512
_CONSTANTS = (0, 1, 2, 3, 4, 8, 16, 32, 64, 128, 32768, K // 64, K // 32)
_SHARED = "#gpu.address_space<workgroup>"


def _apply(name: str, expression: str, **values: str) -> str:
    values = {key: value for key, value in values.items() if key in re.findall(r"\w+", expression)}
    names, operands = ", ".join(values), ", ".join(values.values())
    return f"{name} = affine.apply affine_map<({names}) -> ({expression})>({operands})"


def _tensor_map(rows: int) -> str:
    options = "swizzle = swizzle_128b, l2promo = none, oob = zero, interleave = none"
    return f"!nvgpu.tensormap.descriptor<tensor = memref<{rows}x64xf16, 3>, {options}>"


def _hopper_tile(n: int) -> Iterator[str]:
    """TMA fills four stages, and one warpgroup multiplies them with wgmma."""
    barriers = f"!nvgpu.mbarrier.group<memorySpace = {_SHARED}, num_barriers = 4>"
    sums = "!nvgpu.warpgroup.accumulator<fragmented = vector<128x128xf32>>"
    a, b = (
        f"!nvgpu.warpgroup.descriptor<tensor = memref<{shape}xf16, 3>>"
        for shape in ("128x64", "64x128")
    )

    def view(name: str, offset: int, shape: str) -> Iterator[str]:
        yield _apply(f"{name}_at", f"s * 32768 + {offset}", s="%stage")
        yield f"{name} = memref.view %shared[{name}_at][] : memref<?xi8, {_SHARED}> to"
        yield f"  memref<{shape}xf16, {_SHARED}>"

    def fill(step: str) -> Iterator[str]:
        yield _apply("%k", "s * 64", s=step)
        yield "%right = arith.addi %left, %c64 : index"
        yield f"nvgpu.mbarrier.arrive.expect_tx %full[%stage], %c32768 : {barriers}"
        for offset, rows, source in (
            (0, 128, "%a_map[%k, %top]"),
            (16384, 64, "%b_map[%left, %k]"),
            (24576, 64, "%b_map[%right, %k]"),
        ):
            yield from view(f"%box{offset}", offset, f"{rows}x64")
            yield f"nvgpu.tma.async.load {source}, %full[%stage] to %box{offset} :"
            yield f"  {_tensor_map(rows)}, {barriers} -> memref<{rows}x64xf16, {_SHARED}>"

    yield "scf.if %leader { scf.for %stage = %c0 to %c4 step %c1 {"
    yield from fill("%stage")
    yield "} }"
    yield f"%zeros = nvgpu.warpgroup.mma.init.accumulator -> {sums}"
    yield f"%sums = scf.for %step = %c0 to %c{K // 64} step %c1 iter_args(%old = %zeros)"
    yield f"  -> {sums} {{"
    yield "%stage = arith.remui %step, %c4 : index"
    yield "%odd = arith.cmpi uge, %step, %c4 : index"
    yield f"nvgpu.mbarrier.try_wait.parity %full[%stage], %odd, %c32768 : {barriers}"
    for name, offset, shape, rows, result in (
        ("a", 0, "128x64", 128, a),
        ("b", 16384, "64x128", 64, b),
    ):
        yield from view(f"%{name}_tile", offset, shape)
        yield f"%{name}_operand = nvgpu.warpgroup.generate.descriptor %{name}_tile, %{name}_map :"
        yield f"  memref<{shape}xf16, {_SHARED}>, {_tensor_map(rows)} -> {result}"
    yield "%new = nvgpu.warpgroup.mma %a_operand, %b_operand, %old {transposeB, waitGroup = 0} :"
    yield f"  {a}, {b}, {sums} -> {sums}"
    yield "gpu.barrier"
    yield "%early = arith.cmpi ult, %step, %c4 : index"
    yield "%refills = arith.andi %leader, %early : i1"
    yield "scf.if %refills {\n%ahead = arith.addi %step, %c4 : index"
    yield from fill("%ahead")
    yield f"}}\nscf.yield %new : {sums}\n}}"
    window = f"memref<128x128xf32, strided<[{n}, 1], offset: ?>>"
    yield f"%out = memref.subview %c[%top, %left] [128, 128] [1, 1] : !c to {window}"
    yield f"nvgpu.warpgroup.mma.store %sums, %out : {sums} to {window}"


def _hopper_start() -> tuple[list[str], list[str]]:
    barriers = f"!nvgpu.mbarrier.group<memorySpace = {_SHARED}, num_barriers = 4>"
    host = [
        f"%{name}_any = memref.cast %{name} : !{name} to memref<*xf16>\n"
        f"%{name}_map = nvgpu.tma.create.descriptor %{name}_any box[%c{rows}, %c64] :\n"
        f"  memref<*xf16> -> {_tensor_map(rows)}"
        for name, rows in (("a", 128), ("b", 64))
    ]
    return host, [
        f"%full = nvgpu.mbarrier.create -> {barriers}",
        "%leader = arith.cmpi eq, %thread, %c0 : index",
        "scf.if %leader {",
        *(f"nvgpu.mbarrier.init %full[%c{stage}], %c1 : {barriers}" for stage in range(4)),
        "}",
        "gpu.barrier",
    ]


_A_RING, _B_RING = (f"memref<2x{shape}xf16, {_SHARED}>" for shape in ("128x40", "32x136"))


def _ampere_tile(n: int) -> Iterator[str]:
    """cp.async fills two padded stages, and four warps multiply 64x64 each with mma.sync."""
    pieces = list(product(range(4), range(8)))
    sums = ", ".join(["vector<2x2xf32>"] * len(pieces))

    def fill(step: str) -> Iterator[str]:
        yield _apply("%slot", "s mod 2", s=step)
        for (name, ring, chunks), i in product((("a", _A_RING, 4), ("b", _B_RING, 16)), range(4)):
            row, column = f"t floordiv {chunks} + {i * 128 // chunks}", f"t mod {chunks} * 8"
            down, across = ("top", "s * 32") if name == "a" else ("s * 32", "left")
            at = f"%{name}{i}"
            values = {"t": "%thread", "s": step, "top": "%top", "left": "%left"}
            for part, sum_ in zip(
                "rcyx", (row, column, f"{row} + {down}", f"{column} + {across}"), strict=True
            ):
                yield _apply(f"{at}{part}", sum_, **values)
            yield f"{at}_copy = nvgpu.device_async_copy %{name}[{at}y, {at}x],"
            yield f"  %{name}_ring[%slot, {at}r, {at}c], 8 {{bypassL1}} : !{name} to {ring}"
        yield "%group = nvgpu.device_async_create_group"
        yield "nvgpu.device_async_wait %group"

    yield "scf.execute_region {"
    yield from fill("%c0")
    yield "scf.yield\n}"
    yield "%zeros = arith.constant dense<0.0> : vector<2x2xf32>"
    starts = ", ".join(f"%sum0_{i}_{j} = %zeros" for i, j in pieces)
    yield f"%sums:{len(pieces)} = scf.for %step = %c0 to %c{K // 32} step %c1"
    yield f"  iter_args({starts}) -> ({sums}) {{"
    yield "gpu.barrier"
    yield _apply("%stage", "s mod 2", s="%step")
    for k in range(2):
        for name, ring, count, tiles in (("a", _A_RING, 4, 4), ("b", _B_RING, 8, 2)):
            for i in range(count):
                at = f"%{name}{k}_{i}"
                row, column = (
                    (f"t floordiv 64 * 64 + {16 * i}", f"t floordiv 16 mod 2 * 8 + {16 * k}")
                    if name == "a"
                    else (f"{16 * k}", f"t floordiv 32 mod 2 * 64 + {8 * i}")
                )
                yield _apply(f"{at}r", f"{row} + t mod 16", t="%thread")
                yield _apply(f"{at}c", column, t="%thread")
                yield f"{at} = nvgpu.ldmatrix %{name}_ring[%stage, {at}r, {at}c]"
                yield f"  {{numTiles = {tiles} : i32, transpose = {str(name == 'b').lower()}}}"
                yield f"  : {ring} -> vector<{tiles}x2xf16>"
        for i, j in pieces:
            yield f"%sum{k + 1}_{i}_{j} = nvgpu.mma.sync(%a{k}_{i}, %b{k}_{j}, %sum{k}_{i}_{j})"
            yield "  {mmaShape = [16, 8, 16]}"
            yield "  : (vector<4x2xf16>, vector<2x2xf16>, vector<2x2xf32>) -> vector<2x2xf32>"
    yield "%ahead = arith.addi %step, %c1 : index"
    yield f"%more = arith.cmpi ult, %ahead, %c{K // 32} : index\nscf.if %more {{"
    yield from fill("%ahead")
    yield f"}}\nscf.yield {', '.join(f'%sum2_{i}_{j}' for i, j in pieces)} : {sums}\n}}"
    for (number, (i, j)), half in product(enumerate(pieces), range(2)):
        at = f"%out{number}_{half}"
        row = f"top + t floordiv 64 * 64 + t floordiv 4 mod 8 + {16 * i + 8 * half}"
        column = f"left + t floordiv 32 mod 2 * 64 + t mod 4 * 2 + {8 * j}"
        yield _apply(f"{at}r", row, t="%thread", top="%top")
        yield _apply(f"{at}c", column, t="%thread", left="%left")
        yield f"{at} = vector.extract %sums#{number}[{half}] : vector<2xf32> from vector<2x2xf32>"
        yield f"vector.store {at}, %c[{at}r, {at}c] {{alignment = 8}} : !c, vector<2xf32>"


def _ampere_start() -> tuple[list[str], list[str]]:
    return [], [
        "%b_at = arith.constant 20480 : index",
        f"%a_ring = memref.view %shared[%c0][] : memref<?xi8, {_SHARED}> to {_A_RING}",
        f"%b_ring = memref.view %shared[%b_at][] : memref<?xi8, {_SHARED}> to {_B_RING}",
    ]


class Gemm(NamedTuple):
    name: str
    arch: str
    shared_bytes: int
    start: Callable[[], tuple[list[str], list[str]]]  # the first lines of the host and the kernel
    tile: Callable[[int], Iterator[str]]

    def source(self, tiles: int = 1, kernels: int = 1) -> str:
        """The functions `gemm0` and on, for an N of `128 * tiles`."""
        n = 128 * tiles
        host, kernel = self.start()
        # Constants inside the launch, as upstream would pass the host's as parameters.
        constants = [f"%c{value} = arith.constant {value} : index" for value in {*_CONSTANTS}]
        lines = [
            *(line.replace("%c", "%h", 1) for line in constants),
            *(line.replace("[%c", "[%h").replace(", %c", ", %h") for line in host),
            f"%bytes = arith.constant {self.shared_bytes} : i32",
            f"gpu.launch blocks(%block, %by, %bz) in (%gx = %h{M // 128}, %gy = %h1, %gz = %h1)",
            "  threads(%thread, %ty, %tz) in (%sx = %h128, %sy = %h1, %sz = %h1)",
            "  dynamic_shared_memory_size %bytes {",
            *constants,
            f"%shared = gpu.dynamic_shared_memory : memref<?xi8, {_SHARED}>",
            "%top = arith.muli %block, %c128 : index",
            *kernel,
        ]
        for tile in range(tiles):
            lines += ["scf.execute_region {", f"%left = arith.constant {128 * tile} : index"]
            lines += [*self.tile(n), "scf.yield\n}"]
        body = "\n".join([*lines, "gpu.terminator\n}\nreturn"])
        types = f"!a = memref<{M}x{K}xf16>\n!b = memref<{K}x{n}xf16>\n!c = memref<{M}x{n}xf32>\n"
        return types + "".join(
            f"func.func @gemm{number}(%a: !a, %b: !b, %c: !c) {{\n{body}\n}}\n"
            for number in range(kernels)
        )


GEMMS = (
    Gemm("wgmma", "sm_90a", 4 * 32768, _hopper_start, _hopper_tile),
    Gemm("mma.sync", "sm_80", 20480 + 17408, _ampere_start, _ampere_tile),
)
