"""What a whole kernel needs of the pipeline, beyond the lowering of each op."""

import re

import mlir_nvgpu as nv
import numpy as np
import pytest
from probes.tma import AWAIT_BYTES, BARRIER, EXPECT_BYTES, Map
from testing.harness import build, dump_shared, fill_shared, kernel

DYNAMIC = "memref<?xi8, #gpu.address_space<workgroup>>"
WORDS = "memref<64xi32, #gpu.address_space<workgroup>>"


def test_dynamic_shared_memory_is_aligned_and_apart_from_the_barriers():
    body = f"""
      %bytes = arith.constant 0 : index
      {EXPECT_BYTES}
      %raw = gpu.dynamic_shared_memory : {DYNAMIC}
      %words = memref.view %raw[%c0][] : {DYNAMIC} to {WORDS}
      %value = arith.index_cast %thread : index to i32
      memref.store %value, %words[%thread] : {WORDS}
      gpu.barrier
      {AWAIT_BYTES}
      %other = arith.subi %c63, %thread : index
      %read = memref.load %words[%other] : {WORDS}
      memref.store %read, %out[%thread] : memref<64xi32>"""
    program = build({"out": "memref<64xi32>"}, body, threads=64, shared_bytes=256)
    assert re.search(r"\.extern \.shared \.align 1024 \.b8 \w+\[\]", program.ptx)
    out = np.zeros(64, np.int32)
    program["main"](out)
    np.testing.assert_array_equal(out, np.arange(64)[::-1])


def test_an_empty_shared_global_is_the_dynamic_shared_memory():
    body = f"""
      %old = memref.get_global @old : memref<0xi32, 3>
      %sized = memref.reinterpret_cast %old to offset: [0], sizes: [64], strides: [1]
          : memref<0xi32, 3> to memref<64xi32, 3>
      %raw = gpu.dynamic_shared_memory : {DYNAMIC}
      %words = memref.view %raw[%c0][] : {DYNAMIC} to {WORDS}
      %zero = arith.constant 0 : i32
      %value = arith.index_cast %thread : index to i32
      memref.store %zero, %words[%thread] : {WORDS}
      memref.store %value, %sized[%thread] : memref<64xi32, 3>
      %read = memref.load %words[%thread] : {WORDS}
      memref.store %read, %out[%thread] : memref<64xi32>"""
    before = 'memref.global "private" @old : memref<0xi32, 3>\n'
    out = np.zeros(64, np.int32)
    kernel({"out": "memref<64xi32>"}, body, threads=64, shared_bytes=256, before=before)(out)
    np.testing.assert_array_equal(out, np.arange(64))


def test_a_shared_buffer_has_the_alignment_it_asks_for():
    body = ""
    for i in range(2):
        body += f"""
          %buffer{i} = memref.alloc() {{alignment = 256}} : memref<3xi32, 3>
          %address{i} = memref.extract_aligned_pointer_as_index %buffer{i}
              : memref<3xi32, 3> -> index
          memref.store %address{i}, %out[%c{i}] : memref<2xindex>"""
    out = np.zeros(2, np.int64)
    kernel({"out": "memref<2xindex>"}, body, threads=1, arch="sm_80")(out)
    assert out[0] != out[1] and not (out % 256).any()


def test_a_constant_of_the_host_is_a_constant_in_the_kernel():
    body = """
      %rest = arith.remui %thread, %c3 : index
      memref.store %rest, %out[%thread] : memref<32xindex>"""
    program = build({"out": "memref<32xindex>"}, body)
    assert not re.search(r"\b(rem|div)\.[us]64", program.ptx)
    out = np.zeros(32, np.int64)
    program["main"](out)
    np.testing.assert_array_equal(out, np.arange(32) % 3)


