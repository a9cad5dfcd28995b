"""Products, shared tiles, rings, roles, barriers, clusters and layouts."""

import linecache
import re
from xml.etree import ElementTree

import ml_dtypes
import mlir_nvgpu as nv
import numpy as np
import pytest
from mlir_nvgpu import lang as nl
from tutorial_5_attention import attention
from tutorial_6_persistent_gemm import gemm

kernel = nl.kernel(device="emulator")


def integers(*shape, dtype=np.float16, seed=0):
    return np.random.default_rng(seed).integers(0, 4, shape).astype(dtype)


@kernel
def product(a, b, c, *, shape, place=lambda tile: tile):
    m, n, k = shape
    with nl.grid(1):
        c[:m, :n] = a[:m, :k] @ place(b[:n, :k]).T


@pytest.mark.parametrize(
    ("arch", "dtype", "shape", "instruction"),
    [
        ("sm_90a", np.float16, (64, 32, 32), "wgmma.mma_async.sync.aligned.m64n32k16.f32.f16"),
        ("sm_90a", np.float16, (32, 32, 32), "m16n8k16"),
        ("sm_90a", np.uint8, (64, 32, 64), "k32.s32.u8.u8"),
        ("sm_90a", ml_dtypes.float8_e4m3fn, (64, 16, 32), "k32.f32.e4m3"),
        ("sm_90a", np.float32, (64, 16, 16), "k8.f32.tf32"),
        ("sm_80", ml_dtypes.bfloat16, (64, 32, 32), "m16n8k16.row.col.f32.bf16"),
        ("sm_80", np.float64, (16, 16, 8), "m8n8k4"),
        ("sm_75", np.float16, (32, 32, 16), "m16n8k8"),
        ("sm_80", np.float32, (6, 10, 3), "fma"),
    ],
)
@pytest.mark.parametrize("place", [{}, {"place": nl.share}], ids=["registers", "shared"])
def test_dot_picks_its_unit(arch, dtype, shape, instruction, place):
    m, n, k = shape
    a, b, c = integers(m, k, dtype=dtype), integers(n, k, dtype=dtype, seed=1), np.zeros((m, n))
    product.options(arch=arch)(a, b, c, shape=shape, **place)
    np.testing.assert_array_equal(c, a.astype(float) @ b.astype(float).T)
    assert instruction in product.options(arch=arch).compile(a, b, c, shape=shape, **place).ptx


@pytest.mark.parametrize("engine", ["tma", "cp_async", "registers"])
@pytest.mark.parametrize("stages", [2, 4])
def test_a_pipeline_runs_again_for_each_tile(engine, stages):
    @kernel
    def column_sums(x, out):
        with nl.grid(nl.multiprocessors()):
            for _, j in nl.tiles(1, nl.cdiv(x.shape[1], 32)):
                total, columns = nl.zeros(32), nl.span(j * 32, 32)
                steps = range(0, len(x), 16)
                load = lambda i: x[i : i + 16, columns]  # noqa: B023, E731
                for i, tile in nl.pipelined(steps, load, stages=stages, engine=engine):
                    if i == 32:
                        continue
                    total += tile.read().sum(axis=0)
                out[columns] = total

    x = integers(90, 200, dtype=np.float32)
    column_sums(x, out := np.zeros(200, np.float32))
    np.testing.assert_array_equal(out, x.sum(0) - x[32:48].sum(0))


def test_two_roles_read_one_ring_and_meet_at_a_barrier():
    @kernel
    def extremes(x, out):
        with nl.grid(1):
            ring, done = nl.Ring(2, swizzle=nl.Swizzle(64)), nl.Barrier(warps=6)
            with nl.role(warps=1):
                for i in range(0, len(x), 8):
                    ring.fill(x[i : i + 8, :32])
            for row, (warps, function) in enumerate([(4, np.max), (2, np.min)]):
                with nl.role(warps):
                    total = 0.0
                    for _ in range(0, len(x), 8):
                        total += function(ring.wait().read(), axis=0)
                        ring.release()
                    out[row, :32] = total
                    if row == 0:
                        done.arrive()
                    else:
                        done.wait()
                        out[2, :32] = out[0, :32] - total

    x = integers(48, 32, dtype=np.float32)
    extremes(x, out := np.zeros((3, 32), np.float32))
    high, low = (function(x.reshape(6, 8, 32), 1).sum(0) for function in (np.max, np.min))
    np.testing.assert_array_equal(out, [high, low, high - low])


def test_a_slot_that_is_never_filled_is_a_deadlock_on_its_python_line():
    @kernel
    def stuck(x):
        with nl.grid(1):
            ring = nl.Ring(1)
            ring.fill(x[0, :8, :32])
            for _ in range(len(x)):
                ring.wait()

    with pytest.raises(nv.KernelError) as caught:
        stuck(np.zeros((2, 8, 32), np.float32))
    assert caught.value.kind == "deadlock"
    assert f"test_blocks.py:{stuck.__wrapped__.__code__.co_firstlineno + 6}" in str(caught.value)


