"""Chains of shapes that the random kernels do not have."""

import re

import mlir_nvgpu as nv
import numpy as np
import pytest
from probes import launcher
from probes.elements import ELEMENTS
from testing.harness import opt, try_opt
from testing.routes import NVGPU, RDNA3, WMMA, Route, convert

ROUTES = {"wmma": WMMA, "nvgpu": NVGPU, "rdna3": RDNA3}
PRELUDE = """
#product = {iterator_types = ["parallel", "parallel", "reduction"], indexing_maps = [
    affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>,
    affine_map<(m, n, k) -> (m, n)>]}
#transposed = affine_map<(i, j) -> (j, i)>
!in = memref<32x32xf16>
!out = memref<32x32xf32>
!half = vector<16x16xf16>
!full = vector<16x16xf32>
"""
START = """
  %zero = arith.constant 0.0 : f16
  %nought = arith.constant 0.0 : f32
  %zeros = arith.constant dense<0.0> : !full
  %x = vector.load %a[%c0, %c0] : !in, !half
  %y = vector.load %b[%c0, %c0] : !in, !half
  %xy = vector.contract #product %x, %y, %zeros : !half, !half into !full"""
STORE = "vector.store %result, %out[%c0, %c0] : !out, !full"


@pytest.fixture(params=ROUTES)
def route(request):
    return ROUTES[request.param]


@pytest.fixture
def inputs():
    return np.random.default_rng(0).integers(-2, 3, (2, 32, 32)).astype(np.float16)


def source_of(body):
    parameters = {"a": "!in", "b": "!in", "out": "!out"}
    return PRELUDE + launcher("main", parameters, f"{START}\n{body}", threads=32)


def run(route, body, inputs):
    """What the kernel leaves in a matrix of ones, and the inputs as f32."""
    program, out = route.compile(source_of(body)), np.ones((32, 32), np.float32)
    program["main"](*inputs, out)
    assert route.ran_on_tensor_cores(program)
    return out, *inputs.astype(np.float32)


def test_a_product_is_an_input_of_the_next_under_a_causal_mask(route, inputs):
    body = f"""
      %steps = vector.step : vector<16xindex>
      %columns = vector.broadcast %steps : vector<16xindex> to vector<16x16xindex>
      %rows = vector.transpose %columns, [1, 0] : vector<16x16xindex> to vector<16x16xindex>
      %is_past = arith.cmpi ule, %columns, %rows : vector<16x16xindex>
      %causal = arith.select %is_past, %xy, %zeros : vector<16x16xi1>, !full
      %p = arith.truncf %causal : !full to !half
      %once = vector.contract #product %p, %y, %xy : !half, !half into !full
      %result = vector.contract #product %x, %p, %once : !half, !half into !full
      {STORE}"""
    out, a, b = (each[:16, :16] for each in run(route, body, inputs))
    p = np.tril(a @ b)
    np.testing.assert_array_equal(out, a @ b + p @ b + a @ p)


def test_nested_loops_carry_a_prefetch_and_transpose_their_sum(route, inputs):
    body = f"""
      %first = vector.transfer_read %a[%c0, %c0], %zero {{permutation_map = #transposed}}
          : !in, !half
      %result, %last = scf.for %i = %c0 to %c32 step %c16 iter_args(%outer = %xy, %held = %first)
          -> (!full, !half) {{
        %next = vector.load %a[%i, %c16] : !in, !half
        %sum = scf.for %j = %c0 to %c32 step %c16 iter_args(%inner = %outer) -> !full {{
          %right = vector.load %b[%i, %j] : !in, !half
          %more = vector.contract #product %held, %right, %inner : !half, !half into !full
          scf.yield %more : !full
        }}
        %turned = vector.transpose %sum, [1, 0] : !full to !full
        scf.yield %turned, %next : !full, !half
      }}
      {STORE}"""
    out, a, b = run(route, body, inputs)
    expected = a[:16, :16] @ b[:16, :16]
    for held, rows in [(a[:16, :16].T, b[:16]), (a[:16, 16:], b[16:])]:
        expected = (expected + held @ (rows[:, :16] + rows[:, 16:])).T
    np.testing.assert_array_equal(out[:16, :16], expected)


