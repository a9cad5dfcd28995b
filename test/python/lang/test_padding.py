"""Tiles of uneven sizes are padded to keep all threads busy, and the padding never shows."""

import numpy as np
import pytest
from mlir_nvgpu import lang as nl

kernel = nl.kernel(device="emulator")
RANDOM = np.random.default_rng(0)
SHAPES = [(1, 1000), (3, 333), (77, 5), (33, 65)]


@kernel
def reduced(x, out, *, how, shape, axis):
    with nl.grid(1):
        result = how(x[: shape[0], : shape[1]], axis=axis, keepdims=True)
        out[: result.shape[0], : result.shape[1]] = result


def by_larger_magnitude(x, **options):
    return nl.reduce(lambda a, b: np.where(abs(a) > abs(b), a, b), x, **options)


@pytest.mark.parametrize(
    ("how", "dtype", "axis"),
    [
        (np.sum, np.float32, 1),
        (np.mean, np.float16, 0),
        (np.max, np.float32, None),
        (np.min, np.uint8, 1),
        (np.max, np.int32, 0),
        (np.argmax, np.float32, 1),
        (np.all, np.int32, None),
    ],
)
def test_reductions_see_only_the_tile(how, dtype, axis):
    # All negative, so that a zero or a neighbour would win.
    x = np.pad(-RANDOM.integers(1, 99, (33, 65)), (0, 70), constant_values=0).astype(dtype)
    expected = how(x[:33, :65], axis=axis, keepdims=True)
    reduced(x, out := np.zeros_like(expected), how=how, shape=(33, 65), axis=axis)
    np.testing.assert_allclose(out, expected, rtol=1e-3)


def test_a_reduction_of_ones_own_is_left_unpadded():
    x = -1 - RANDOM.permutation(64).astype(np.float32)[None]
    reduced(x, out := np.zeros((1, 1), np.float32), how=by_larger_magnitude, shape=(1, 21), axis=1)
    assert out == x[:, :21].min()


@pytest.mark.parametrize("shape", SHAPES)
def test_a_window_leaves_its_neighbours_alone(shape):
    rows, columns = shape

    @kernel
    def add_transposed(x, out, i: int, j: int):
        with nl.grid(1):
            total = 0
            for _ in range(3):
                total += 1 + 100 // (x[nl.span(j, columns), nl.span(i, rows)].T + 1)
            out[nl.span(i, rows), nl.span(j, columns)] = total

    x = RANDOM.integers(0, 9, (columns + 40, rows + 40), np.int32)
    for i, j in [(4, 8), (-2, -3), (45, 41), (-rows - 1, 0)]:
        add_transposed(x, out := np.zeros(x.shape[::-1], np.int32), i, j)
        down, across = np.ogrid[-i : len(out) - i, -j : len(x) - j]
        is_inside = (down >= 0) & (down < rows) & (across >= 0) & (across < columns)
        np.testing.assert_array_equal(out, is_inside * 3 * (1 + 100 // (x.T + 1)))


def test_each_element_is_gathered_checked_and_counted_once():
    @kernel
    def count(places, table, counts):
        with nl.grid(1):
            found = table[places[:333]]
            assert found > 0
            nl.atomic_add(counts, found, 1)

    places, table = RANDOM.integers(1, 9, 400, np.int32), np.arange(9, dtype=np.int32)
    count(places, table, counts := np.zeros(9, np.int32))
    np.testing.assert_array_equal(counts, np.bincount(places[:333]))


@pytest.mark.parametrize("width", [1000, 1023])
def test_an_uneven_row_costs_little_more_than_an_even_one(width):
    def instructions(width):
        x, out = np.ones((1, width), np.float32), np.zeros((1, 1), np.float32)
        [profile] = reduced.profile(x, out, how=np.sum, shape=x.shape, axis=1)
        assert out == width
        return profile.total.instructions

    assert instructions(width) < 4 * instructions(1024)


@pytest.mark.parametrize(("m", "n", "k"), [(17, 33, 9), (50, 64, 75)])
def test_products_add_no_padding(m, n, k):
    @kernel
    def product(a, b, c):
        with nl.grid(1):
            c[:m, :n] = (1 / a[:m, :k]) @ (b[:k, :n] + 1)

    a, b = RANDOM.uniform(1, 2, (2, 80, 80)).astype(np.float32)
    product(a, b, c := np.zeros((m, n), np.float32))
    np.testing.assert_allclose(c, (1 / a[:m, :k]) @ (b[:k, :n] + 1), rtol=1e-5)
    assert [used.spill_bytes for used in product.compile(a, b, c).resources.values()] == [0]
