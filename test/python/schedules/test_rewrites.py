"""`rewrite_matmul_as_mma_sync` and `rewrite_matmul_as_wgmma`, on a matmul in a user's kernel."""

import itertools

import mlir_nvgpu as nv
import numpy as np
import pytest
from mlir_nvgpu.dialects.nvgpu_hardware import mma_instructions, wgmma_instructions
from probes import launcher, shaped
from probes.elements import ELEMENTS
from testing.payloads import total

MAPS = {"a": ("m", "k"), "b": ("k", "n"), "c": ("m", "n")}


class Product:
    """A block that computes C += A B. The types have their PTX names."""

    def __init__(self, types, sizes, *, transposed="", warps=1, shared=False, dynamic=False):
        self.elements = dict(zip("abc", (ELEMENTS[name] for name in types), strict=True))
        self.sizes = dict(zip("mnk", sizes, strict=True))
        self.axes = {x: MAPS[x][:: -1 if x in transposed else 1] for x in "abc"}
        self.warps, self.shared, self.dynamic = warps, shared, dynamic

    def shape(self, operand):
        return tuple(self.sizes[axis] for axis in self.axes[operand])

    def source(self):
        scalars = {x: element.mlir.removeprefix("u") for x, element in self.elements.items()}
        parameters = {
            x: f"memref<{shaped('??' if self.dynamic else self.shape(x), scalars[x])}>"
            for x in "abc"
        }
        names, types, body = {x: f"%{x}" for x in "abc"}, dict(parameters), ""
        for x in "ab":
            if scalars[x] == "i4":
                # Python has no array of 4-bit elements.
                names[x], parameters[x] = f"%{x}_view", "memref<?xi8>"
                body += f"{names[x]} = memref.view %{x}[%c0][] : memref<?xi8> to {types[x]}\n"
            elif self.shared:
                names[x], types[x] = f"%{x}_tile", types[x].replace(">", ", 3>")
                body += f"""
                  {names[x]} = memref.alloc() {{alignment = 16}} : {types[x]}
                  linalg.copy ins(%{x} : {parameters[x]}) outs({names[x]} : {types[x]})"""
        c, kind = scalars["c"], "i" if self.elements["c"].is_integer else "f"
        casts = ""
        for x in "ab":
            extend = "f" if kind == "f" else "ui" if self.elements[x].mlir[0] == "u" else "si"
            casts += f"%{x}_wide = arith.ext{extend} %{x}_in : {scalars[x]} to {c}\n" * (
                scalars[x] != c
            )
        a, b = (f"%{x}_in" if scalars[x] == c else f"%{x}_wide" for x in "ab")
        maps = ", ".join(f"affine_map<(m, n, k) -> ({', '.join(self.axes[x])})>" for x in "abc")
        body += f"""
          linalg.generic {{indexing_maps = [{maps}],
                           iterator_types = ["parallel", "parallel", "reduction"]}}
              ins({names["a"]}, {names["b"]} : {types["a"]}, {types["b"]})
              outs(%c : {types["c"]}) {{
          ^body(%a_in: {scalars["a"]}, %b_in: {scalars["b"]}, %sum: {c}):
            {casts}
            %product = arith.mul{kind} {a}, {b} : {c}
            %next = arith.add{kind} %sum, %product : {c}
            linalg.yield %next : {c}
          }}"""
        return launcher("f", parameters, body, threads=32 * self.warps)

    def compile(self, unit, arch, **options):
        def script(payload):
            getattr(payload.match("linalg.generic"), f"rewrite_matmul_as_{unit}")(**options)

        return nv.compile(self.source(), arch, schedule=script, device="emulator", profile=True)

    def error(self, program, values=None):
        random = np.random.default_rng(0)
        draw = values or (lambda element, shape: element.random(random, shape))
        arrays = {x: draw(self.elements[x], self.shape(x)) for x in "ab"}
        arrays["c"] = self.elements["c"].addends(random, self.shape("c"))
        wide = [array.astype(np.float64) for array in arrays.values()]
        a, b, c = ("".join(self.axes[x]) for x in "abc")
        expected = np.einsum(f"{a},{b}->{c}", *wide[:2]) + wide[2]
        if self.elements["a"].bits == 4:
            arrays |= {x: self.elements[x].pack(arrays[x]).ravel() for x in "ab"}
        program["f"](*arrays.values())
        return np.abs(arrays["c"] - expected).max()

    def check(self, unit, arch, **options):
        program = self.compile(unit, arch, **options)
        assert self.error(program) == 0
        assert total(program, "tensor_core_instructions") > 0
        assert program.cubin
        return program


