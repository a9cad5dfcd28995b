import numpy as np
import pytest
from testing.emulation.witnesses import aligned
from testing.tile_kernels import build, kernel, small_integers, total


def padded(array, row, column, shape):
    """The tile at a corner that may be anywhere."""
    margin = 100
    top, left = row + margin, column + margin
    return np.pad(array, margin)[top : top + shape[0], left : left + shape[1]]


@pytest.mark.parametrize("element", ["i8", "f16", "f32", "f64"])
@pytest.mark.parametrize("transposes", [False, True])
def test_loads_give_zeros_and_stores_stop_at_the_edge(element, transposes):
    matrix, tile = f"memref<?x?x{element}>", f"tensor<32x64x{element}>"
    dims = "dims [1, 0]" if transposes else ""
    program = build(
        kernel(
            {"a": matrix, "b": matrix, "i": "index", "j": "index"},
            f"""%t = nvgpu.tile.load %a[%i, %j] {dims} : {matrix} -> {tile}
            nvgpu.tile.store %t, %b[%c0, %c0] : {tile} to {matrix}""",
        )
    )
    for shape, row, column, kept in [
        ((80, 96), 16, 32, (32, 64)),
        ((17, 29), 3, 5, (31, 63)),
        ((40, 48), -16, -16, (20, 48)),
        ((40, 48), -3, -5, (1, 1)),
        ((0, 16), 0, 0, (32, 64)),
    ]:
        a, b = small_integers(shape, element), small_integers(kept, element, 1)
        program["main"](a, b, row, column)
        expected = (
            padded(a, row, column, (64, 32)).T if transposes else padded(a, row, column, kept)
        )
        np.testing.assert_array_equal(b, expected[: kept[0], : kept[1]])


def test_a_copy_is_coalesced_in_sixteen_byte_accesses():
    matrix, tile = "memref<64x64xf16>", "tensor<64x64xf16>"
    program = build(
        kernel(
            {"a": matrix, "b": matrix},
            f"""%t = nvgpu.tile.load %a[%c0, %c0] : {matrix} -> {tile}
            nvgpu.tile.store %t, %b[%c0, %c0] dims [1, 0] : {tile} to {matrix}""",
        )
    )
    a, b = small_integers((64, 64), "f16"), small_integers((64, 64), "f16", 1)
    program["main"](a, b)
    np.testing.assert_array_equal(b, a.T)
    counts = total(program)
    assert counts.global_sectors_fetched == counts.global_sectors_used
    assert program.ptx.count("ld.global") == program.ptx.count("st.global") == 4


@pytest.mark.parametrize("warps", [1, 3, 8])
@pytest.mark.parametrize("result", [(24, 1), (1, 64), (1, 1)])
def test_reductions_and_broadcasts(warps, result):
    matrix, tile = "memref<24x64xi32>", "tensor<24x64xi32>"
    small = f"tensor<{result[0]}x{result[1]}xi32>"
    program = build(
        kernel(
            {"a": matrix},
            f"""%t = nvgpu.tile.load %a[%c0, %c0] : {matrix} -> {tile}
            %sum = nvgpu.tile.reduce %t : {tile} -> {small} {{
            ^combine(%x: i32, %y: i32):
              %z = arith.addi %x, %y : i32
              nvgpu.yield %z : i32
            }}
            %all = nvgpu.tile.broadcast %sum : {small} -> {tile}
            %line = nvgpu.tile.iota : tensor<1x64xi32>
            %columns = nvgpu.tile.broadcast %line : tensor<1x64xi32> -> {tile}
            %scaled = arith.muli %all, %columns : {tile}
            %r = arith.subi %t, %scaled : {tile}
            nvgpu.tile.store %r, %a[%c0, %c0] : {tile} to {matrix}""",
            warps,
        )
    )
    a = small_integers((24, 64), "i32")
    axes = tuple(axis for axis in (0, 1) if result[axis] == 1)
    expected = a - a.sum(axes, keepdims=True) * np.arange(64)
    program["main"](a)
    np.testing.assert_array_equal(a, expected)