def test_a_matrix_by_a_vector_and_a_row_of_a_product(route, inputs):
    body = """
      %matrix = vector.load %a[%c0, %c0] : !in, vector<24x32xf16>
      %vector = vector.load %b[%c3, %c0] : !in, vector<32xf16>
      %old = vector.load %out[%c0, %c0] : !out, vector<24xf32>
      %new = vector.contract {iterator_types = ["parallel", "reduction"], indexing_maps = [
          affine_map<(m, k) -> (m, k)>, affine_map<(m, k) -> (k)>, affine_map<(m, k) -> (m)>]}
          %matrix, %vector, %old : vector<24x32xf16>, vector<32xf16> into vector<24xf32>
      vector.store %new, %out[%c0, %c0] : !out, vector<24xf32>
      %row = vector.extract %xy[5] : vector<16xf32> from !full
      %column = vector.shape_cast %row : vector<16xf32> to vector<16x1xf32>
      vector.transfer_write %column, %out[%c8, %c31] : vector<16x1xf32>, !out"""
    out, a, b = run(route, body, inputs)
    expected = np.ones_like(out)
    expected[0, :24] += a[:24] @ b[3]
    expected[8:24, 31] = a[5, :16] @ b[:16, :16]
    np.testing.assert_array_equal(out, expected)


def test_an_unrolled_contraction_is_put_together_again(route, inputs):
    whole, strides = "vector<32x16xf32>", "strides = [1, 1]"
    half = f"""
      %x@ = vector.load %a[%c@, %k] : !in, !half
      %old@ = vector.extract_strided_slice %sum {{offsets = [@, 0], sizes = [16, 16], {strides}}}
          : {whole} to !full
      %new@ = vector.contract #product %x@, %y, %old@ : !half, !half into !full
      %with@ = vector.insert_strided_slice %new@, BASE {{offsets = [@, 0], {strides}}}
          : !full into {whole}"""
    body = f"""
      %first = vector.load %out[%c0, %c0] : !out, {whole}
      %poison = ub.poison : {whole}
      %result = scf.for %k = %c0 to %c32 step %c16 iter_args(%sum = %first) -> {whole} {{
        {half.replace("@", "0").replace("BASE", "%poison")}
        {half.replace("@", "16").replace("BASE", "%with0")}
        scf.yield %with16 : {whole}
      }}
      vector.store %result, %out[%c0, %c0] : !out, {whole}"""
    out, a, b = run(route, body, inputs)
    np.testing.assert_array_equal(out[:, :16], 1 + (a[:, :16] + a[:, 16:]) @ b[:16, :16])


def test_a_branch_chooses_between_inputs_of_two_layouts(route, inputs):
    body = f"""
      %warp = gpu.subgroup_id : index
      %is_later = arith.cmpi ne, %warp, %c0 : index
      %either = scf.if %is_later -> !half {{
        scf.yield %x : !half
      }} else {{
        %turned = vector.transpose %y, [1, 0] : !half to !half
        scf.yield %turned : !half
      }}
      %result = vector.contract #product %either, %either, %xy : !half, !half into !full
      {STORE}"""
    out, a, b = (each[:16, :16] for each in run(route, body, inputs))
    np.testing.assert_array_equal(out, b.T @ b.T + a @ b)


def test_a_reduction_may_run_along_one_input_only(route, inputs):
    body = f"""
      %halves = memref.expand_shape %a [[0, 1], [2]] output_shape [2, 16, 32]
          : !in into memref<2x16x32xf16>
      %both = vector.load %halves[%c0, %c0, %c0] : memref<2x16x32xf16>, vector<2x16x16xf16>
      %result = vector.contract {{
          iterator_types = ["parallel", "parallel", "reduction", "reduction"], indexing_maps = [
              affine_map<(m, n, k, l) -> (l, m, k)>, affine_map<(m, n, k, l) -> (k, n)>,
              affine_map<(m, n, k, l) -> (m, n)>]}}
          %both, %y, %zeros : vector<2x16x16xf16>, !half into !full
      {STORE}"""
    out, a, b = run(route, body, inputs)
    np.testing.assert_array_equal(out[:16, :16], (a[:16, :16] + a[16:, :16]) @ b[:16, :16])


