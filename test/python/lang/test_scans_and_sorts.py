"""Scans, sorts and lookups within a tile, beside NumPy's, on random shapes and teams."""

import ml_dtypes
import mlir_nvgpu as nv
import numpy as np
import pytest
from mlir_nvgpu import lang as nl

kernel = nl.kernel(device="emulator")
SHAPES = [(256,), (1000,), (4096,), (7,), (16, 64), (96, 24), (33, 5), (4, 8, 32), (3, 1, 50)]


def whole(shape):
    return tuple(slice(0, size) for size in shape)


@kernel
def applied(x, y, *, function, shapes, warps):
    outs = [nl.empty(shape, dtype) for shape, dtype in shapes[2:]]
    with nl.grid(1, warps=warps):
        results = function(x[whole(shapes[0])], y[whole(shapes[1])])
        for out, result, (shape, dtype) in zip(outs, results, shapes[2:], strict=True):
            assert (result.shape, result.dtype) == (shape, dtype)
            out[whole(shape)] = result
    return tuple(outs)


def check(function, x, y=None, warps=4, reference=None):
    """`function` takes two arrays and gives a tuple."""
    y = x if y is None else y
    expected = [np.asarray(each) for each in (reference or function)(x, y)]
    shapes = x.shape, y.shape, *((each.shape, each.dtype) for each in expected)
    results = applied(x, y, function=function, shapes=shapes, warps=warps)
    for result, wanted in zip(results if expected[1:] else [results], expected, strict=True):
        np.testing.assert_array_equal(result.astype(float), wanted.astype(float))


def draw(seed):
    random = np.random.default_rng(seed)
    shape = SHAPES[seed % len(SHAPES)]
    return random, shape, int(random.integers(len(shape))), int(random.choice([1, 2, 3, 4, 8]))


@pytest.mark.parametrize("seed", range(18))
def test_numpys_scans(seed):
    random, shape, axis, warps = draw(seed)
    dtype = random.choice(["?", "i1", "u4", "f4", "f8"])
    x, signs = random.integers(0, 4, shape).astype(dtype), random.choice([1, -1], shape)

    def scans(x, signs):
        return (
            np.cumsum(x, axis),
            x.cumsum(dtype=np.int32),
            np.cumprod(signs.astype(np.float16), axis),
            np.maximum.accumulate(x, axis),
            np.logical_xor.accumulate(x, axis),
            np.add.reduce(x, axis, keepdims=True),
        )

    check(scans, x, signs, warps)


def follow(first, second):
    """Affine maps, one after the other, which do not commute."""
    return first[0] * second[0], first[1] * second[0] + second[1]


@pytest.mark.parametrize("seed", range(18))
def test_a_scan_and_a_reduction_of_pairs(seed):
    random, shape, axis, warps = draw(seed)
    a, b = random.integers(-9, 9, (2, *shape), np.int32) | 1

    def serially(a, b):
        pairs = [*zip(np.moveaxis(a, axis, 0), np.moveaxis(b, axis, 0), strict=True)]
        with np.errstate(over="ignore"):
            for i in range(1, len(pairs)):
                pairs[i] = follow(pairs[i - 1], pairs[i])
        return *(np.stack(each, axis) for each in zip(*pairs, strict=True)), *pairs[-1]

    def at_once(a, b):
        return *nl.scan(follow, (a, b), axis), *nl.reduce(follow, (a, b), axis)

    check(at_once, a, b, warps, serially)


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])
def test_a_scan_of_a_product(arch):
    @kernel
    def run(a, out):
        with nl.grid(1, warps=8):
            sums = a[:128, :32] @ a[:64, :32].T
            out[:128, :64] = sums.cumsum(0) + sums.cumsum(1)

    a = np.random.default_rng(0).integers(-3, 4, (128, 32)).astype(np.float16)
    run.options(arch=arch)(a, out := np.zeros((128, 64), np.float32))
    sums = a.astype("f4") @ a[:64].T
    np.testing.assert_array_equal(out, sums.cumsum(0) + sums.cumsum(1))


def with_ties(random, shape, dtype):
    if np.dtype(dtype).kind in "biu":
        ends = (0, 1) if dtype == "?" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return random.choice(np.array([*ends, 0, 1, 2, 3], dtype), shape)
    return random.choice([-np.inf, -2, -0.0, 0.0, 0.5, 3, np.inf, np.nan], shape).astype(dtype)


@pytest.mark.parametrize(
    ("shape", "axis", "warps", "dtype"),
    [
        ((256,), 0, 1, "f4"),
        ((300,), -1, 4, "f2"),
        ((16, 32), 0, 4, "u4"),
        ((12, 7), 1, 3, "f8"),
        ((4, 8, 8), 1, 2, "i1"),
        ((6, 20), None, 6, "u8"),
        ((64,), 0, 4, "?"),
        ((5, 1), 1, 1, "i8"),
    ],
)
def test_sorts(shape, axis, warps, dtype):
    x = with_ties(np.random.default_rng(shape), shape, dtype)
    check(lambda x, _: (np.sort(x, axis), np.argsort(x, axis, kind="stable")), x, warps=warps)


