import numpy as np
import pytest
from testing.tile_kernels import build, kernel, small_integers, total

SUMS, RESULT = "tensor<128x64xf32>", "memref<?x?xf32>"


def gemm(engine, unit, element, stages, has_roles, depth=32):
    """One tile of C = A * B. Without roles, the ring is filled one step ahead."""
    matrix = f"memref<?x?x{element}>"
    a, b = f"<128x{depth}x{element}>", f"<{depth}x64x{element}>"
    ring = f"!nvgpu.ring<{stages}, {engine}, [{a}, {b}]>"
    k = {"f32": 8, "f8E4M3FN": 32}.get(element, 16)
    shape = f"{{mmaShape = array<i64: 16, 8, {k}>}}" if unit == "mma_sync" else ""

    def fill(at, condition=""):
        return f"""nvgpu.ring.fill %ring from %a, %b at (%c0, {at}), ({at}, %c0) dims [0, 1, 0, 1]
            {condition} : {ring} from {matrix}, {matrix}"""

    def consume(refill):
        return f"""%zero = arith.constant dense<0.0> : {SUMS}
        %sums = scf.for %k = %c0 to %end step %c{depth} iter_args(%before = %zero) -> {SUMS} {{
          %x, %y = nvgpu.ring.wait %ring : {ring}
          {refill}
          %after = nvgpu.tile.dot {unit} %x, %y, %before {shape}
              : !nvgpu.shared_tile{a}, !nvgpu.shared_tile{b}, {SUMS}
          nvgpu.ring.release %ring : {ring}
          scf.yield %after : {SUMS}
        }}
        nvgpu.tile.store %sums, %c[%c0, %c0] : {SUMS} to {RESULT}"""

    if has_roles:
        body = f"""nvgpu.role first 0 warps 8 {{ {consume("")} }}
        nvgpu.role first 8 warps 4 {{
          scf.for %k = %c0 to %end step %c{depth} {{ {fill("%k")} }}
        }}"""
    else:
        body = f"""%any = arith.cmpi slt, %c0, %end : index
        {fill("%c0", "if %any")}""" + consume(f"""%next = arith.addi %k, %c{depth} : index
          %more = arith.cmpi slt, %next, %end : index
          {fill("%next", "if %more")}""")
    return kernel(
        {"a": matrix, "b": matrix, "c": RESULT},
        f"""%ring = nvgpu.ring.create : {ring}
        %end = memref.dim %a, %c1 : {matrix}
        {body}""",
        warps=12 if has_roles else 8,
    )


def check(program, element):
    for m, n, k in [(128, 64, 256), (100, 37, 75), (1, 1, 1), (8, 16, 0)]:
        a, b = small_integers((m, k), element), small_integers((k, n), element)
        c = small_integers((m, n), "f32")
        program["main"](a, b, c)
        np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))
        assert (total(program).tensor_core_instructions > 0) == (k > 0)


@pytest.mark.parametrize("has_roles", [False, True])
@pytest.mark.parametrize("unit", ["mma_sync", "wgmma"])
@pytest.mark.parametrize("engine", ["registers", "cp_async", "tma"])
def test_every_engine_feeds_every_unit(engine, unit, has_roles):
    check(build(gemm(engine, unit, "f16", 2 + has_roles, has_roles), "sm_90a"), "f16")


@pytest.mark.parametrize("element", ["f32", "f8E4M3FN"])
@pytest.mark.parametrize(("engine", "unit"), [("cp_async", "mma_sync"), ("tma", "wgmma")])
def test_types_that_cannot_be_transposed(engine, unit, element):
    check(build(gemm(engine, unit, element, 2, False), "sm_90a"), element)


@pytest.mark.parametrize("element", ["f16", "f32"])
@pytest.mark.parametrize("depth", [16, 32, 64])
def test_no_bank_conflicts(element, depth):
    program = build(gemm("cp_async", "mma_sync", element, 2, False, depth))
    a, b = small_integers((128, 128), element), small_integers((128, 64), element)
    program["main"](a, b, small_integers((128, 64), "f32"))
    counts = total(program)
    assert counts.shared_passes > 0
    assert counts.bank_conflicts == 0