def test_a_scalar_is_read_as_a_vector_of_no_dimensions(route, inputs):
    body = f"""
      %one = vector.transfer_read %a[%c3, %c5], %zero : !in, vector<f16>
      %all = vector.broadcast %one : vector<f16> to !half
      %result = vector.contract #product %all, %y, %xy : !half, !half into !full
      {STORE}"""
    out, a, b = (each[:16, :16] for each in run(route, body, inputs))
    np.testing.assert_array_equal(out, (a + a[3, 5]) @ b)


def test_what_lies_beside_a_slice_does_not_reach_the_sum(route, inputs):
    body = f"""
      %left = vector.extract_strided_slice %x
          {{offsets = [0, 0], sizes = [16, 5], strides = [1, 1]}} : !half to vector<16x5xf16>
      %right = vector.extract_strided_slice %y {{offsets = [0], sizes = [5], strides = [1]}}
          : !half to vector<5x16xf16>
      %result = vector.contract #product %left, %right, %zeros
          : vector<16x5xf16>, vector<5x16xf16> into !full
      {STORE}"""
    inputs[0, :, 5:], inputs[1, 5:] = np.nan, np.inf
    out, a, b = run(route, body, inputs)
    np.testing.assert_array_equal(out[:16, :16], a[:16, :5] @ b[:5, :16])


def test_a_read_takes_any_mask_in_the_order_of_memory(route, inputs):
    body = f"""
      %three = arith.constant 3.0 : f16
      %mask = arith.cmpf ogt, %x, %y : !half
      %some = vector.transfer_read %a[%c16, %c0], %three, %mask {{permutation_map = #transposed}}
          : !in, !half
      %result = vector.contract #product %some, %y, %zeros : !half, !half into !full
      {STORE}"""
    out, a, b = run(route, body, inputs)
    some = np.where(a[:16, :16] > b[:16, :16], a[16:, :16], 3).T
    np.testing.assert_array_equal(out[:16, :16], some @ b[:16, :16])


def test_accesses_keep_their_order(route, inputs):
    """Each thread used to write all of the vector, so it needed no barrier to read it back."""
    body = f"""
      %before = memref.load %out[%c3, %c9] : !out
      vector.store %xy, %out[%c0, %c0] : !out, !full
      %after = memref.load %out[%c9, %c3] : !out
      %both = arith.addf %before, %after : f32
      %back = vector.transfer_read %out[%c0, %c0], %nought {{permutation_map = #transposed}}
          : !out, !full
      %twice = vector.contract #product %x, %y, %back : !half, !half into !full
      %factor = vector.broadcast %both : f32 to !full
      %result = vector.fma %twice, %factor, %xy : !full
      {STORE}"""
    out, a, b = (each[:16, :16] for each in run(route, body, inputs))
    xy = a @ b
    np.testing.assert_array_equal(out, (xy + xy.T) * (1 + xy[9, 3]) + xy)


def test_a_chain_that_stays_still_runs_beside_one_that_converts(route, inputs):
    body = """
      vector.store %xy, %out[%c0, %c0] : !out, !full
      %corner = vector.extract_strided_slice %x {offsets = [0, 0], sizes = [2, 2], strides = [1, 1]}
          : !half to vector<2x2xf16>
      %square = vector.contract #product %corner, %corner, %corner
          : vector<2x2xf16>, vector<2x2xf16> into vector<2x2xf16>
      %element = vector.extract %square[1, 0] : f16 from vector<2x2xf16>
      %wide = arith.extf %element : f16 to f32
      memref.store %wide, %out[%c31, %thread] : !out"""
    result = try_opt(source_of(body), route.flag)
    assert result.stderr.count("remark: 'vector.extract'") == 1
    assert result.stdout.count("vector.contract") == 1
    program, out = route.compile_converted(result.stdout), np.ones((32, 32), np.float32)
    program["main"](*inputs, out)
    a, b = inputs.astype(np.float32)
    np.testing.assert_array_equal(out[:16, :16], a[:16, :16] @ b[:16, :16])
    assert (out[31] == (a[:2, :2] @ a[:2, :2] + a[:2, :2])[1, 0]).all()


# Each gives one lane 3, from operands that are the same in all lanes.
OWN_NUMBERS = {
    "stack": """%slot = memref.alloca() : memref<index>
      memref.store %thread, %slot[] : memref<index>
      %own = memref.load %slot[] : memref<index>""",
    "atomic": """%one = arith.constant 1.0 : f32
      %ticket = memref.atomic_rmw addf %one, %out[%c31, %c31] : (f32, !out) -> f32
      %whole = arith.fptosi %ticket : f32 to i32
      %own = arith.index_cast %whole : i32 to index""",
    "call": "%own = func.call @get_thread() : () -> index",
    "register": """%id = nvvm.read.ptx.sreg.tid.x : i32
      %own = arith.index_cast %id : i32 to index""",
}