def test_a_tensor_map_is_an_argument_of_a_gpu_func(random):
    row = Map("f32", (32,))
    source = f"""
      module attributes {{gpu.container_module}} {{
        gpu.module @own {{
          gpu.func @copy(%map: {row}, %out: memref<32xf32>) kernel {{
            %c0 = arith.constant 0 : index
            %c1 = arith.constant 1 : index
            %c32 = arith.constant 32 : index
            %c1000000 = arith.constant 1000000 : index
            %bytes = arith.constant 128 : index
            %thread = gpu.thread_id x
            {EXPECT_BYTES}
            %x = memref.alloc() : {row.tile}
            nvgpu.tma.async.load %map[%c0], %landed[%c0] to %x, predicate = %leader
                : {row}, {BARRIER} -> {row.tile}
            {AWAIT_BYTES} {dump_shared("x", 32, "f32")}
            gpu.return
          }}
        }}
        func.func @main(%in: {row.tensor}, %out: memref<32xf32>) {{
          %c1 = arith.constant 1 : index
          %c32 = arith.constant 32 : index
          {row.create("in")}
          gpu.launch_func @own::@copy blocks in (%c1, %c1, %c1) threads in (%c32, %c1, %c1)
              args(%in_map : {row}, %out : memref<32xf32>)
          return
        }}
      }}"""
    program = nv.compile(source, arch="sm_90", device="emulator")
    assert re.search(r"\.param \.align 64 \.b8 \w+\[128\]", program.ptx)
    assert program.resources["copy"].stack_bytes == 0
    x, out = random.random(32, np.float32), np.zeros(32, np.float32)
    program["main"](x, out)
    np.testing.assert_array_equal(out, x)


def test_an_array_may_have_more_than_2_to_the_32_elements(random):
    # Pages of zeros that nothing touches take no memory.
    big = np.zeros((2**16 + 2, 2**16), np.int8)
    big[-1, :512] = random.integers(-128, 128, 512)
    body = """
      %x = memref.alloc() : memref<512xi8, 3>
      %column = arith.muli %thread, %c16 : index
      %copy = nvgpu.device_async_copy %big[%row, %column], %x[%column], 16
          : memref<?x?xi8> to memref<512xi8, 3>
      %group = nvgpu.device_async_create_group %copy
      nvgpu.device_async_wait %group
      %chunk = vector.load %x[%column] : memref<512xi8, 3>, vector<16xi8>
      %above = arith.subi %row, %c1 : index
      vector.store %chunk, %big[%above, %column] : memref<?x?xi8>, vector<16xi8>"""
    kernel({"big": "memref<?x?xi8>", "row": "index"}, body, arch="sm_80")(big, len(big) - 1)
    np.testing.assert_array_equal(big[-2], big[-1])
    assert big[-1].any() and not big[0].any()


def test_an_accumulator_is_stored_in_rows_that_are_far_apart():
    big = np.zeros((64, 2**26 + 2**22), np.int8)
    body = """
      %sevens = arith.constant dense<7> : vector<2x2xi32>
      %sums = nvgpu.warpgroup.accumulator.from_vector %sevens : vector<2x2xi32> -> !sums
      nvgpu.warpgroup.mma.store %sums, %big : !sums to memref<?x?xi8>"""
    alias = "!sums = !nvgpu.warpgroup.accumulator<fragmented = vector<64x8xi32>>\n"
    kernel({"big": "memref<?x?xi8>"}, body, threads=128, before=alias)(big)
    np.testing.assert_array_equal(big[:, :9], [[7] * 8 + [0]] * 64)


def test_matrix_shaped_vector_ops_lower(random):
    body = """
      %x = vector.load %in[%c0, %c0] : memref<4x4xf32>, vector<4x4xf32>
      %flipped = vector.transpose %x, [1, 0] : vector<4x4xf32> to vector<4x4xf32>
      %lowest = arith.constant dense<-1.0> : vector<4xf32>
      %tops = vector.multi_reduction <maxnumf>, %x, %lowest [1] : vector<4x4xf32> to vector<4xf32>
      %spread = vector.broadcast %tops : vector<4xf32> to vector<4x4xf32>
      %shifted = arith.subf %flipped, %spread : vector<4x4xf32>
      %weights = math.exp2 %shifted : vector<4x4xf32>
      vector.store %weights, %out[%c0, %c0] : memref<4x4xf32>, vector<4x4xf32>"""
    x, out = random.random((4, 4), np.float32), np.zeros((4, 4), np.float32)
    kernel({"in": "memref<4x4xf32>", "out": "memref<4x4xf32>"}, body, threads=1)(x, out)
    np.testing.assert_allclose(out, np.exp2(x.T - x.max(axis=1)), rtol=1e-6)


