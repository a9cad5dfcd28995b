"""gpu.subgroup_mma ops written by hand, on NVIDIA's instructions and on a model of RDNA3's."""

import itertools
import re

import ml_dtypes
import mlir_nvgpu as nv
import numpy as np
import pytest
from probes import launcher
from testing.fragments import (
    HALVES,
    NVIDIA_FORMS,
    RDNA3_FORMS,
    SHAPES,
    Buffer,
    fragment,
    product,
    wide,
)
from testing.routes import RDNA3, RDNA3_HIGH, WMMA

ROUTES = {"nvidia": WMMA, "rdna3": RDNA3, "rdna3-high": RDNA3_HIGH}


@pytest.mark.parametrize("name", ROUTES)
def test_every_instruction_and_layout(name):
    random = np.random.default_rng(0)
    forms = NVIDIA_FORMS if name == "nvidia" else RDNA3_FORMS
    layouts = [(0, 0, 0, 0), (1, 1, 1, 1), (0, 1, 1, 0), (1, 0, 0, 1)]
    cases = [
        product(f"f{i}", *form, transposes, random)
        for i, (form, transposes) in enumerate(itertools.product(forms, layouts))
    ]
    program = ROUTES[name].compile_converted("".join(source for source, _ in cases))
    assert program.cubin
    for i, (source, (a, b, c, d)) in enumerate(cases):
        before, expected = d.array.copy(), wide(a) @ wide(b) + wide(c)
        program[f"f{i}"](a.array, b.array, c.array, d.array)
        np.testing.assert_array_equal(wide(d), expected, source)
        assert ROUTES[name].ran_on_tensor_cores(program)
        d.part[...] = before[1 : 1 + d.part.shape[0], 16 : 16 + d.part.shape[1]]
        np.testing.assert_array_equal(d.array, before, "it wrote outside its matrix")


@pytest.mark.parametrize(
    ("attribute", "least", "most", "count"), [("", 0, 2e-6, 3), ("nvgpu.tf32", 1e-4, 3e-2, 1)]
)
def test_f32_keeps_its_precision_unless_told(attribute, least, most, count):
    random = np.random.default_rng(0)
    source, buffers = product("main", ["f32"] * 3, (16, 16, 8), [0] * 4, random, attribute)
    for buffer in buffers:
        buffer.array[...] = random.standard_normal(buffer.array.shape)
    a, b, c, d = buffers
    program = WMMA.compile_converted(source)
    program["main"](*(buffer.array for buffer in buffers))
    assert least <= np.abs(wide(d) - wide(a) @ wide(b) - wide(c)).max() <= most
    assert program.profiles[0].total.tensor_core_instructions == count


def test_a_product_takes_its_layouts_from_its_loads():
    source, _ = product(
        "main", HALVES[1], SHAPES[0], (0, 1, 0, 0), np.random.default_rng(0), "a_transpose"
    )
    assert "wmma.mma.sync.aligned.row.col" in WMMA.compile_converted(source).ptx


def test_a_tf32_accumulator_is_loaded_and_stored_as_one():
    source, _ = product("main", ["f32"] * 3, (16, 16, 8), [0] * 4, np.random.default_rng(0))
    assert set(re.findall(r"m\d+n\d+k\d+", WMMA.compile_converted(source).ptx)) == {"m16n16k8"}