@pytest.mark.parametrize("name", OWN_NUMBERS)
def test_a_product_that_one_lane_writes_stays_whole(name, inputs):
    source = source_of(f"""{OWN_NUMBERS[name]}
      %is_chosen = arith.cmpi eq, %own, %c3 : index
      scf.if %is_chosen {{ vector.store %xy, %out[%c0, %c0] : !out, !full }}""")
    if name == "call":
        source += "func.func @get_thread() -> index { %id = gpu.thread_id x\n return %id : index }"
    result = try_opt(source, NVGPU.flag)
    assert "must be reached by all 32 lanes" in result.stderr
    out = np.ones((32, 32), np.float32)
    NVGPU.compile_converted(result.stdout)["main"](*inputs, out)
    a, b = inputs.astype(np.float32)[:, :16, :16]
    np.testing.assert_array_equal(out[:16, :16], a @ b)


def test_a_helper_serves_every_warp_of_a_block_of_unknown_size(route):
    """It is inlined three times, and takes ragged tiles of a matrix whose pitch is odd."""
    half, full = "memref<?x?xf16>", "memref<?x?xf32>"
    signature = f"({half}, {half}, {full}, index, index) -> ()"
    call = f"func.call @tile(%a, %b, %out, %row, %cCOLUMN) : {signature}"
    body = "%row = affine.apply affine_map<(t) -> (t floordiv 32 * 16)>(%thread)\n"
    body += "\n".join(call.replace("COLUMN", column) for column in ("0", "16", "32"))
    parameters = {"a": half, "b": half, "out": full, "threads": "index"}
    source = f"""{PRELUDE}
      func.func private @tile(%a: {half}, %b: {half}, %out: {full}, %i: index, %j: index) {{
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %c16 = arith.constant 16 : index
        %zero = arith.constant 0.0 : f16
        %zeros = arith.constant dense<0.0> : !full
        %depth = memref.dim %a, %c1 : {half}
        %sum = scf.for %k = %c0 to %depth step %c16 iter_args(%c = %zeros) -> !full {{
          %x = vector.transfer_read %a[%i, %k], %zero : {half}, !half
          %y = vector.transfer_read %b[%k, %j], %zero : {half}, !half
          %d = vector.contract #product %x, %y, %c : !half, !half into !full
          scf.yield %d : !full
        }}
        vector.transfer_write %sum, %out[%i, %j] : !full, {full}
        return
      }}
      {launcher("main", parameters, body, threads=32).replace("%sx = %c32", "%sx = %threads")}"""
    random = np.random.default_rng(0)
    a, b = (random.integers(-2, 3, shape).astype(np.float16) for shape in [(41, 37), (37, 35)])
    program, out = route.compile(source), np.zeros((41, 35), np.float32)
    program["main"](a, b, out, 96)
    np.testing.assert_array_equal(out, a @ b)
    assert program.cubin


def test_four_bit_integers_are_read_from_packed_memory():
    body = """
      %a = memref.view %bytes[%c0][] : memref<1024xi8> to memref<16x64xi4>
      %b = memref.view %bytes[%c512][] : memref<1024xi8> to memref<16x64xi4>
      %zeros = arith.constant dense<0> : vector<16x8xi32>
      %zero = arith.constant 0 : i4
      %x = vector.transfer_read %a[%c0, %c0], %zero : memref<16x64xi4>, vector<16x64xi4>
      %y = vector.transfer_read %b[%c8, %c0], %zero {permutation_map = #transposed}
          : memref<16x64xi4>, vector<64x8xi4>
      %d = vector.contract #product %x, %y, %zeros
          : vector<16x64xi4>, vector<64x8xi4> into vector<16x8xi32>
      vector.store %d, %out[%c0, %c0] : memref<16x8xi32>, vector<16x8xi32>"""
    parameters = {"bytes": "memref<1024xi8>", "out": "memref<16x8xi32>"}
    program = NVGPU.compile(PRELUDE + launcher("main", parameters, body, threads=32))
    values, out = (
        ELEMENTS["s4"].random(np.random.default_rng(0), (32, 64)),
        np.zeros((16, 8), np.int32),
    )
    program["main"](ELEMENTS["s4"].pack(values).ravel(), out)
    np.testing.assert_array_equal(out, values[:16].astype(np.int32) @ values[24:].T)
    assert "m16n8k64" in program.ptx


