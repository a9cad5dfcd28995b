"""Tiles of any rank, and the ops that change their shapes, beside NumPy's."""

import math

import mlir_nvgpu as nv
import numpy as np
import pytest
from mlir_nvgpu import lang as nl

kernel = nl.kernel(device="emulator")
RANDOM = np.random.default_rng(0)


def whole(shape):
    return tuple(slice(0, size) for size in shape)


@kernel
def applied(x, out, *, function, shape, warps=4):
    with nl.grid(1, warps=warps):
        result = function(x[whole(shape)])
        out[whole(result.shape)] = result


def check(function, shape, dtype=np.int32, warps=4):
    """The arrays are larger than the tiles, so that padding would show."""
    x = RANDOM.integers(0, 100, [size + 3 for size in shape]).astype(dtype)
    expected = function(x[whole(shape)])
    out = np.ones([size + 3 for size in expected.shape], expected.dtype)
    applied(x, out, function=function, shape=shape, warps=warps)
    np.testing.assert_array_equal(out, np.pad(expected, (0, 3), constant_values=1))


def rotary(x):
    even, odd = x[..., ::2], x[..., 1::2]
    return np.stack([even - odd, even + odd], axis=-1).reshape(x.shape)


def swap_halves(x):
    first, second = np.split(x, 2, axis=-1)
    return np.concatenate([-second, first], axis=-1)


def group_scaled(x):
    groups = x.reshape(len(x), -1, 32)
    return (groups - groups.max(axis=2, keepdims=True)).reshape(x.shape)


CASES = {
    "elementwise": (lambda x: x * x + 1, (4, 8, 32)),
    "broadcast": (lambda x: x[:, :1] + x[:1] * x[0, 0], (4, 6, 16)),
    "outer": (lambda x: x[:, None, :] - x[None, :, :], (8, 16)),
    "sum of a middle axis": (lambda x: x.sum(axis=1), (8, 16, 8)),
    "max of two axes": (lambda x: x.max(axis=(0, 2), keepdims=True), (5, 7, 33)),
    "argmax": (lambda x: x.argmax(axis=1), (3, 20, 8)),
    "four axes": (lambda x: x.transpose(2, 0, 3, 1) + 1, (2, 3, 8, 16)),
    "reversed axes": (lambda x: x.T, (4, 8, 16)),
    "swapaxes": (lambda x: np.moveaxis(x.swapaxes(0, 1), 0, -1), (4, 8, 16)),
    "heads": (lambda x: x.reshape(16, 4, 64).transpose(1, 0, 2), (16, 256)),
    "ravel": (lambda x: x.ravel(), (7, 45)),
    "regrouped": (lambda x: x.reshape(15, -1), (6, 100)),
    "squeeze": (lambda x: np.expand_dims(x, (0, 2)).squeeze(0), (9, 40)),
    "any slice": (lambda x: x[3:20, 5:-7], (32, 64)),
    "steps": (lambda x: x[1::3, ::-2], (20, 50)),
    "flip": (lambda x: np.flip(x, 1) + np.flip(x), (16, 64)),
    "rotary": (rotary, (8, 4, 64)),
    "halves": (swap_halves, (32, 128)),
    "uneven split": (lambda x: np.concatenate(np.split(x, [3, 50], 1)[::-1], 1), (10, 77)),
    "unstack": (lambda x: np.stack(np.unstack(x, axis=1)[::-1]), (16, 3, 32)),
    "vectors": (lambda x: np.concatenate([x, x[:100] / 2]), (1000,)),
    "booleans": (lambda x: np.concatenate([x > 50, x.T < 9], axis=None), (12, 20)),
    "groups": (group_scaled, (8, 256)),
}


@pytest.mark.parametrize("warps", [1, 4, 6])
@pytest.mark.parametrize("name", CASES)
def test_shapes_change_as_in_numpy(name, warps):
    check(*CASES[name], warps=warps)