def test_multicast_along_both_axes_of_a_cluster():
    @kernel
    def multiply(a, b, c):
        with nl.grid(2, 4, cluster=(2, 2)) as (i, j):
            ring, sums = nl.Ring(2), nl.zeros((64, 64))
            rows, columns = nl.span(i * 64, 64), nl.span(j * 64, 64)
            for k in range(0, len(b), 32):
                ring.fill(a[rows, k : k + 32], b[k : k + 32, columns], multicast=(1, 0))
                sums = nl.dot(*ring.wait(), sums)
                ring.release()
            c.T.store((columns, rows), sums.T, tma=True)

    a, b, c = integers(120, 160), integers(160, 200, seed=1), np.zeros((200, 120), np.float16).T
    multiply(a, b, c)
    np.testing.assert_array_equal(c, a @ b)
    ptx = multiply.compile(a, b, c).ptx
    assert "multicast::cluster" in ptx and "global.shared::cta" in ptx and "stmatrix" in ptx


def test_blocks_of_a_cluster_see_each_other_after_a_sync():
    @kernel
    def swap(x, out):
        with nl.grid(4, cluster=2) as block:
            x[block, :32] = nl.arange(32) * block
            nl.sync_cluster()
            out[block, :32] = x[block ^ 1, :32]

    swap(x := np.zeros((4, 32), int), out := np.zeros((4, 32), int))
    np.testing.assert_array_equal(out, x[[1, 0, 3, 2]])
    assert x.any()


@pytest.mark.parametrize("cluster", [1, 2])
def test_the_scheduler_visits_each_tile_once_in_groups(cluster):
    @kernel
    def visit(counts, order):
        with nl.grid(nl.multiprocessors(), cluster=cluster) as block:
            number = block
            for i, j in nl.tiles(*counts.shape, group=4):
                nl.atomic_add(counts, (i, j), 1)
                order[i, j] = number
                number += nl.grid_size()

    visit(counts := np.zeros((7, 3), np.int32), order := np.zeros((7, 3), np.int32))
    assert (counts == 1).all()
    np.testing.assert_array_equal(order[:4], np.arange(12).reshape(3, 4).T)


@pytest.mark.parametrize("head", [64, 128])
def test_attention_keeps_its_softmax_in_registers_and_its_products_in_flight(head):
    x = np.zeros((1, 1, 256, head), np.float16)
    compiled = attention.compile(x, x, x, x, head=head, causal=True)
    [resources] = compiled.resources.values()
    assert (resources.spill_bytes, resources.notes, compiled.conversions) == (0, (), [])
    assert not re.search(r"(ld|st)\.shared|ldmatrix", compiled.ptx)
    # Both products start; the exponentials lie between the waits for the first and the second.
    overlapped = re.search(r"DEPBAR.LE gsb0, 0x1(.*?)DEPBAR.LE gsb0, 0x0", compiled.sass, re.S)[1]
    assert overlapped.count("MUFU.EX2") >= 64


def test_the_persistent_gemm_has_no_spills_or_notes():
    x = np.zeros((256, 256), np.float16)
    [resources] = gemm.compile(x, x, x).resources.values()
    assert (resources.spill_bytes, resources.notes) == (0, ())


ROWS = nl.Layout.blocked((128, 1))


@kernel
def relaid(x, out):
    with nl.grid(1):
        tile = nl.with_layout(x[:128, :32], nl.Layout.blocked((16, 8), run=4))
        out[:128, :32] = nl.share(nl.with_layout(tile, ROWS), swizzle=32).read()


def test_named_layouts_and_the_conversions_between_them():
    x = integers(128, 32, dtype=np.float32)
    relaid(x, out := np.zeros_like(x))
    np.testing.assert_array_equal(out, x)
    compiled, line = relaid.compile(x, out), relaid.__wrapped__.__code__.co_firstlineno + 4
    [conversion] = compiled.conversions
    assert (conversion.position.line, conversion.target) == (line, ROWS)
    assert conversion.source == nl.Layout.blocked((16, 8), run=4)
    assert "shared" in conversion.cost
    assert {ROWS, nl.Swizzle(32)} <= set(compiled.layouts(line))


def labels(drawable, path):
    assert drawable.svg(path) == drawable._repr_svg_() == path.read_text()
    return [node.text for node in ElementTree.parse(path).iter() if node.tag.endswith("text")]


def test_layouts_swizzles_and_profiles_draw_themselves(tmp_path):
    path = tmp_path / "picture.svg"
    accumulator = nl.Layout(((0, 2), (0, 4), (1, 0), (2, 0), (4, 0)))
    assert labels(accumulator, path)[1:] == [str(lane) for lane in range(32)]
    assert labels(nl.Swizzle(128), path)[9:17] == [f"1.{place ^ 1}" for place in range(8)]

    @kernel
    def strided(x):
        with nl.grid(1):
            x[0, :128] = (x[:128, 1] < 1) & (x[:128, 2] > 0)

    [profile] = strided.profile(np.zeros((128, 128), np.float32))
    texts = labels(profile, path)
    assert any("(x[:128, 1] < 1) & " in text for text in texts)
    wasted = max(row.global_sectors_fetched - row.global_sectors_used for row in profile.rows)
    assert wasted == 224 and "224" in texts