@pytest.mark.parametrize("options", ["", "use-nvgpu"])
@pytest.mark.parametrize(
    ("precision", "least", "most"), [("", 0, 1e-5), ("precision=tf32", 1e-4, 0.1)]
)
def test_f32_keeps_its_precision_unless_told(options, precision, least, most):
    source = source_of("vector.store %xy, %out[%c0, %c0] : !out, !full").replace("f16", "f32")
    a, b, out = np.random.default_rng(0).standard_normal((3, 32, 32), np.float32)
    Route(f"{options} {precision}".strip()).compile(source)["main"](a, b, out)
    error = out[:16, :16] - a[:16, :16].astype(np.float64) @ b[:16, :16]
    assert least <= np.abs(error).max() <= most


def test_a_transform_sequence_applies_the_pass_and_shows_its_remarks(inputs, caplog):
    sequence = """
      module attributes {transform.with_named_sequence} {
        transform.named_sequence @__transform_main(%root: !transform.any_op) {
          %f = transform.structured.match ops{["func.func"]} in %root
              : (!transform.any_op) -> !transform.any_op
          transform.apply_registered_pass "convert-vector-to-gpu"
              with options = {"use-nvgpu" = true} to %f : (!transform.any_op) -> !transform.any_op
          transform.yield
        }
      }"""
    body = """
      vector.store %xy, %out[%c0, %c0] : !out, !full
      %own = vector.load %out[%c16, %c0] : !out, vector<1x1xf32>
      %square = vector.contract #product %own, %own, %own
          : vector<1x1xf32>, vector<1x1xf32> into vector<1x1xf32>
      vector.store %square, %out[%c31, %thread] : !out, vector<1x1xf32>"""
    program = nv.compile(source_of(body) + sequence, device="emulator")
    assert len(re.findall(r"mma\.sync", program.ptx)) == 2
    assert "remark: 'vector.store' must get the same operands" in caplog.text


@pytest.mark.parametrize("route", [WMMA, NVGPU], ids=["wmma", "nvgpu"])
def test_the_passes_on_shared_memory_see_a_bf16_chain(route):
    """A second buffer must not take the bytes of one that a cast still reads."""
    kind, vector = "memref<16x16xbf16, #gpu.address_space<workgroup>>", "vector<16x16xbf16>"
    fill = f"""
      %sNAME = memref.alloc() : {kind}
      scf.for %i = %thread to %c256 step %c64 {{
        %at:2 = affine.delinearize_index %i into (16, 16) : index, index
        %value = memref.load %NAME[%at#0, %at#1] : memref<16x16xbf16>
        memref.store %value, %sNAME[%at#0, %at#1] : {kind}
      }}"""
    body = f"""{fill.replace("NAME", "a")} {fill.replace("NAME", "b")}
      %warp = gpu.subgroup_id : index
      %zeros = arith.constant dense<0.0> : !full
      %x = vector.load %sa[%c0, %c0] : {kind}, {vector}
      %y = vector.load %sb[%c0, %c0] : {kind}, {vector}
      %d = vector.contract #product %x, %y, %zeros : {vector}, {vector} into !full
      vector.store %d, %out[%warp, %c0, %c0] : memref<2x16x16xf32>, !full"""
    parameters = dict.fromkeys("ab", "memref<16x16xbf16>") | {"out": "memref<2x16x16xf32>"}
    source = PRELUDE + launcher("main", parameters, body, threads=64)
    passes = [
        "--nvgpu-insert-barriers",
        "--nvgpu-optimize-shared-memory",
        "--nvgpu-reuse-shared-memory",
    ]
    program = route.compile_converted(opt(convert(source, route.flag), *passes))
    a, b = ELEMENTS["bf16"].random(np.random.default_rng(0), (2, 16, 16))
    out = np.zeros((2, 16, 16), np.float32)
    program["main"](a, b, out)
    np.testing.assert_array_equal(out[1], a.astype(np.float32) @ b.astype(np.float32))
