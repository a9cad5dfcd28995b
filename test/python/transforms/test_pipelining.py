import re

import numpy as np
import pytest
from testing.scripting import (
    ASYNC,
    BARRIERS,
    MBARRIER,
    REORDER,
    REUSE,
    SWIZZLE,
    TMA,
    Comparison,
    integers,
    main,
    pipeline,
    try_step,
    without_barriers,
)
from testing.streams import (
    DELICATE,
    DISTINCT,
    FETCH_BY_TMA,
    FOUR,
    OUT,
    ROWS,
    TILE,
    USE,
    check_trip_counts,
    fetch,
    fetch_async,
    stream,
)

SQUARE, SHARED_SQUARE = "memref<?x8x32xi32>", "memref<8x32xi32, 3>"


def pending_groups(comparison):
    return max(map(int, re.findall(r"cp\.async\.wait_group\s+(\d+)", comparison.after.program.ptx)))


LOOPS = {
    "synchronous": stream(fetch() + USE),
    "asynchronous": stream(fetch_async() + USE),
    "partly filled": stream("%count = arith.remui %i, %c5 : index" + fetch_async(", %count") + USE),
    "run twice": stream(fetch() + USE, repeats=2),
    "loop of copies": stream(
        f"""
        scf.for %j = %thread to %c256 step %c64 {{
          %v = memref.load %in[%i, %j] : {ROWS}
          memref.store %v, %tile[%j] : {TILE}
        }} {USE}"""
    ),
    "two buffers": stream(
        f"""
        %half = arith.shrui %i, %c1 : index
        {fetch()} {fetch("%half", tile="%second", name="w")}
        gpu.barrier
        %y = memref.load %tile[%theirs] : {TILE}
        %z = memref.load %second[%theirs] : {TILE}
        %x = arith.muli %y, %z : i32
        gpu.barrier""",
        before=f"%second = memref.alloc() : {TILE}",
    ),
    "gathered row": stream(
        f"""
        %word = memref.load %in[%i, %c0] : {ROWS}
        %number = arith.index_castui %word : i32 to index
        %limit = arith.addi %i, %c1 : index
        %row = arith.remui %number, %limit : index
        {fetch("%row")} {USE}"""
    ),
    "distinct output": stream(
        fetch(source="%source") + USE + f"\nmemref.store %x, %sink[%i, %thread] : {OUT}",
        before=DISTINCT,
        out="%sink",
    ),
}


@pytest.mark.parametrize("name", LOOPS)
@pytest.mark.parametrize(("depth", "peel"), [(2, False), (4, True)])
def test_every_trip_count_keeps_its_result(name, depth, peel):
    comparison = Comparison(LOOPS[name], pipeline(depth, peel))
    check_trip_counts(comparison)
    assert pending_groups(comparison) in (depth - 2, depth - 1)
    assert f"memref<{depth}x256xi32, 3>" in comparison.text


@pytest.mark.parametrize("depth", [1, 2, 3, 5])
def test_a_refilled_buffer_is_multiplied_and_each_row_fetched_once(depth):
    comparison = Comparison(LOOPS["synchronous"], pipeline(depth))
    check_trip_counts(comparison)
    assert comparison.after.shared_bytes == depth * comparison.before.shared_bytes
    comparison.check(integers(9, 256), np.zeros((13, 64), np.int32), 0, 7, 1)
    assert comparison.after.count("global_bytes_used", "async_copy") == 7 * 1024


def test_a_buffer_with_a_part_for_each_iteration_keeps_its_size():
    whole = "memref<9x256xi32, 3>"
    body = f"""
      %v = vector.load %in[%i, %mine] : {ROWS}, {FOUR}
      vector.store %v, %all[%i, %mine] : {whole}, {FOUR}
      gpu.barrier
      %x = memref.load %all[%i, %theirs] : {whole}"""
    source = stream(body, before=f"%all = memref.alloc() : {whole}", step="%c1")
    comparison = Comparison(source, pipeline(3))
    check_trip_counts(comparison)
    assert pending_groups(comparison) > 0
    assert comparison.after.shared_bytes == comparison.before.shared_bytes


