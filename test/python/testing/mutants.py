"""Ops with fields to mutate, and when each is legal.

The rules are stated here from the PTX manual, and on purpose read none of the compiler's tables.
"""

import math
from dataclasses import dataclass, field, fields, replace

from probes import launcher, shaped

BITS = {
    **{"i4": 4, "ui4": 4, "i8": 8, "ui8": 8, "f8E4M3FN": 8, "f8E5M2": 8},
    **{"i16": 16, "f16": 16, "bf16": 16, "i32": 32, "ui32": 32, "f32": 32, "i64": 64, "f64": 64},
}
KINDS = {"ui4": "i4", "ui8": "i8", "f8E4M3FN": "fp8", "f8E5M2": "fp8"}
SUMS = {
    **{"f16": ("f16", "f32"), "fp8": ("f16", "f32"), "bf16": ("f32",), "f32": ("f32",)},
    **{"f64": ("f64",), "i8": ("i32",), "i4": ("i32",)},
}
SWIZZLES = {"none": 16, "swizzle_32b": 32, "swizzle_64b": 64, "swizzle_128b": 128}
CHIPS = {"sm_75": 75, "sm_80": 80, "sm_89": 89, "sm_90": 90, "sm_90a": 91}


def kind(element):
    return KINDS.get(element, element)


def among(*values):
    return field(metadata={"values": values})


@dataclass(frozen=True)
class Mutant:
    arch: str = among(*CHIPS)

    def mutated(self, random):
        chosen = random.sample(fields(self), random.choice([1, 1, 2]))
        return replace(self, **{f.name: random.choice(f.metadata["values"]) for f in chosen})

    def launch(self, name, parameters, body, host=""):
        return launcher(name, parameters, body, threads=128, host=host)