@pytest.mark.parametrize(("shape", "k"), [((256,), 8), ((4, 50), 3), ((100,), 40), ((8, 4), 4)])
@pytest.mark.parametrize("dtype", ["f4", "i4", ml_dtypes.bfloat16])
def test_top_k(shape, k, dtype):
    def by_sorting(x, _):
        ranks = np.unique(x.astype(float), return_inverse=True)[1].reshape(shape)
        places = np.argsort(-ranks, kind="stable")[..., :k].astype(np.int32)
        return np.take_along_axis(x, places, -1), places

    x = with_ties(np.random.default_rng(k), shape, dtype)
    check(lambda x, _: nl.top_k(x, k), x, warps=2, reference=by_sorting)


@pytest.mark.parametrize("seed", range(9))
def test_lookups_and_copies(seed):
    random, shape, axis, warps = draw(seed)
    x = random.integers(0, 99, shape).astype(random.choice(["?", "i1", "f2", "f8"]))
    places = random.integers(0, shape[axis], shape).astype(random.choice(["i4", "u8"]))
    shift = int(random.integers(-50, 50))

    def lookups(x, places):
        few = places.ravel()[:5]
        return (
            np.take_along_axis(x, places, axis),
            np.take(x, few, axis),
            x[(*[slice(None, None, 2)] * axis, few)],
            np.roll(x, shift, axis),
            np.repeat(few, 3),
            np.tile(x[:2], 2) if x.ndim > 1 else np.tile(few, (2, 3)),
        )

    check(lookups, x, places, warps)


def test_a_lookup_outside_the_tile_gives_zero_and_a_slice_may_move():
    @kernel
    def run(x, places, out, start: int):
        with nl.grid(1):
            out[:6] = (x[:50] + 0)[places[:6]]
            out[6:14] = (x[:50] + 0)[start : start + 8]

    x, places = np.arange(1, 61), np.array([0, 49, 50, -1, 2**32, -(2**40)])
    run(x, places, out := np.ones(14, int), 45)
    assert out.tolist() == [1, 50, 0, 0, 0, 0, 46, 47, 48, 49, 50, 0, 0, 0]


@pytest.mark.parametrize(("size", "bins", "warps"), [(1024, 64, 4), (1001, 300, 3), (5, 1, 4)])
def test_bincount(size, bins, warps):
    random = np.random.default_rng(size)
    x, weights = random.integers(0, bins + 2, size), random.integers(-9, 9, size).astype("f4")

    def count(x, weights):
        return np.bincount(x, minlength=bins)[:bins], np.bincount(x, weights, bins)[:bins]

    check(count, x, weights, warps)


@pytest.mark.parametrize(("own", "other"), [("u4", "u1"), ("i1", "i4"), ("f2", "i8"), ("i8", "u2")])
def test_a_view_of_another_width(own, other):
    x = np.random.default_rng(0).integers(-99, 99, (8, 64)).astype(own)
    check(lambda x, _: (x.view(other), x.view(other).view(own)), x)


def test_shared_tiles_read_themselves():
    def arithmetic(s, y):
        return s + 1, y * s, np.where(s > y, s, y), s.sum(axis=0), s[8:, ::2], -s.T, s.astype("f8")

    x, y = np.random.default_rng(0).integers(-9, 9, (2, 32, 32)).astype(np.float32)
    check(lambda x, y: arithmetic(nl.share(x), y), x, y, reference=arithmetic)


@pytest.mark.parametrize("blocks", [1, 2, 4])
@pytest.mark.parametrize("dtype", ["f2", "f4", "i1", "i8"])
def test_a_row_is_reduced_across_a_cluster(blocks, dtype):
    @kernel
    def centre(x, out):
        with nl.grid(2 * blocks, cluster=blocks) as block:
            part = x[block, :4, :256]
            top = nl.cluster_reduce(np.maximum, part.max(axis=1, keepdims=True))
            out[block, :4, :256] = part - top + nl.cluster_reduce(np.minimum, part.min())

    x = np.random.default_rng(0).normal(0, 9, (2, blocks, 4, 256)).round().astype(dtype)
    centre(x.reshape(-1, 4, 256), (out := np.zeros_like(x)).reshape(-1, 4, 256))
    expected = x - x.max((1, 3), keepdims=True) + x.min((1, 2, 3), keepdims=True)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: np.subtract.accumulate(x), "not associative"),
        (lambda x: nl.scan(lambda a, b: a[0], (x, x)), "must give a tuple of 2"),
        (lambda x: nl.top_k(x, 65), "must be from 1 to 64"),
        (lambda x: np.bincount(x), "its bins as minlength"),
        (lambda x: np.take_along_axis(x, x[None], 0), "the indices need 1 axes"),
        (lambda x: nl.inline_ptx("mov.b32 $0, $2;", x, dtype="i4"), "has only \\$0 to \\$1"),
    ],
)
def test_refusals(function, message):
    x = np.ones(64, np.int32)
    with pytest.raises(nv.CompileError, match=message):
        applied(x, x, function=lambda x, _: function(x), shapes=((64,), (64,)), warps=1)