def type_triples(row):
    """Each input type as A and as B, with each accumulator."""
    pairs = zip(row.inputs, row.inputs[::-1], strict=True)
    return [(*pair, c) for pair, c in itertools.product(pairs, row.accumulators)]


@pytest.mark.parametrize(
    ("shape", "arch", "types"),
    [
        ((row.m, row.n, row.k), row.target, types)
        for row in mma_instructions()
        if not row.selectors
        for types in type_triples(row)
    ],
    ids=str,
)
def test_each_mma_sync_instruction(shape, arch, types):
    m, n, k = shape
    product = Product(types, (4 * m, 4 * n, 3 * k), warps=2)
    program = product.check("mma_sync", arch, shape=shape, tf32=types[0] == "tf32")
    assert f"mma.sync.aligned.m{m}n{n}k{k}." in program.ptx


@pytest.mark.parametrize(
    "types", [types for row in wgmma_instructions() for types in type_triples(row)], ids=str
)
def test_each_wgmma_instruction(types):
    product = Product(types, (64, 48, 64), warps=4)
    program = product.check("wgmma", "sm_90a", tf32=types[0] == "tf32")
    assert f".{types[2]}.{types[0]}.{types[1]}" in program.ptx.replace(".satfinite", "")


UNITS = [("mma_sync", "sm_80"), ("wgmma", "sm_90a")]
HALF = ("f16", "f16", "f32")


@pytest.mark.parametrize(("unit", "arch"), UNITS)
@pytest.mark.parametrize("shared", [False, True], ids=["global", "shared"])
@pytest.mark.parametrize("transposed", ["", "a", "b", "abc"])
@pytest.mark.parametrize("types", [HALF, ("s8", "u8", "s32")], ids=str)
def test_transposed_operands(unit, arch, shared, transposed, types):
    product = Product(types, (64, 32, 64), transposed=transposed, warps=4, shared=shared)
    program = product.check(unit, arch)
    if unit == "mma_sync" and types == HALF:
        assert ("ldmatrix" in program.ptx) == shared


@pytest.mark.parametrize(
    ("unit", "arch", "warps"),
    [*(("mma_sync", "sm_80", n) for n in (1, 2, 3, 8)), *(("wgmma", "sm_90a", n) for n in (8, 12))],
)
def test_warps_share_the_work(unit, arch, warps):
    product = Product(HALF, (128, 64, 32), warps=warps)
    program = product.check(unit, arch)
    # Past a power of two, a warp repeats the work of another.
    if unit == "mma_sync" and warps != 3:
        assert total(program, "tensor_core_instructions") == 8 * 8 * 2


@pytest.mark.parametrize(("unit", "arch"), UNITS)
@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("sizes", [(1, 1, 1), (17, 9, 21), (129, 200, 70)], ids=str)
def test_sizes_that_are_no_multiple(unit, arch, dynamic, sizes):
    Product(HALF, sizes, warps=4, dynamic=dynamic).check(unit, arch)


@pytest.mark.parametrize(("unit", "arch"), UNITS)
def test_f32_keeps_its_precision_unless_tf32_is_asked_for(unit, arch):
    product = Product(("f32",) * 3, (64, 16, 64), warps=4)
    random = np.random.default_rng(0)
    precise, rough = (
        product.error(
            product.compile(unit, arch, tf32=tf32),
            lambda element, shape: random.standard_normal(shape, np.float32),
        )
        for tf32 in (False, True)
    )
    assert precise < 1e-4 < 1e-3 < rough < 0.1