def test_tiles_pass_through_loops_branches_and_helpers():
    matrix, tile = "memref<32x32xf32>", "tensor<32x32xf32>"
    source = kernel(
        {"a": matrix, "b": "memref<16x32xf32>", "n": "index"},
        f"""%first = nvgpu.tile.load %a[%c0, %c0] : {matrix} -> {tile}
        %last:2 = scf.while (%t = %first, %i = %c0) : ({tile}, index) -> ({tile}, index) {{
          %more = arith.cmpi ult, %i, %n : index
          scf.condition(%more) %t, %i : {tile}, index
        }} do {{
        ^body(%t: {tile}, %i: index):
          %is_second = arith.cmpi eq, %i, %c1 : index
          %next = scf.if %is_second -> {tile} {{
            %ones = arith.constant dense<1.0> : {tile}
            %raised = arith.addf %t, %ones : {tile}
            scf.yield %raised : {tile}
          }} else {{
            %mixed = func.call @mix(%t) : ({tile}) -> {tile}
            scf.yield %mixed : {tile}
          }}
          %j = arith.addi %i, %c1 : index
          scf.yield %next, %j : {tile}, index
        }}
        %half = nvgpu.tile.slice %last#0[16, 0] : {tile} -> tensor<16x32xf32>
        nvgpu.tile.store %half, %b[%c0, %c0] : tensor<16x32xf32> to memref<16x32xf32>""",
    )
    source += f"""
    func.func private @mix(%t: {tile}) -> {tile} {{
      %flipped = nvgpu.tile.transpose %t : {tile} -> {tile}
      %larger = arith.cmpf ogt, %t, %flipped : {tile}
      %sum = arith.addf %t, %flipped : {tile}
      %r = arith.select %larger, %sum, %flipped : tensor<32x32xi1>, {tile}
      return %r : {tile}
    }}"""
    a, b = small_integers((32, 32), "f32"), small_integers((16, 32), "f32")
    expected = a
    for step in range(3):
        mixed = np.where(expected > expected.T, expected + expected.T, expected.T)
        expected = expected + 1 if step == 1 else mixed
    build(source)["main"](a, b, 3)
    np.testing.assert_array_equal(b, expected[16:])


def test_accesses_to_one_buffer_keep_their_order():
    matrix, tile = "memref<32x32xi32, 3>", "tensor<32x32xi32>"
    program = build(
        kernel(
            {"a": "memref<32x32xi32>", "n": "index"},
            f"""%buffer = memref.alloc() : {matrix}
            %t = nvgpu.tile.load %a[%c0, %c0] : memref<32x32xi32> -> {tile}
            nvgpu.tile.store %t, %buffer[%c0, %c0] : {tile} to {matrix}
            scf.for %i = %c0 to %n step %c1 {{
              %shifted = nvgpu.tile.load %buffer[%c1, %c3] dims [1, 0] : {matrix} -> {tile}
              nvgpu.tile.store %shifted, %buffer[%c0, %c0] : {tile} to {matrix}
            }}
            %r = nvgpu.tile.load %buffer[%c0, %c0] : {matrix} -> {tile}
            nvgpu.tile.store %r, %a[%c0, %c0] : {tile} to memref<32x32xi32>""",
        )
    )
    a = small_integers((32, 32), "i32")
    expected = padded(padded(a, 1, 3, a.shape).T, 1, 3, a.shape).T
    program["main"](a, 2)
    np.testing.assert_array_equal(a, expected)


def test_each_warp_works_on_its_own_rows():
    matrix, tile = "memref<?x?xf16>", "tensor<16x16xf16>"
    program = build(
        kernel(
            {"a": matrix},
            f"""%warp = arith.divui %thread, %c32 : index
            %row = arith.muli %warp, %c16 : index
            nvgpu.each_warp {{
              %t = nvgpu.tile.load %a[%row, %c0] : {matrix} -> {tile}
              nvgpu.tile.store %t, %a[%row, %c0] dims [1, 0] : {tile} to {matrix}
            }}""",
        )
    )
    a = small_integers((64, 16), "f16")
    expected = a.reshape(4, 16, 16).transpose(0, 2, 1).reshape(64, 16)
    program["main"](a)
    np.testing.assert_array_equal(a, expected)