@pytest.mark.parametrize("passes", [(), ("--fold-memref-alias-ops", "--canonicalize")])
def test_ops_on_subviews_reach_the_same_elements_once_folded(passes, random):
    aliases = """
      !rows = memref<8x8xf16, strided<[64, 1], offset: ?>>
      !from = memref<8x8xf16, strided<[16, 1], offset: 8>, 3>
      !to = memref<8x8xf16, strided<[16, 1], offset: 128>, 3>\n"""
    body = """
      %tile = memref.alloc() : memref<2x8x16xf16, 3>
      %rows = memref.subview %in[%top, 16] [8, 8] [2, 1] : memref<?x32xf16> to !rows
      %from = memref.subview %tile[0, 0, 8] [1, 8, 8] [1, 1, 1] : memref<2x8x16xf16, 3> to !from
      %to = memref.subview %tile[1, 0, 0] [1, 8, 8] [1, 1, 1] : memref<2x8x16xf16, 3> to !to
      %row = arith.remui %thread, %c8 : index
      %copies = arith.cmpi ult, %thread, %c8 : index
      scf.if %copies {
        %copy = nvgpu.device_async_copy %rows[%row, %c0], %from[%row, %c0], 8 : !rows to !from
        %group = nvgpu.device_async_create_group %copy
        nvgpu.device_async_wait %group
      }
      gpu.barrier
      %v = nvgpu.ldmatrix %from[%row, %c0] {numTiles = 1 : i32, transpose = true}
          : !from -> vector<1x2xf16>
      nvgpu.stmatrix %v, %to[%row, %c0] : vector<1x2xf16> to !to
      nvgpu.fence.proxy.async
      gpu.barrier
      nvgpu.bulk.async.store %to[%row, %c0], %out[%row, %c0], %c8, predicate = %copies
          : !to to memref<8x8xf16>
      nvgpu.tma.store.commit
      nvgpu.tma.store.wait"""
    parameters = {"in": "memref<?x32xf16>", "out": "memref<8x8xf16>", "top": "index"}
    x, out = random.random((20, 32)).astype(np.float16), np.zeros((8, 8), np.float16)
    kernel(parameters, body, before=aliases, passes=passes)(x, out, 3)
    np.testing.assert_array_equal(out, x[3:19:2, 16:24].T)


def test_cleanup_passes_keep_loads_on_their_side_of_a_wait(random):
    load = """nvgpu.ldmatrix %x[%start] {numTiles = 4 : i32, transpose = false}
        : memref<128xf32, 3> -> vector<4x1xf32>"""
    body = f"""{fill_shared("x", 128, "f32")}
      %start = arith.muli %thread, %c4 : index
      %old = {load}
      gpu.barrier
      %copy = nvgpu.device_async_copy %y[%start], %x[%start], 4
          : memref<128xf32> to memref<128xf32, 3>
      %group = nvgpu.device_async_create_group %copy
      nvgpu.device_async_wait %group
      gpu.barrier
      %new = {load}
      %change = arith.subf %new, %old : vector<4x1xf32>
      vector.store %change, %out[%start, %c0] : memref<128x1xf32>, vector<4x1xf32>"""
    parameters = {"x_in": "memref<128xf32>", "y": "memref<128xf32>", "out": "memref<128x1xf32>"}
    passes = ("--canonicalize", "--cse", "--loop-invariant-code-motion", "--control-flow-sink")
    (x, y), out = random.random((2, 128), np.float32), np.zeros((128, 1), np.float32)
    kernel(parameters, body, passes=passes)(x, y, out)
    np.testing.assert_array_equal(out.reshape(32, 4).T.ravel(), y - x)