FLOAT_OPS = {"addf": np.add, "subf": np.subtract, "mulf": np.multiply, "divf": np.divide}
FLOAT_OPS |= {"maxf": np.maximum, "minf": np.minimum, "negatef": np.negative}
INTEGER_OPS = {"addi": np.add, "subi": np.subtract, "muli": np.multiply, "negates": np.negative}
INTEGER_OPS["divs"] = lambda x, y: np.trunc(x / y).astype(np.int32)
INTEGER_OPS["divu"] = lambda x, y: (x.view(np.uint32) // y.view(np.uint32)).view(np.int32)


@pytest.mark.parametrize("name", ROUTES)
def test_every_elementwise_form(name):
    random = np.random.default_rng(0)
    forms = [(op, x, x) for op in FLOAT_OPS for x in ("f16", "bf16", "f32", "f64")]
    forms += [(op, "i32", "i32") for op in INTEGER_OPS]
    forms += [("extf", "f16", "f32"), ("extf", "bf16", "f32")]
    sources, runs = [], []
    for op, element, result in forms:
        if element == "f64" and name != "nvidia":
            continue
        shape = (8, 8) if element == "f64" else (16, 16)
        x, y, z = buffers = [
            Buffer(
                *each,
                "C",
                False,
                lambda size: random.integers(1, 50, size) * random.choice([-1, 1], size),
            )
            for each in [("x", shape, element), ("y", shape, element), ("z", shape, result)]
        ]
        if element != "i32":
            x.matrix[0, 0] = y.matrix[1, 1] = np.nan
        inputs = [x] if op.startswith(("negate", "extf")) else [x, y]
        body = f"""{x.load()} {y.load()}
          %result = gpu.subgroup_mma_elementwise {op}
              {", ".join(f"%{i.name}_matrix" for i in inputs)}
              {{{"nvgpu.bf16" * (element == "bf16")}}}
              : ({", ".join(i.fragment for i in inputs)}) -> {z.fragment}
          {z.store("%result")}"""
        parameters = {each.name: each.type for each in buffers}
        sources.append(launcher(f"{op}_{element}", parameters, body, threads=32))
        function = (FLOAT_OPS | INTEGER_OPS).get(op, np.positive)
        with np.errstate(invalid="ignore"):
            expected = function(*(each.matrix.copy() for each in inputs))
        runs.append((f"{op}_{element}", buffers, expected))
    program = ROUTES[name].compile_converted("".join(sources))
    assert program.cubin
    for function, buffers, expected in runs:
        program[function](*(each.array for each in buffers))
        np.testing.assert_array_equal(wide(buffers[2]), expected.astype(np.float64), function)


@pytest.mark.parametrize("name", ROUTES)
@pytest.mark.parametrize("element", ["f16", "bf16", "si8"])
def test_constants_and_elementwise_ops_on_inputs(name, element):
    random = np.random.default_rng(0)
    is_integer, attribute = element == "si8", "nvgpu.bf16" * (element == "bf16")
    total = "i32" if is_integer else "f32"
    a, d = (
        Buffer(*each, lambda size: random.integers(-4, 5, size))
        for each in [("a", (16, 16), element, "A", True), ("d", (16, 16), total, "C", False)]
    )
    b, scalar = fragment((16, 16), element, "B"), element.replace("bf", "f")
    body = f"""{a.load()}
      %squares = gpu.subgroup_mma_elementwise mul{total[0]} %a_matrix, %a_matrix {{{attribute}}}
          : ({a.fragment}, {a.fragment}) -> {a.fragment}
      %b = gpu.subgroup_mma_constant_matrix %factor : {b}
      %c = gpu.subgroup_mma_constant_matrix %addend : {d.fragment}
      %sum = gpu.subgroup_mma_compute %squares, %b, %c {{{attribute}}}
          : {a.fragment}, {b} -> {d.fragment}
      {d.store("%sum")}"""
    parameters = {"a": a.type, "d": d.type, "factor": scalar, "addend": total}
    program = ROUTES[name].compile_converted(launcher("main", parameters, body, threads=32))
    factor = np.array(-3, ml_dtypes.bfloat16).view(np.float16)[()] if attribute else -3
    program["main"](a.array, d.array, factor, 5)
    np.testing.assert_array_equal(wide(d), wide(a) ** 2 @ np.full((16, 16), -3) + 5)


@pytest.mark.parametrize("name", ROUTES)
def test_thread_local_ops_reach_every_element_once(name):
    random = np.random.default_rng(0)
    x, y = (
        Buffer(n, (16, 16), "f16", "C", False, lambda size: random.integers(-9, 9, size))
        for n in "xy"
    )
    body = f"""{x.load()}
      %result = scf.for %i = %c0 to %c8 step %c1 iter_args(%m = %x_matrix) -> {x.fragment} {{
        %old = gpu.subgroup_mma_extract_thread_local %m[%i] : {x.fragment} -> f16
        %new = arith.addf %old, %old : f16
        %next = gpu.subgroup_mma_insert_thread_local %new, %m[%i]
            : f16, {x.fragment} -> {x.fragment}
        scf.yield %next : {x.fragment}
      }}
      {y.store("%result")}"""
    source = launcher("main", {"x": x.type, "y": y.type}, body, threads=32)
    ROUTES[name].compile_converted(source)["main"](x.array, y.array)
    np.testing.assert_array_equal(wide(y), 2 * wide(x))


ALIASES = """
!a = !gpu.mma_matrix<16x16xf16, "AOp">
!b = !gpu.mma_matrix<16x16xf16, "BOp">
!c = !gpu.mma_matrix<16x16xf32, "COp">
!in = memref<16x16xf16>
!out = memref<16x16xf32>"""
HELPER = """
func.func private @square(%a: !a, %x: !in, %c: !c) -> !c ATTRIBUTES {
  %c0 = arith.constant 0 : index
  %b = gpu.subgroup_mma_load_matrix %x[%c0, %c0] {leadDimension = 16 : index} : !in -> !b
  %d = gpu.subgroup_mma_compute %a, %b, %c : !a, !b -> !c
  return %d : !c
}"""
CALLER = """
  %zero = arith.constant 0 : index
  %a = gpu.subgroup_mma_load_matrix %x[%zero, %zero] {leadDimension = 16 : index, transpose}
      : !in -> !a
  %c = gpu.subgroup_mma_load_matrix %y[%zero, %zero] {leadDimension = 16 : index} : !out -> !c
  %d = func.call @square(%a, %x, %c) : (!a, !in, !c) -> !c
  gpu.subgroup_mma_store_matrix %d, %y[%zero, %zero] {leadDimension = 16 : index} : !c, !out"""


@pytest.mark.parametrize("attributes", ["", "attributes {no_inline}"])
@pytest.mark.parametrize("in_module", [False, True])
def test_fragments_pass_through_a_plain_function(attributes, in_module):
    helper = HELPER.replace("ATTRIBUTES", attributes)
    source = helper + launcher("main", {"x": "!in", "y": "!out"}, CALLER, threads=32)
    if in_module:
        source = f"""module attributes {{gpu.container_module}} {{
          gpu.module @m {{ {helper}
            gpu.func @k(%x: !in, %y: !out) kernel {{ {CALLER} gpu.return }} }}
          func.func @main(%x: !in, %y: !out) {{
            %c1 = arith.constant 1 : index
            %c32 = arith.constant 32 : index
            gpu.launch_func @m::@k blocks in (%c1, %c1, %c1) threads in (%c32, %c1, %c1)
                args(%x : !in, %y : !out)
            return
          }} }}"""
    program = WMMA.compile_converted(ALIASES + source)
    x = np.random.default_rng(0).integers(-4, 5, (16, 16)).astype(np.float16)
    y = np.ones((16, 16), np.float32)
    program["main"](x, y)
    np.testing.assert_array_equal(y, x.T @ x + 1)
    assert program.cubin and "wmma.mma.sync.aligned.col.row" in program.ptx


@pytest.mark.parametrize(
    ("row", "column", "kind"), [(17, 0, "out-of-bounds"), (0, 2, "misaligned")]
)
def test_the_emulator_catches_what_only_a_run_shows(row, column, kind):
    body = """
      %m = gpu.subgroup_mma_load_matrix %x[%i, %j] {leadDimension = 32 : index}
          : memref<32x32xf32> -> !c
      gpu.subgroup_mma_store_matrix %m, %y[%c0, %c0] {leadDimension = 16 : index} : !c, !out"""
    parameters = {"x": "memref<32x32xf32>", "y": "!out", "i": "index", "j": "index"}
    program = WMMA.compile_converted(ALIASES + launcher("main", parameters, body, threads=32))
    with pytest.raises(nv.KernelError) as caught:
        program["main"](np.zeros((32, 32), np.float32), np.zeros((16, 16), np.float32), row, column)
    assert caught.value.kind == kind


def test_a_block_of_part_of_a_warp_is_refused():
    source = HELPER.replace("ATTRIBUTES", "") + launcher(
        "main", {"x": "!in", "y": "!out"}, CALLER, threads=1
    )
    with pytest.raises(nv.CompileError, match="whole warps of 32 threads, but the block has 1"):
        nv.compile(ALIASES + source)
