"""Views as values, beside NumPy on their true lengths; and reshaped, viewed and zeroed arrays."""

import mlir_nvgpu as nv
import numpy as np
import pytest
from mlir_nvgpu import lang as nl

kernel = nl.kernel(device="emulator")
random = np.random.default_rng(0)


@kernel
def softmax(x):
    out = nl.empty(x.shape, np.float32)
    with nl.grid(len(x)) as row:
        weights = np.exp(x[row] - x[row].max())
        out[row] = weights / weights.sum()
    return out


@pytest.mark.parametrize("width", [1, 3, 100, 128, 77])
def test_softmax_needs_no_width(width):
    x = random.standard_normal((3, width), np.float32) - 200
    weights = np.exp(x - x.max(1, keepdims=True))
    np.testing.assert_allclose(softmax(x), weights / weights.sum(1, keepdims=True), rtol=1e-5)


def test_sizes_of_one_class_share_their_code_which_checks_the_class():
    a, b, c = (np.ones((2, width), np.float32) for width in (68, 100, 132))
    assert softmax.compile(a) is softmax.compile(b) is not softmax.compile(c)
    with pytest.raises(nv.KernelError, match="compiled for 65 to 128 elements along axis 1 of x"):
        softmax.compile(a)["softmax"](c)


@kernel
def applied(x, out, *, function):
    with nl.grid(1):
        out[...] = function(x)


