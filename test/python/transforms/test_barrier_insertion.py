import re

import mlir_nvgpu as nv
import numpy as np
import pytest
from testing.exchanges import COPY_IN_A_CALL, DATA, GET, KERNELS, LINE, PUT, exchange
from testing.harness import REPOSITORY
from testing.random_kernels import check_random_kernel, random_kernel
from testing.scripting import (
    ASYNC,
    BARRIERS,
    MBARRIER,
    Comparison,
    Kernel,
    integers,
    main,
    transform,
    without_barriers,
)


def barriers(text):
    return text.count("gpu.barrier")


def restored(source, *first, arch="sm_90a", **options):
    start = without_barriers(source)
    return Comparison(source, *first, BARRIERS, start=start, arch=arch, **options)


@pytest.mark.parametrize("name", KERNELS)
def test_a_stripped_kernel_gets_no_more_barriers_than_it_had(name):
    source = KERNELS[name]
    with pytest.raises(nv.KernelError, match=r"race|uninitialized"):
        Kernel(without_barriers(source), "sm_90a")(integers(64), 5)
    comparison = restored(source)
    for n in (1, 2, 5):
        comparison.check(integers(64), n)
    assert barriers(comparison.text) <= barriers(source)


@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_with_its_barriers_gets_none(name):
    assert barriers(transform(KERNELS[name], BARRIERS).text) == barriers(KERNELS[name])


def test_threads_that_keep_to_their_own_elements_need_no_barrier():
    source = exchange(f"""
      {PUT}
      scf.for %i = %c0 to %n step %c1 {{
        %x = memref.load %line[%thread] : {LINE}
        %y = arith.muli %x, %own : i32
        memref.store %y, %line[%thread] : {LINE}
      }}
      %result = memref.load %line[%thread] : {LINE}""")
    comparison = Comparison(source, BARRIERS)
    comparison.check(integers(64), 3)
    assert not barriers(comparison.text)


def test_a_copy_that_a_callee_starts_gets_a_barrier_after_its_wait():
    restored(COPY_IN_A_CALL).check(integers(64), 0)


def test_two_stages_of_copies_made_asynchronous_before_they_have_barriers():
    source = exchange(f"""
      %second = memref.alloc() : {LINE}
      %first_in = memref.load %data[%thread] : {DATA}
      memref.store %first_in, %line[%thread] : {LINE}
      gpu.barrier
      %theirs = memref.load %line[%mirror] : {LINE}
      %second_in = memref.load %data[%thread] : {DATA}
      memref.store %second_in, %second[%thread] : {LINE}
      %mine = memref.load %second[%thread] : {LINE}
      %result = arith.subi %theirs, %mine : i32""")
    comparison = restored(source, ASYNC)
    comparison.check(integers(64), 0)
    assert comparison.after.count("global_bytes_used", "async_copy") == 2 * 256


def test_atomics_of_two_kinds_keep_their_order():
    source = exchange(f"""
      {PUT}
      gpu.barrier
      %sum = memref.atomic_rmw addi %own, %line[%mirror] : (i32, {LINE}) -> i32
      gpu.barrier
      %mixed = memref.atomic_rmw ori %own, %line[%thread] : (i32, {LINE}) -> i32
      gpu.barrier
      {GET}""")
    comparison = restored(source)
    comparison.check(integers(64), 0)
    assert barriers(comparison.text) == 3


def where(limit, body, otherwise=""):
    return f"""%below_{limit} = arith.cmpi ult, %thread, %{limit} : index
      scf.if %below_{limit} {{ {body} }} else {{ {otherwise} }}"""


def move(source, target="%thread"):
    return f"""%moved = memref.load %line[{source}] : {LINE}
      memref.store %moved, %line[{target}] : {LINE}"""


def reverse_below(x, n):
    return np.r_[x[::-1][:n], x[n:]]


SQUARE = "memref<8x8xi32, 3>"
# What each does to the line, with an %n of 40.
DIVERGENT = {
    "a branch": (where("n", move("%mirror")), lambda x: reverse_below(x, 40)),
    "an else": (where("c8", "", move("%mirror")), lambda x: np.r_[x[:8], x[::-1][8:]]),
    "nested branches": (
        where("c48", where("n", move("%mirror"))),
        lambda x: reverse_below(x, 40),
    ),
    "one branch against the other": (
        where("c32", move("%thread", "%mirror"), move("%thread", "%mirror")),
        lambda x: np.r_[x[:32], x[31::-1]],
    ),
    "a branch in a loop": (
        f"scf.for %i = %c0 to %c2 step %c1 {{ {where('n', move('%mirror'))} }}",
        lambda x: reverse_below(reverse_below(x, 40), 40),
    ),
    "a helper": (
        f"func.call @move(%line, %mirror, %thread) : ({LINE}, index, index) -> ()",
        lambda x: x[::-1],
    ),
}
HELPER = (
    f"func.func private @move(%line: {LINE}, %i: index, %j: index) {{ {move('%i', '%j')}\nreturn }}"
)


@pytest.mark.parametrize("name", DIVERGENT)
def test_a_hazard_where_no_barrier_can_go_is_moved_to_where_one_can(name):
    body, reference = DIVERGENT[name]
    helper = HELPER if "func.call" in body else ""
    source = exchange(f"{PUT}\ngpu.barrier\n{body}\ngpu.barrier\n{GET}", before=helper)
    x = integers(64)
    with pytest.raises(nv.KernelError, match="race"):
        Kernel(source)(x, 40)
    text, diagnostics = transform(source, BARRIERS)
    assert not diagnostics and "@move" not in text
    np.testing.assert_array_equal(Kernel(text)(x, 40)[0], reference(x)[::-1])


