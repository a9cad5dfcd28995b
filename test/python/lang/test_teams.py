"""Teams of any number of warps, sums over a cluster, rare work, and early launches."""

import mlir_nvgpu as nv
import numpy as np
import pytest
from mlir_nvgpu import lang as nl

kernel = nl.kernel(device="emulator")
RANDOM = np.random.default_rng(0)


def integers(*shape, dtype=np.float16):
    return RANDOM.integers(-3, 4, shape).astype(dtype)


@kernel
def centred_product(a, b, c, t, *, m, n, warps):
    with nl.grid(1, warps=warps):
        sums = a[:m, :32] @ b[:32, :n]
        sums = sums - sums.max(axis=0, keepdims=True) + sums.sum(axis=1, keepdims=True)
        c[:m, :n] = sums + c[:m, :n]
        t[:n, :m] = sums.T + t[:n, :m]


@pytest.mark.parametrize(
    ("arch", "m", "n", "warps"),
    [
        ("sm_90a", 192, 64, 12),
        ("sm_90a", 384, 32, 12),
        ("sm_90a", 64, 96, 12),
        ("sm_90a", 128, 64, 12),
        ("sm_90a", 320, 16, 20),
        ("sm_80", 96, 32, 6),
        ("sm_80", 48, 40, 3),
        ("sm_80", 32, 56, 7),
    ],
)
def test_any_number_of_warps(arch, m, n, warps):
    a, b, c, t = integers(m, 32), integers(32, n), integers(m, n, dtype="f4"), np.ones((n, m), "f4")
    sums = a.astype("f4") @ b.astype("f4")
    sums = sums - sums.max(axis=0, keepdims=True) + sums.sum(axis=1, keepdims=True)
    expected = sums + c
    centred_product.options(arch=arch)(a, b, c, t, m=m, n=n, warps=warps)
    assert (c == expected).all() and (t == sums.T + 1).all()


def test_three_warpgroups_repeat_no_product():
    def products(m, warps):
        arrays = integers(m, 32), integers(32, 64), np.ones((m, 64), "f4"), np.ones((64, m), "f4")
        [profile] = centred_product.profile(*arrays, m=m, n=64, warps=warps)
        return profile.total.tensor_core_instructions

    assert products(192, 12) == 3 * products(64, 4)


def test_a_slice_of_a_tile_in_three_parts():
    @kernel
    def halves(x, out):
        with nl.grid(1, warps=3):
            tile = x[:48, :32]
            out[:24, :32] = tile[:24] - tile[24:]

    x, out = integers(48, 32), np.zeros((24, 32), np.float16)
    halves(x, out)
    assert (out == x[:24] - x[24:]).all()


@kernel
def scattered(x, out, *, blocks, strips):
    with nl.grid(len(x), cluster=blocks) as block:
        out[block, :24, : 48 // strips] = nl.cluster_sum(x[block, :24, :48], strips)


@pytest.mark.parametrize(("blocks", "strips"), [(1, 1), (2, 2), (3, 3), (4, 1), (8, 6)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_a_cluster_shares_out_its_sum(blocks, strips, dtype):
    x, out = (
        integers(2 * blocks, 24, 48, dtype=dtype),
        np.ones((2 * blocks, 24, 48 // strips), dtype),
    )
    scattered(x, out, blocks=blocks, strips=strips)
    for given, got in zip(np.split(x, 2), np.split(out, 2), strict=True):
        assert (np.hstack(got[:strips]) == given.sum(axis=0)).all() and not got[strips:].any()


def test_a_cluster_sums_only_once():
    @kernel
    def repeated(x, count: int):
        with nl.grid(2, cluster=2):
            for row in range(count):
                x[row, :128] = nl.cluster_sum(x[row, :128])

    with pytest.raises(nv.CompileError, match="runs once in each block"):
        repeated(np.ones((2, 128), np.float32), 2)


@kernel
def tamed(x, out, *, hint, axis):
    with nl.grid(1):
        tile = x[:64, :32]
        wild = hint(tile.max(axis=axis, keepdims=True) > 100)
        first = np.where(wild, np.exp(tile - tile.max(axis=axis, keepdims=True)), tile)
        out[0, :64, :32] = first
        out[1, :64, :32] = np.where(wild, first / first.sum(axis=axis, keepdims=True), first + 1)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("wild", [[], [5], range(64)])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_hint_changes_no_result(axis, wild, dtype):
    x = RANDOM.standard_normal((64, 32)).astype(dtype)
    x[list(wild), 3] = 200
    hinted, plain = np.zeros((2, 2, 64, 32), dtype)
    tamed(x, hinted, hint=nl.rarely, axis=axis)
    tamed(x, plain, hint=lambda condition: condition, axis=axis)
    assert (hinted == plain).all()


def test_rare_work_is_skipped():
    x, out = np.ones((64, 32), np.float32), np.zeros((2, 64, 32), np.float32)

    def instructions():
        return tamed.profile(x, out, hint=nl.rarely, axis=1)[0].total.instructions

    usual = instructions()
    x[:, 3] = 200
    assert usual < 0.7 * instructions()


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])
def test_an_early_grid_prefetches_and_then_waits(arch):
    @nl.kernel(device="emulator", arch=arch)
    def column_sums(x, out):
        with nl.grid(1, early=True):
            ring, total = nl.Ring(1, prefetch=4), nl.zeros((8, 32))
            for row in range(0, len(x), 8):
                ring.fill(x[row : row + 8, :32])
                total += ring.wait().read()
                ring.release()
            out[:32] = total.sum(axis=0)

    x, out = integers(50, 32, dtype="f4"), np.zeros(32, "f4")
    column_sums(x, out)
    assert (out == x.sum(axis=0)).all()
    ptx = column_sums.compile(x, out).ptx
    places = [ptx.find(each) for each in ("bulk.prefetch", "griddepcontrol.wait", "bulk.tensor")]
    assert 0 < places[0] < places[1] < places[2] if arch == "sm_90a" else places == [-1] * 3