@pytest.mark.parametrize("steps", [[(1, 1)], [(3, 0)], [(0, 2), (0, 2)], [(-1, 0)]])
def test_a_layout_checks_its_steps(steps):
    with pytest.raises(ValueError, match="power of two along one axis"):
        nl.Layout(steps)


def test_roles_after_a_return_on_rows_that_an_array_names():
    @kernel
    def ragged(a, b, c, bounds):
        with nl.grid(3, len(bounds) - 1) as (block, group):
            first, end = bounds[group] + block * 64, bounds[group + 1]
            if first >= end:
                return
            ring = nl.Ring(1)
            with nl.role(4):
                ring.fill(a[first : first + 64, :32], b[group, :32, :16])
            with nl.role(4):
                result = nl.dot(*ring.wait())
                inside = nl.arange(64)[:, None] < end - first
                c.store((nl.span(first, 64), slice(16)), result, mask=inside)

    a, b, bounds = integers(200, 32), integers(3, 32, 16), np.array([0, 70, 70, 200], np.int32)
    ragged(a, b, c := np.zeros((200, 16), np.float32), bounds)
    np.testing.assert_array_equal(c, np.vstack([a[:70] @ b[0], a[70:] @ b[2]]))


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])
def test_attention_in_one_team_converts_only_to_store(arch):
    @nl.kernel(device="emulator", arch=arch)
    def simple(q, k, v, out):
        with nl.grid(nl.cdiv(len(q), 64)) as block:
            rows = nl.span(block * 64, 64)
            query, peak, total = q[rows, :32], nl.full(64, -np.inf), nl.zeros(64)
            sums, steps = 0.0, range(0, len(k), 32)
            for i, (key, value) in nl.pipelined(
                steps, lambda i: (k[i : i + 32, :32].T, v[i : i + 32, :32])
            ):
                scores = query @ key
                if i + 32 > len(k):
                    scores = np.where(i + nl.arange(32) < len(k), scores, -np.inf)
                old, peak = peak, np.maximum(peak, scores.max(axis=1))
                weights, decay = np.exp(scores - peak[:, None]), np.exp(old - peak)
                total = total * decay + weights.sum(axis=1)
                sums = nl.dot(weights.astype(v.dtype), value, sums * decay[:, None])
            out[rows, :32] = sums / total[:, None]

    q, k, v = np.random.default_rng(0).uniform(-1, 1, (3, 75, 32)).astype(np.float16)
    simple(q, k, v, out := np.zeros((75, 32), np.float32))
    weights = np.exp(q.astype(float) @ k.astype(float).T)
    np.testing.assert_allclose(out, weights @ v / weights.sum(1, keepdims=True), atol=1e-3)
    [widening] = simple.compile(q, k, v, out).conversions
    assert "out[rows, :32] =" in linecache.getline(__file__, widening.position.line)


def test_tma_stores_in_a_loop_reuse_their_buffer():
    @kernel
    def count(out):
        with nl.grid(1):
            for i in range(0, out.shape[1], 32):
                out.store((slice(16), slice(i, i + 32)), nl.arange(32) + i, tma=True)

    count(out := np.zeros((10, 100), np.int32))
    np.testing.assert_array_equal(out, np.tile(np.arange(100), (10, 1)))
    assert "global.shared::cta" in count.compile(out).ptx


def test_a_product_in_a_loop_that_its_own_result_steers():
    def grow(a, zeros):
        sums = zeros
        while sums.max() < 1000:
            sums += a @ a.T
            if sums[5, 9] > 300:
                sums *= 2
        return sums

    @kernel
    def run(a, out):
        with nl.grid(1):
            out[:64, :64] = grow(a[:64, :16], nl.zeros((64, 64)))

    run(a := integers(64, 16), out := np.zeros((64, 64)))
    np.testing.assert_array_equal(out, grow(a.astype(float), np.zeros((64, 64))))


def test_two_roles_take_every_second_tile_of_one_ring():
    @kernel
    def ping_pong(a, b, c):
        steps, count = nl.cdiv(len(b), 32), nl.cdiv(len(a), 64)
        with nl.grid(1):
            ring, turns = nl.Ring(3), [nl.Barrier(8), nl.Barrier(8)]
            with nl.role(4):
                for i in range(count):
                    for k in range(steps):
                        depth = nl.span(k * 32, 32)
                        ring.fill(a[nl.span(i * 64, 64), depth], b[depth, :32])
            for own in (0, 1):
                with nl.role(4):
                    for i in range(own, count, 2):
                        if i > 0:
                            ring.skip(steps)
                            turns[own].wait()
                        sums = 0.0
                        for _ in range(steps):
                            sums = nl.dot(*ring.wait(), sums)
                            ring.release()
                        if i + 1 < count:
                            turns[1 - own].arrive()
                        c[nl.span(i * 64, 64), :32] = sums

    a, b = integers(300, 136), integers(136, 32, seed=1)
    ping_pong(a, b, c := np.zeros((300, 32), np.float32))
    np.testing.assert_array_equal(c, a @ b)