@pytest.mark.parametrize(("depth", "peel"), [(2, False), (3, False), (4, True)])
def test_barriers_inserted_afterwards_are_one_for_each_iteration(depth, peel):
    source = LOOPS["synchronous"]
    steps = pipeline(depth, peel), BARRIERS
    comparison = Comparison(source, *steps, start=without_barriers(source))
    check_trip_counts(comparison)
    barriers = []
    for trips in (8, 9):
        comparison.check(integers(9, 256), np.zeros((13, 64), np.int32), 0, trips, 1)
        barriers.append(comparison.after.count("instructions", "gpu.barrier"))
    assert barriers[1] - barriers[0] == 2, "each of two warps meets one more"


@pytest.mark.parametrize(
    ("depth", "peel", "repeats"), [(2, False, 1), (3, True, 1), (3, False, 2), (4, True, 3)]
)
def test_tma_loads_are_pipelined(depth, peel, repeats):
    source = stream(FETCH_BY_TMA, repeats=repeats)
    comparison = Comparison(source, TMA, pipeline(depth, peel), arch="sm_90a")
    check_trip_counts(comparison)
    assert f"num_barriers = {depth}" in comparison.text
    assert comparison.after.count("bytes_moved", "tma.async.load") == 0, "the last ran no trips"
    assert comparison.after.shared_bytes >= depth * 1024


@pytest.mark.parametrize("depth", [2, 4])
def test_a_wgmma_loop_on_swizzled_tma_tiles(depth):
    matrix, tile, out = "memref<64x?xf16>", "memref<64x64xf16, 3>", "memref<64x64xf32>"
    before = f"""
      !map = !nvgpu.tensormap.descriptor<tensor = {tile}, swizzle = swizzle_128b, l2promo = none,
          oob = zero, interleave = none>
      !operand = !nvgpu.warpgroup.descriptor<tensor = {tile}, swizzle = swizzle_128b>
      !sums = !nvgpu.warpgroup.accumulator<fragmented = vector<64x64xf32>>\n"""
    host = f"""%any = memref.cast %in : {matrix} to memref<*xf16>
      %map = nvgpu.tma.create.descriptor %any box[%c64, %c64] : memref<*xf16> -> !map"""
    body = f"""
      %tile = memref.alloc() : {tile}
      %operand = nvgpu.warpgroup.generate.descriptor %tile : {tile} -> !operand
      %full = nvgpu.mbarrier.create -> {MBARRIER}
      %leader = arith.cmpi eq, %thread, %c0 : index
      nvgpu.mbarrier.init %full[%c0], %c1, predicate = %leader : {MBARRIER}
      nvgpu.fence.proxy.async
      %zeros = nvgpu.warpgroup.mma.init.accumulator -> !sums
      %end = scf.for %i = %c0 to %steps step %c1 iter_args(%sums = %zeros) -> !sums {{
        gpu.barrier
        %k = arith.muli %i, %c64 : index
        scf.if %leader {{
          nvgpu.mbarrier.arrive.expect_tx %full[%c0], %c8192 : {MBARRIER}
          nvgpu.tma.async.load %map[%k, %c0], %full[%c0] to %tile : !map, {MBARRIER} -> {tile}
        }}
        %phase = arith.index_castui %i : index to i1
        nvgpu.mbarrier.try_wait.parity %full[%c0], %phase, %c1000 : {MBARRIER}
        %new = nvgpu.warpgroup.mma %operand, %operand, %sums {{waitGroup = 0}}
            : !operand, !operand, !sums -> !sums
        scf.yield %new : !sums
      }} {{staged}}
      nvgpu.warpgroup.mma.store %end, %out : !sums to {out}"""
    parameters = {"in": matrix, "out": out, "steps": "index"}
    source = main(parameters, body, threads=128, before=before, host=host)
    comparison = Comparison(source, pipeline(depth, peel=depth > 2), arch="sm_90a")
    x = integers(64, 448, dtype=np.float16) % 5
    for steps in (0, 1, 2, 7):
        _, product = comparison.check(x, np.ones((64, 64), np.float32), steps)
        part = x[:, : 64 * steps].astype(np.float32)
        np.testing.assert_array_equal(product, part @ part.T)
    assert comparison.after.shared_bytes >= depth * 8192


