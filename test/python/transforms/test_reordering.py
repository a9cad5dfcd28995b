import re

import numpy as np
import pytest
from testing.random_kernels import check_random_kernel, random_kernel
from testing.scripting import HANDSHAKE, MBARRIER, REORDER, Comparison, integers, main, transform

ROWS, TILE = "memref<24x64xi32>", "memref<24x64xi32, 3>"


def filled(body):
    return main(
        {"data": ROWS},
        f"""
        %one = arith.constant 1 : i32
        %mirror = arith.subi %c63, %thread : index
        %tile = memref.alloc() : {TILE}
        scf.for %i = %c0 to %c24 step %c1 {{
          %value = memref.load %data[%i, %thread] : {ROWS}
          memref.store %value, %tile[%i, %thread] : {TILE}
        }}
        gpu.barrier
        {body}
        memref.store %result, %data[%c0, %thread] : {ROWS}""",
    )


def most_live_values(text):
    """The most i32 values that are defined and still to be used, in the order of the lines."""
    lines = text.splitlines()
    last_use = {name: i for i, line in enumerate(lines) for name in re.findall(r"%\w+", line)}
    defined = [re.match(r" *(%\d+) = .*i32", line) for line in lines]
    lives = [range(i, last_use[found[1]]) for i, found in enumerate(defined) if found]
    return max(sum(i in life for life in lives) for i in range(len(lines)))


def test_loads_made_all_at_once_move_to_their_uses():
    loads = (f"%x{i} = memref.load %tile[%c{i}, %mirror] : {TILE}" for i in range(24))
    mixed = (f"%y{i} = arith.xori %x{i}, %one : i32" for i in range(24))
    sums = (f"%s{i + 1} = arith.subi %y{i}, %s{i} : i32" for i in range(24))
    body = "\n".join([*loads, *mixed, *sums]).replace("%s0", "%one").replace("%s24", "%result")
    comparison = Comparison(filled(body), REORDER)
    comparison.check(integers(24, 64))
    assert most_live_values(transform(filled(body), "--verify-each").text) >= 24
    assert most_live_values(comparison.text) <= 4


def test_a_sum_is_not_moved_away_from_the_operands_that_it_frees():
    body = "%s0 = arith.constant 0 : i32"
    for i in range(8):
        body += f"""
          %x{i} = memref.load %data[%c{i}, %thread] : {ROWS}
          %s{i + 1} = arith.addi %s{i}, %x{i} : i32"""
    comparison = Comparison(filled(body.replace("%s8", "%result")), REORDER)
    comparison.check(integers(24, 64))
    assert most_live_values(comparison.text) <= 2


OVERWRITE = f"memref.store %one, %tile[%c1, %thread] : {TILE}"
ROW = "memref<64xi32, strided<[1], offset: 64>, 3>"
OBSTACLES = {
    "store": OVERWRITE,
    "store through a view": f"""
      %row = memref.subview %tile[1, 0] [1, 64] [1, 1] : {TILE} to {ROW}
      memref.store %one, %row[%thread] : {ROW}""",
    "store in a loop": f"scf.for %j = %c0 to %mirror step %c9 {{ {OVERWRITE} }}",
    "atomic": f"%old = memref.atomic_rmw addi %one, %tile[%c1, %thread] : (i32, {TILE}) -> i32",
    "another thread's store": f"""gpu.barrier
      memref.store %one, %tile[%c1, %mirror] : {TILE}""",
    "named barrier": f"""nvgpu.named_barrier.sync %c1, %c64
      memref.store %one, %tile[%c1, %mirror] : {TILE}""",
    "collective op": f"linalg.fill ins(%one : i32) outs(%tile : {TILE})",
    "asynchronous copy": f"""
      %token = nvgpu.device_async_copy %data[%c2, %thread], %tile[%c1, %thread], 1
          : {ROWS} to {TILE}
      %group = nvgpu.device_async_create_group %token
      nvgpu.device_async_wait %group""",
}


@pytest.mark.parametrize("name", OBSTACLES)
def test_a_load_stays_before_what_may_overwrite_it(name):
    body = f"""
      %x = memref.load %tile[%c1, %thread] : {TILE}
      {OBSTACLES[name]}
      %result = arith.addi %x, %one : i32"""
    data = integers(24, 64)
    [out] = Comparison(filled(body), REORDER).check(data)
    np.testing.assert_array_equal(out[0], data[1] + 1)


def test_a_load_stays_before_the_arrival_that_frees_its_buffer():
    body = f"""{HANDSHAKE}
      %x = memref.load %tile[%c1, %mirror] : {TILE}
      %arrival = nvgpu.mbarrier.arrive %ready[%c0] : {MBARRIER} -> !nvgpu.mbarrier.token
      nvgpu.mbarrier.try_wait.parity %ready[%c0], %even, %c1000 : {MBARRIER}
      {OVERWRITE}
      %result = arith.addi %x, %one : i32"""
    Comparison(filled(body), REORDER, arch="sm_90a").check(integers(24, 64))


def test_a_shuffle_stays_where_the_whole_warp_runs_it():
    body = f"""
      %lanes = arith.constant 32 : i32
      %x = memref.load %tile[%c1, %thread] : {TILE}
      %theirs, %valid = gpu.shuffle xor %x, %one, %lanes : i32
      %some = arith.cmpi ult, %thread, %c9 : index
      %result = scf.if %some -> i32 {{ scf.yield %theirs : i32 }} else {{ scf.yield %x : i32 }}"""
    Comparison(filled(body), REORDER).check(integers(24, 64))


@pytest.mark.parametrize("seed", range(3))
def test_random_kernels_keep_their_results(seed):
    check_random_kernel(Comparison(random_kernel(200 + seed), REORDER))