def random_step(random, shape):
    """Something that changes the shape of a tile of `shape`."""
    axis = int(random.integers(len(shape)))
    size, before = shape[axis], (slice(None),) * axis
    first, last = sorted(map(int, random.integers(size, size=2)))
    step = int(random.choice([1, 1, 2, 3, -1]))
    part = slice(first, last + 1, step) if step > 0 else slice(last, None, step)
    order = tuple(map(int, random.permutation(len(shape))))
    factor = int(random.choice([n for n in range(1, size + 1) if size % n == 0]))
    steps = [
        lambda x: x[(*before, part)],
        lambda x: x.transpose(order),
        lambda x: x.reshape(*shape[:axis], factor, -1, *shape[axis + 1 :]),
        lambda x: x.reshape(*shape[:axis], -1),
        lambda x: np.concatenate([x[(*before, part)] + 1, x], axis),
        lambda x: x - x.max(axis, keepdims=True),
        lambda x: np.stack([x, x ^ 1], axis),
    ]
    return steps[random.integers(len(steps))]


@pytest.mark.parametrize("seed", range(60))
def test_random_chains_of_shape_ops(seed):
    random, steps = np.random.default_rng(seed), []
    start = shape = (4096,)
    while math.prod(start) > 2048:
        sizes = random.choice([1, 2, 3, 4, 6, 8, 16, 21, 32, 64], random.integers(1, 4))
        start = shape = tuple(map(int, sizes))
    for _ in range(3):
        steps.append(random_step(random, shape))
        shape = steps[-1](np.zeros(shape, int)).shape

    def chain(x):
        for step in steps:
            x = step(x)
        return x

    dtype = [np.int8, np.int16, np.int32, np.int64][seed % 4]
    check(chain, start, dtype, warps=int(random.choice([2, 3, 4, 8])))


@pytest.mark.parametrize("name", ["elementwise", "heads", "rotary", "groups"])
def test_a_change_of_the_map_moves_no_data_and_spills_nothing(name):
    function, shape = CASES[name]
    x = np.ones(shape, np.float32)
    compiled = applied.compile(x, function(x).copy(), function=function, shape=shape)
    assert not compiled.conversions and ".shared" not in compiled.ptx
    assert [used.spill_bytes for used in compiled.resources.values()] == [0]


@pytest.mark.parametrize(
    "key",
    [
        lambda i: (i, slice(0, 4), slice(0, 8)),
        lambda i: (slice(0, 4), i, slice(0, 8)),
        lambda i: (i, slice(0, 4), i[::-1]),
        lambda i: (1, slice(0, 4), i),
        lambda i: (slice(0, 4), i[:, None], i[:2]),
    ],
)
def test_gathers_order_their_axes_as_numpy_does(key):
    @kernel
    def gather(x, places, out):
        with nl.grid(1):
            found = x[key(places[:6])]
            out[whole(found.shape)] = found

    x, places = RANDOM.random((9, 9, 9)), RANDOM.integers(0, 9, 6)
    gather(x, places, out := np.zeros_like(x[key(places)]))
    np.testing.assert_array_equal(out, x[key(places)])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.reshape(5, -1), "cannot reshape array of size 128"),
        (lambda x: x.transpose(1, 0), "not an order of the 3 axes"),
        (lambda x: x[:, 9:], "no axis of a tile is empty"),
        (lambda x: np.concatenate([x, x[:, :2]]), "must match exactly"),
        (lambda x: np.split(x, 3)[0], "equal division"),
        (lambda x: nl.share(x).read(), "vectors and matrices"),
        (lambda x: x @ x, "two axes"),
    ],
)
def test_a_wrong_shape_is_refused(function, message):
    x = np.ones((4, 4, 8), np.float32)
    with pytest.raises(nv.CompileError, match=message):
        applied(x, x.copy(), function=function, shape=x.shape)


def test_a_change_that_moves_data_is_listed():
    x, function = np.ones((4, 8, 64), np.float32), lambda x: x + x[..., 1:2] + np.flip(x)
    compiled = applied.compile(x, x.copy(), function=function, shape=x.shape)
    assert any("shared memory" in str(each) for each in compiled.conversions)