def test_an_outlined_kernel_with_a_narrow_counter_and_a_workgroup_buffer():
    tile = "memref<256xi32, #gpu.address_space<workgroup>>"
    body = (fetch() + USE).replace(TILE, tile)
    source = f"""
      module attributes {{gpu.container_module}} {{
        gpu.module @kernels {{
          gpu.func @sum(%in: {ROWS}, %out: {OUT}, %low: i32, %high: i32)
              workgroup(%tile: {tile}) kernel {{
            %c0 = arith.constant 0 : index
            %three = arith.constant 3 : i32
            %thread = gpu.thread_id x
            %mine = affine.apply affine_map<(t) -> (4 * t)>(%thread)
            %theirs = affine.apply affine_map<(t) -> (255 - 4 * t)>(%thread)
            %end = scf.for %n = %low to %high step %three iter_args(%sum = %three) -> i32 : i32 {{
              %from_low = arith.subi %n, %low : i32
              %i = arith.index_cast %from_low : i32 to index
              {body}
              %new = arith.subi %x, %sum : i32
              scf.yield %new : i32
            }} {{staged}}
            memref.store %end, %out[%c0, %thread] : {OUT}
            gpu.return
          }}
        }}
        func.func @main(%in: {ROWS}, %out: {OUT}, %low: i32, %high: i32) {{
          %c1 = arith.constant 1 : index
          %c64 = arith.constant 64 : index
          gpu.launch_func @kernels::@sum blocks in (%c1, %c1, %c1) threads in (%c64, %c1, %c1)
              args(%in : {ROWS}, %out : {OUT}, %low : i32, %high : i32)
          return
        }}
      }}"""
    comparison = Comparison(source, pipeline(3, peel=True))
    top, out = 2**31 - 1, np.zeros((13, 64), np.int32)
    for low, high in [
        (-7, 9),
        (5, 6),
        (top - 15, top - 2),
        (top, -top),
        (-top, top // 2**28 - top),
    ]:
        comparison.check(integers(16, 256), out, low, high)
    assert comparison.after.shared_bytes == 3 * 1024


@pytest.mark.parametrize("name", DELICATE)
def test_delicate_loop_keeps_its_result(name):
    check_trip_counts(Comparison(DELICATE[name], pipeline(3, failures="suppress"), arch="sm_90a"))


def test_arguments_may_overlap_unless_they_are_promised_distinct():
    source = stream(fetch() + USE + f"\nmemref.store %x, %out[%i, %thread] : {OUT}")
    refused = try_step(source, pipeline(2))
    assert refused.returncode == 1
    assert "distinct_objects" in refused.stderr


@pytest.mark.parametrize("seed", range(8))
def test_random_combinations(seed):
    random = np.random.default_rng(seed)
    depth, peel = int(random.integers(2, 7)), bool(random.integers(2))
    body = f"""
      %row = arith.divui %thread, %c8 : index
      %column = arith.remui %mine, %c32 : index
      %zero = arith.constant 0 : i32
      %count = arith.subi %c{random.integers(2, 9)}, %i : index
      %mask = vector.create_mask %count : vector<4xi1>
      %v = vector.transfer_read %in[%i, %row, %column], %zero, %mask : {SQUARE}, {FOUR}
      vector.transfer_write %v, %square[%row, %column] {{in_bounds = [true]}}
          : {FOUR}, {SHARED_SQUARE}
      gpu.barrier
      %down = arith.remui %thread, %c8 : index
      %across = arith.muli %row, %c4 : index
      %x = memref.load %square[%down, %across] : {SHARED_SQUARE}
      gpu.barrier"""
    before = f"%square = memref.alloc() : {SHARED_SQUARE}"
    source = stream(body, before=before, rows=SQUARE, repeats=1 + seed % 2)
    middle = [pipeline(depth, peel), SWIZZLE, REORDER, BARRIERS]
    steps = [ASYNC, *(middle[i] for i in random.permutation(4)), REUSE]
    comparison = Comparison(source, *steps, start=without_barriers(source))
    check_trip_counts(comparison, (8, 32))
    comparison.check(integers(4, 8, 32), np.zeros((13, 64), np.int32), 0, 4, 1)
    assert comparison.after.count("bytes_moved", "async_copy") > 0
    conflicts = [k.count("bank_conflicts", "load") for k in (comparison.before, comparison.after)]
    assert conflicts[1] < conflicts[0]