FUNCTIONS = {
    "extremes": lambda x: (x - 9).max(1, keepdims=True) + np.min(x + 9, 0) + abs(x).argmin(0),
    "moments": lambda x: (x + 1).var(1, ddof=1)[:, None] + x.mean(0) + (x + 1).sum(),
    "places": lambda x: (x - 9).argmax() + 1000 * (x + 9).argmin(1) + (x != 0).all(),
    "sorts": lambda x: np.sort(x + 9)[:, ::-1] + np.argsort(x, 0),
    "scans": lambda x: np.cumsum(x + 1, 1) + np.maximum.reduce(x - 9, 1, keepdims=True),
    "reversals": lambda x: x[::-1] + x[2][::-1] * x[..., ::-1] + x[::-1, 3][:, None],
    "products": lambda x: (x + 1) @ (x.T - 1),
    "slices": lambda x: x[:, 1:] - x[:, :-1] + (x * 2)[0, -1] + np.float32(x[1, 1:]),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_nothing_past_the_end_shows(name):
    x = random.standard_normal((5, 27), np.float32)
    expected = FUNCTIONS[name](x)
    applied(x, out := np.zeros_like(expected), function=FUNCTIONS[name])
    np.testing.assert_allclose(out, expected, rtol=1e-4, atol=1e-4)


def test_gathers_loops_and_the_languages_functions():
    @kernel
    def run(table, ids, out):
        with nl.grid(1):
            total = nl.zeros(table.shape[1])
            for step in range(len(ids) // 4):
                total += nl.sigmoid(table[ids[nl.span(4 * step, 4)]]).sum(0)
            out[:] = total + nl.top_k(-total, 2)[0][1] + nl.arange(len(out))

    table, ids = random.standard_normal((9, 37), np.float32), random.integers(0, 9, 8)
    run(table, ids, out := np.zeros(37, np.float32))
    total = (1 / (1 + np.exp(-table[ids]))).sum(0)
    np.testing.assert_allclose(out, total - np.sort(total)[1] + np.arange(37), atol=1e-4)


def test_what_cannot_be_right_is_refused():
    x = np.ones(27, np.float32)
    with pytest.raises(nv.KernelError, match="must have one length"):
        applied(x, np.ones(28, np.float32), function=np.negative)
    with pytest.raises(nv.CompileError, match=r"np\.roll takes no tile that spans a whole axis"):
        applied(x, x.copy(), function=lambda x: np.roll(x, 1))
    with pytest.raises(nv.CompileError, match="give the grid more warps"):
        applied(*np.ones((2, 1 << 21), np.float32), function=np.negative)


def test_blocks_of_whole_rows_may_end_past_the_array():
    @kernel
    def centred(x, out):
        with nl.grid(nl.cdiv(len(x), 4)) as block:
            rows = x[nl.span(4 * block, 4)]
            out[nl.span(4 * block, 4)] = rows - rows.mean(1, keepdims=True)

    centred(x := random.random((6, 19)), out := np.zeros((6, 19)))
    np.testing.assert_allclose(out, x - x.mean(1, keepdims=True))


def test_a_view_is_loaded_once_unless_its_array_changes():
    @kernel
    def twice(x):
        with nl.grid(1):
            row = x[0]
            x[0] = row + 1
            x[0] = row * 2

    twice(x := np.ones((1, 5), np.float32))
    assert (x == 4).all() and softmax.compile(x).mlir.count("tile.load") == 1


def test_a_long_row_gets_the_warps_that_keep_it_in_registers():
    x = random.standard_normal((1, 12_000), np.float32)
    np.testing.assert_allclose(softmax(x), np.exp(x) / np.exp(x).sum(), rtol=1e-4)
    assert "ntid 512" in softmax.compile(x).ptx


def test_a_run_time_slice_of_a_tile_keeps_its_halo():
    @kernel
    def smoothed(x, out, taps: int):
        with nl.grid(2) as block:
            part, total = x[nl.span(32 * block - 1, 34)], nl.zeros(32)
            for tap in range(taps):
                total += part[nl.span(tap, 32)]
            out[nl.span(32 * block, 32)] = total

    smoothed(x := np.arange(64, dtype=np.float32), out := np.zeros(64, np.float32), 3)
    np.testing.assert_array_equal(out, np.convolve(x, [1, 1, 1], "same"))


def test_a_constant_slice_serves_as_the_view():
    @kernel
    def run(x, out, n: int):
        with nl.grid(1):
            part = x[3:35]
            part[1] = 100
            nl.atomic_add(x[2:34], n + nl.arange(4), 1)
            ring = nl.Ring(2)
            ring.fill(x[8:100_000][n : n + 8])
            out[:8] = ring.wait() + part[n : n + 8] + part.sum()
            ring.release()

    x = np.arange(64, dtype=np.float32)
    expected = x.copy()
    run(x, out := np.zeros(8, np.float32), 30)
    expected[4], expected[32:34] = 100, expected[32:34] + 1
    np.testing.assert_array_equal(x, expected)
    np.testing.assert_array_equal(out, x[38:46] + np.pad(x[33:35], (0, 6)) + x[3:35].sum())


def test_reshaped_viewed_and_zeroed_arrays():
    @kernel
    def column_sums(x):
        rows = x.reshape(-1, x.shape[-1]).view(np.int32)
        out = nl.zeros((2, x.shape[-1]), np.int32)
        with nl.grid(len(rows)) as row:
            nl.atomic_add(out, 1, rows[row] >> 23)
        return out

    x = random.standard_normal((2, 3, 21), np.float32)
    expected = [np.zeros(21), (x.view(np.int32) >> 23).sum((0, 1))]
    np.testing.assert_array_equal(column_sums(x), expected)
    with pytest.raises(nv.KernelError, match="needs a contiguous array"):
        column_sums(x[:, :2])


@pytest.mark.parametrize(("own", "seen"), [("u1", "i4"), ("i8", "u2"), ("u4", "i4")])
def test_views_at_any_width(own, seen):
    def change(x, n):
        x[0, 4 * n : 4 * n + 8] = x[1, 4:12] + 1
        x[1] = x[2] >> 1
        x[2, :4] = 5

    @kernel
    def run(x, n: int):
        with nl.grid(1):
            change(x.view(seen), n)

    x = random.integers(0, 256, (3, 104), np.uint8).view(own)
    change((expected := x.copy()).view(seen), 2)
    run(x, 2)
    np.testing.assert_array_equal(x, expected)