@dataclass(frozen=True)
class Mma(Mutant):
    a: str = among(*BITS)
    b: str = among(*BITS)
    c: str = among("f16", "bf16", "f32", "f64", "i32", "i64")
    m: int = among(8, 16, 32)
    n: int = among(4, 8, 16)
    k: int = among(2, 4, 8, 16, 32, 64, 128, 256)
    selector: int | None = among(None, -1, 0, 1, 2, 3, 4)
    tf32: bool = among(False, True)
    wrong_fragment: str = among("", "a", "b", "c")

    INSTRUCTION = "mma."

    def legal(self):
        bits, family = BITS[self.a], kind(self.a)
        if family != kind(self.b) or self.c not in SUMS.get(family, ()) or self.n != 8:
            return False
        k_bits = self.k * bits
        if self.selector is not None:
            exists = self.m == 16 and k_bits in (256, 512) and family != "f64"
            exists &= family != "fp8" or (k_bits == 512 and self.c == "f32")
            exists &= 0 <= self.selector < (1024 if bits >= 16 else 512) // k_bits
            chip = 89 if family == "fp8" else 80
        elif self.m == 8:
            k, chip = {"f16": (4, 70), "f64": (4, 80), "i8": (16, 75), "i4": (32, 75)}.get(
                family, (0, 0)
            )
            exists = self.k == k
        else:
            exists = self.m == 16 and k_bits in ((256, 512, 1024) if bits == 64 else (128, 256))
            chip = {"f64": 90, "fp8": 89, "f16": 75 if self.k == 8 else 80}.get(family, 80)
        agreed = self.tf32 == (family == "f32")
        return exists and agreed and not self.wrong_fragment and CHIPS[self.arch] >= chip

    def function(self, name):
        lanes = 8 if (self.a, self.m, self.k) == ("f16", 8, 4) else 32
        stored_k = self.k if self.selector is None else self.k // 2
        width = max(1, 32 // BITS[self.a])
        a, b, c = (
            f"vector<{max(1, count // lanes // row) + (x == self.wrong_fragment)}x{row}x{element}>"
            for x, count, row, element in [
                ("a", self.m * stored_k, width, self.a),
                ("b", self.k * self.n, width, self.b),
                ("c", self.m * self.n, 2, self.c),
            ]
        )
        op = "nvgpu.mma.sync(%a, %b, %c)"
        attributes = f"mmaShape = [{self.m}, {self.n}, {self.k}]" + ", tf32Enabled" * self.tf32
        if self.selector is not None:
            op = "nvgpu.mma.sp.sync(%a, %b, %c) metadata(%places)"
            attributes += f", sparsitySelector = {self.selector} : i32"
        body = f"""
          %a = ub.poison : {a}
          %b = ub.poison : {b}
          %c = ub.poison : {c}
          %places = arith.constant dense<0x4444> : vector<2xi16>
          %d = {op} {{{attributes}}} : ({a}, {b}, {c}) -> {c}
          vector.store %d, %out[%c0, %c0] : memref<?x2x{self.c}>, {c}"""
        return self.launch(name, {"out": f"memref<?x2x{self.c}>"}, body)


@dataclass(frozen=True)
class MatrixMove(Mutant):
    stores: bool = among(False, True)
    element: str = among(*BITS)
    tiles: int = among(1, 2, 3, 4, 8)
    register_bits: int = among(16, 32, 64)
    transpose: bool = among(False, True)
    space: int = among(0, 1, 3)
    stride: int = among(1, 2)
    column: int = among(0, 1, 2, 4, 8, 16, 32, 64)

    INSTRUCTION = "matrix.sync"

    @property
    def width(self):
        return max(1, self.register_bits // BITS[self.element])

    def legal(self):
        bits = BITS[self.element]
        shape = self.tiles in (1, 2, 4) and self.width * bits == 32
        place = self.space == 3 and self.stride == 1 and self.column * bits % 128 == 0
        chip = CHIPS[self.arch] >= (90 if self.stores else 75)
        return shape and place and chip and self.column < 64 and (bits == 16 or not self.transpose)

    def function(self, name):
        whole = f"memref<32x128x{self.element}, {self.space}>"
        tile = f"memref<32x64x{self.element}, strided<[128, {self.stride}]>, {self.space}>"
        vector = f"vector<{self.tiles}x{self.width}x{self.element}>"
        row = f"vector<{self.width}x{self.element}>"
        place, transpose = f"%tile[%thread, %c{self.column}]", str(self.transpose).lower()
        body = f"""
          %whole = memref.alloc() : {whole}
          %tile = memref.reinterpret_cast %whole to offset: [0], sizes: [32, 64],
              strides: [128, {self.stride}] : {whole} to {tile}"""
        if self.stores:
            body += f"""
              %v = ub.poison : {vector}
              nvgpu.stmatrix %v, {place} {{transpose = {transpose}}} : {vector} to {tile}"""
        else:
            body += f"""
              %v = nvgpu.ldmatrix {place} {{numTiles = {self.tiles} : i32, transpose = {transpose}}}
                  : {tile} -> {vector}
              %row = vector.extract %v[0] : {row} from {vector}
              %word = vector.bitcast %row : {row} to vector<1xi32>
              vector.store %word, %out[%thread] : memref<?xi32>, vector<1xi32>"""
        return self.launch(name, {"out": "memref<?xi32>"}, body)


@dataclass(frozen=True)
class AsyncCopy(Mutant):
    source: str = among(*(name for name in BITS if BITS[name] > 4))
    destination: str | None = among(None, "i32", "f16")  # None is the source's
    count: int = among(-4, 0, 1, 2, 3, 4, 8, 16, 32)
    read: int | None = among(None, -1, 0, 1, 4, 9)
    bypass: bool = among(False, True)
    space: int = among(0, 1, 3)
    place: int = among(-16, 0, 1, 2, 4, 16, 64)

    INSTRUCTION = "cp.async.c"

    def legal(self):
        size = self.count * BITS[self.source] // 8
        return (
            CHIPS[self.arch] >= 80
            and self.destination in (None, self.source)
            and size in ((16,) if self.bypass else (4, 8, 16))
            and 0 <= (self.read or 0) <= self.count
            and self.space != 3
            and 0 <= self.place < 64
            and self.place % self.count == 0
        )

    def function(self, name):
        source = f"memref<?x{self.source}, {self.space}>"
        tile = f"memref<64x{self.destination or self.source}, 3>"
        read = "" if self.read is None else f", %c{self.read}"
        body = f"""
          %tile = memref.alloc() : {tile}
          %copy = nvgpu.device_async_copy %in[%thread], %tile[%c{self.place}], {self.count} {read}
              {"{bypassL1}" * self.bypass} : {source} to {tile}"""
        return self.launch(name, {"in": source}, body)


@dataclass(frozen=True)
class Tma(Mutant):
    element: str = among(*BITS)
    outer: tuple[int, ...] = among((), (0,), (8,), (257,), (2, 3), (1, 2, 1, 2), (1, 1, 1, 1, 1))
    columns: int = among(2, 4, 8, 12, 16, 32, 64, 128, 256, 512)
    swizzle: str = among(*SWIZZLES)
    oob: str = among("zero", "nan")
    action: str = among("load", "store", "add", "min", "xor", "inc")
    extra_coordinates: int = among(0, 1)
    offset: int = among(0, 16, 128, 256, 512, 1024)

    INSTRUCTION = "async.bulk.tensor"

    def legal(self):
        box, bits = (*self.outer, self.columns), BITS[self.element]
        row, width = self.columns * bits / 8, SWIZZLES[self.swizzle]
        reduced = {
            "add": ("f16", "bf16", "f32", "i32", "ui32"),
            "min": ("f16", "bf16", "i32", "ui32", "i64"),
            "xor": ("i32", "ui32"),
            "inc": ("ui32",),
        }
        return (
            CHIPS[self.arch] >= 90
            and bits >= 8
            and len(box) <= 5
            and all(1 <= size <= 256 for size in box)
            and (row % 16 == 0 if self.swizzle == "none" else row == width)
            and (self.oob == "zero" or self.element in ("f16", "bf16", "f32", "f64"))
            and self.element in reduced.get(self.action, BITS)
            and not self.extra_coordinates
            and self.offset % (8 * width) == 0
        )

    def function(self, name):
        box = (*self.outer, self.columns)
        tile = f"memref<{shaped(box, self.element)}, 3>"
        tensor, raw = f"memref<*x{self.element}>", f"memref<{1024 + 8 * math.prod(box)}xi8, 3>"
        kind = f"""!nvgpu.tensormap.descriptor<tensor = {tile}, swizzle = {self.swizzle},
            l2promo = none, oob = {self.oob}, interleave = none>"""
        corner = f"%map[{', '.join(['%c0'] * (len(box) + self.extra_coordinates))}]"
        body = f"""
          %raw = memref.alloc() : {raw}
          %tile = memref.view %raw[%c{self.offset}][] : {raw} to {tile}"""
        if self.action == "load":
            body += f"""
              %full = nvgpu.mbarrier.create -> <memorySpace = 3>
              nvgpu.tma.async.load {corner}, %full[%c0] to %tile
                  : {kind}, <memorySpace = 3> -> {tile}"""
        else:
            reduce = "" if self.action == "store" else f"reduce {self.action}"
            body += f"\nnvgpu.tma.async.store %tile to {corner} {reduce} : {tile} -> {kind}"
        sizes = ", ".join(f"%c{size}" for size in box)
        host = f"%map = nvgpu.tma.create.descriptor %in box[{sizes}] : {tensor} -> {kind}"
        return self.launch(name, {"in": tensor}, body, host)


@dataclass(frozen=True)
class Wgmma(Mutant):
    a: str = among(*BITS)
    b: str = among(*BITS)
    c: str = among("f16", "bf16", "f32", "f64", "i32")
    m: int = among(32, 64, 96, 128)
    n: int = among(4, 8, 12, 16, 24, 40, 48, 64, 1024)
    k: int = among(8, 16, 24, 32, 48, 64)
    swizzle: str = among(*SWIZZLES)
    a_in_registers: bool = among(False, True)
    transpose_a: bool = among(False, True)
    transpose_b: bool = among(False, True)
    wait: int = among(-1, 0, 1, 3)

    INSTRUCTION = "wgmma.commit_group"

    @property
    def tiles(self):
        a = (self.k, self.m) if self.transpose_a else (self.m, self.k)
        b = (self.k, self.n) if self.transpose_b else (self.n, self.k)
        return {"b": (b, self.b)} | ({} if self.a_in_registers else {"a": (a, self.a)})

    def legal(self):
        family, bits = kind(self.a), BITS[self.a]
        types = family == kind(self.b) and self.c in SUMS.get(family, ()) and 8 <= bits <= 32
        n_step = 16 if family == "i8" and self.n > 24 else 8
        shape = self.m % 64 == 0 and self.n % n_step == 0 and self.k * bits % 256 == 0
        fits = self.m * self.n * BITS[self.c] <= 255 * 32 * 128
        majors = bits == 16 or not (self.transpose_a or self.transpose_b)
        majors &= not (self.transpose_a and self.a_in_registers)
        width = 8 * SWIZZLES[self.swizzle]
        panels = all(columns * bits % width == 0 for (_, columns), _ in self.tiles.values())
        return all([types, shape, fits, majors, panels, self.wait >= 0, self.arch == "sm_90a"])

    def function(self, name):
        types = {"a": f"vector<{self.m // 32}x{self.k // 4}x{self.a}>"}
        body = f"%a = ub.poison : {types['a']}" * self.a_in_registers
        for x, (shape, element) in self.tiles.items():
            tile = f"memref<{shaped(shape, element)}, 3>"
            types[x] = f"!nvgpu.warpgroup.descriptor<tensor = {tile}, swizzle = {self.swizzle}>"
            body += f"""
              %{x}_tile = memref.alloc() : {tile}
              %{x} = nvgpu.warpgroup.generate.descriptor %{x}_tile : {tile} -> {types[x]}"""
        sums = f"!nvgpu.warpgroup.accumulator<fragmented = vector<{self.m}x{self.n}x{self.c}>>"
        out = f"memref<{self.m}x{self.n}x{self.c}>"
        flags = ", transposeA" * self.transpose_a + ", transposeB" * self.transpose_b
        body += f"""
          %c = nvgpu.warpgroup.mma.init.accumulator -> {sums}
          %d = nvgpu.warpgroup.mma %a, %b, %c {{waitGroup = {self.wait} {flags}}}
              : {types["a"]}, {types["b"]}, {sums} -> {sums}
          nvgpu.warpgroup.mma.store %d, %out : {sums} to {out}"""
        return self.launch(name, {"out": out}, body)


ORIGINALS = [
    Mma("sm_80", "f16", "f16", "f32", 16, 8, 16, None, False, ""),
    Mma("sm_75", "f16", "f16", "f16", 8, 8, 4, None, False, ""),
    Mma("sm_80", "f32", "f32", "f32", 16, 8, 8, 3, True, ""),
    Mma("sm_90", "f64", "f64", "f64", 16, 8, 4, None, False, ""),
    Mma("sm_80", "i8", "ui8", "i32", 16, 8, 32, 1, False, ""),
    Mma("sm_80", "ui4", "i4", "i32", 8, 8, 32, None, False, ""),
    Mma("sm_89", "f8E4M3FN", "f8E5M2", "f32", 16, 8, 64, 0, False, ""),
    MatrixMove("sm_75", False, "f16", 4, 32, True, 3, 1, 8),
    MatrixMove("sm_90", True, "i8", 2, 32, False, 3, 1, 32),
    AsyncCopy("sm_80", "f32", None, 4, None, True, 0, 16),
    AsyncCopy("sm_89", "f16", None, 4, 1, False, 1, 0),
    Tma("sm_90", "f16", (8,), 64, "swizzle_128b", "nan", "load", 0, 1024),
    Tma("sm_90a", "ui32", (2, 3), 8, "none", "zero", "add", 0, 256),
    Wgmma("sm_90a", "f16", "f16", "f32", 64, 16, 32, "swizzle_32b", False, True, True, 1),
    Wgmma("sm_90a", "i8", "ui8", "i32", 64, 24, 64, "swizzle_64b", True, False, False, 0),
    Wgmma("sm_90a", "f32", "f32", "f32", 64, 8, 16, "none", False, False, False, 0),
]