@pytest.mark.parametrize(
    "body",
    [
        where("c1", f"scf.for %i = %c0 to %n step %c1 {{ {move('%n', '%i')} }}"),
        f"""scf.for %i = %thread to %n step %c64 {{
          %x = memref.load %line[%i] : {LINE}
          %twice = arith.addi %x, %x : i32
          memref.store %twice, %line[%i] : {LINE}
        }}""",
        f"""%square = memref.alloc() : {SQUARE}
        linalg.fill ins(%zero : i32) outs(%square : {SQUARE})
        scf.for %i = %thread to %n step %c64 {{
          %row = arith.divui %i, %c8 : index
          %column = arith.remui %i, %c8 : index
          %x = memref.load %square[%row, %column] : {SQUARE}
          %sum = arith.addi %x, %own : i32
          memref.store %sum, %square[%row, %column] : {SQUARE}
        }}""",
        f"""scf.for %i = %thread to %n step %c64 {{
          %place = arith.subi %n, %i : index
          memref.store %own, %line[%place] : {LINE}
        }}""",
    ],
    ids=["one thread", "each thread's own elements", "in rows and columns", "a fill"],
)
def test_a_divergent_loop_whose_threads_share_nothing_is_accepted(body):
    comparison = restored(exchange(f"{PUT}\ngpu.barrier\n{body}\ngpu.barrier\n{GET}"))
    comparison.check(integers(64), 40)
    assert not comparison.diagnostics


@pytest.mark.parametrize(
    ("example", "arch", "entry", "shapes"),
    [
        ("ampere_gemm", "sm_80", "gemm", [(130, 200), (200, 72), (130, 72)]),
        (
            "attention",
            "sm_90a",
            "attention",
            [(1, 70, 64), (1, 330, 64), (1, 330, 64), (1, 70, 64)],
        ),
    ],
)
def test_a_stripped_example_gets_no_more_barriers_than_it_had(example, arch, entry, shapes):
    source = (REPOSITORY / f"examples/{example}.mlir").read_text()
    comparison = restored(source, "--nvgpu-outline-kernels", arch=arch, entry=entry)
    random = np.random.default_rng(0)
    comparison.check(*(random.standard_normal(shape).astype(np.float16) for shape in shapes))
    assert barriers(comparison.text) <= barriers(source)


def test_a_store_that_tma_reads_gets_its_fence():
    tensor_map = f"""!nvgpu.tensormap.descriptor<tensor = {LINE}, swizzle = none, l2promo = none,
        oob = zero, interleave = none>"""
    host = f"""%any = memref.cast %out : {DATA} to memref<*xi32>
      %map = nvgpu.tma.create.descriptor %any box[%c64] : memref<*xi32> -> {tensor_map}"""
    body = f"""
      %line = memref.alloc() : {LINE}
      %leader = arith.cmpi eq, %thread, %c0 : index
      %own = memref.load %data[%thread] : {DATA}
      {PUT}
      nvgpu.fence.proxy.async
      gpu.barrier
      scf.if %leader {{
        nvgpu.tma.async.store %line to %map[%c0] : {LINE} -> {tensor_map}
        nvgpu.tma.store.commit
        nvgpu.tma.store.wait
      }}"""
    source = main({"data": DATA, "out": DATA}, body, host=host)
    stripped = re.sub(r"nvgpu\.fence\S*", "", without_barriers(source))
    comparison = Comparison(source, BARRIERS, start=stripped, arch="sm_90a")
    data, out = comparison.check(integers(64), np.zeros(64, np.int32))
    np.testing.assert_array_equal(out, data)
    assert barriers(comparison.text) == 1


def test_a_load_that_tma_overwrites_gets_its_fence():
    source = exchange(f"""
      %ready = nvgpu.mbarrier.create -> {MBARRIER}
      %leader = arith.cmpi eq, %thread, %c0 : index
      nvgpu.mbarrier.init %ready[%c0], %c1, predicate = %leader : {MBARRIER}
      %result = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %own) -> i32 {{
        nvgpu.fence.proxy.async
        gpu.barrier
        scf.if %leader {{
          nvgpu.mbarrier.arrive.expect_tx %ready[%c0], %c256 : {MBARRIER}
          nvgpu.bulk.async.load %data[%c0], %line[%c0], %c64, %ready[%c0]
              : {DATA} to {LINE}, {MBARRIER}
        }}
        %phase = arith.index_castui %i : index to i1
        nvgpu.mbarrier.try_wait.parity %ready[%c0], %phase, %c1000 : {MBARRIER}
        %x = memref.load %line[%mirror] : {LINE}
        %new = arith.addi %sum, %x : i32
        scf.yield %new : i32
      }}""")
    unfenced = source.replace("nvgpu.fence.proxy.async", "")
    with pytest.raises(nv.KernelError, match="may overtake the read"):
        Kernel(unfenced, "sm_90a")(integers(64), 3)
    for start in (unfenced, without_barriers(unfenced)):
        [result] = Comparison(source, BARRIERS, start=start, arch="sm_90a").check(integers(64), 3)
        np.testing.assert_array_equal(result, integers(64) + 3 * integers(64)[::-1])


@pytest.mark.parametrize("seed", range(12))
def test_random_kernels_are_race_free(seed):
    source = random_kernel(seed)
    comparison = restored(source)
    check_random_kernel(comparison)
    assert barriers(comparison.text) < barriers(source)