def test_an_fma_product_whose_rows_are_padded():
    """LLVM loads each row of B with the padding after it, which nothing has written."""
    program = build(
        kernel(
            {"a": "memref<16x3xf32>", "b": "memref<3x3xf32>"},
            """%x = nvgpu.tile.load %a[%c0, %c0] : memref<16x3xf32> -> tensor<16x3xf32>
            %y = nvgpu.tile.load %b[%c0, %c0] : memref<3x3xf32> -> tensor<3x3xf32>
            %z = nvgpu.tile.dot fma %x, %y, %x : tensor<16x3xf32>, tensor<3x3xf32>, tensor<16x3xf32>
            nvgpu.tile.store %z, %a[%c0, %c0] : tensor<16x3xf32> to memref<16x3xf32>""",
        ),
        "sm_80",
    )
    a, b = small_integers((16, 3), "f32"), small_integers((3, 3), "f32")
    expected = a @ b + a
    program["main"](a, b)
    np.testing.assert_array_equal(a, expected)


@pytest.mark.parametrize(
    ("unit", "arch"),
    [("fma", "sm_75"), ("mma_sync", "sm_80"), ("wgmma", "sm_90a")],
)
def test_one_product_feeds_the_next(unit, arch):
    matrix, tile, sums = "memref<64x64xf16>", "tensor<64x64xf16>", "tensor<64x64xf32>"
    shape = "{mmaShape = array<i64: 16, 8, 16>}" if unit == "mma_sync" else ""
    program = build(
        kernel(
            {"q": matrix, "k": matrix, "v": matrix, "o": "memref<64x64xf32>"},
            f"""%zero = arith.constant dense<0.0> : {sums}
            %qt = nvgpu.tile.load %q[%c0, %c0] : {matrix} -> {tile}
            %kt = nvgpu.tile.load %k[%c0, %c0] dims [1, 0] : {matrix} -> {tile}
            %vt = nvgpu.tile.load %v[%c0, %c0] : {matrix} -> {tile}
            %s = nvgpu.tile.dot {unit} %qt, %kt, %zero {shape} : {tile}, {tile}, {sums}
            %p = arith.truncf %s : {sums} to {tile}
            %r = nvgpu.tile.dot {unit} %p, %vt, %zero {shape} : {tile}, {tile}, {sums}
            nvgpu.tile.store %r, %o[%c0, %c0] : {sums} to memref<64x64xf32>""",
        ),
        arch,
    )
    q, k, v = (small_integers((64, 64), "f16", seed) for seed in range(3))
    o = aligned(np.zeros((64, 64), np.float32))
    program["main"](q, k, v, o)
    np.testing.assert_array_equal(o, q.astype(np.float32) @ k.T @ v)
    counts = total(program)
    assert (counts.tensor_core_instructions > 0) == (unit != "fma")
    if unit == "mma_sync":
        assert counts.shared_passes == 0
        assert "shfl" not in program.ptx[: program.ptx.rindex("mma.sync")]


def test_buffers_that_a_loop_swaps_keep_their_order():
    matrix, tile = "memref<64x64xf32>", "tensor<64x64xf32>"
    program = build(
        kernel(
            {"a": matrix, "b": matrix},
            f"""%last:2 = scf.for %i = %c0 to %c3 step %c1 iter_args(%from = %a, %to = %b)
                -> ({matrix}, {matrix}) {{
              %t = nvgpu.tile.load %from[%c1, %c1] : {matrix} -> {tile}
              nvgpu.tile.store %t, %to[%c0, %c0] : {tile} to {matrix}
              scf.yield %to, %from : {matrix}, {matrix}
            }}""",
        )
    )
    a, b = small_integers((64, 64), "f32"), small_integers((64, 64), "f32", 1)
    expected = padded(a, 3, 3, a.shape)
    program["main"](a, b)
    np.testing.assert_array_equal(b, expected)
