"""Every name of NumPy and `math` that the language takes, against the real one on random data.

The names come from the language's own tables, so that a new one is tested too.
"""

import contextlib
import itertools
import math
import re
from functools import partial

import ml_dtypes
import mlir_nvgpu as nv
import numpy as np
import pytest
from mlir_nvgpu import lang as nl
from mlir_nvgpu.lang.frontend import overrides
from mlir_nvgpu.lang.tile import FUNCTIONS

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

NAMED = [getattr(np, name) for name in FUNCTIONS if hasattr(np, name)]
UFUNCS = [each for each in NAMED if isinstance(each, np.ufunc) and each is not np.matmul]
# These need a shape, a dtype, a condition or a list, and have tests of their own.
OTHERS = {np.astype, np.broadcast_to, np.dot, np.where}
OTHERS |= {np.concatenate, np.split, np.stack, np.unstack, np.bincount, np.take, np.take_along_axis}
ARRAY_FUNCTIONS = [each for each in NAMED if not isinstance(each, np.ufunc) and each not in OTHERS]
MATH = [each for each in overrides._AT_RUN_TIME if each.__module__ == "math"]
EXACT = {"add", "subtract", "multiply", "divide", "sqrt", "square", "remainder", "rint"}
FLOATS = [0.0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 2, 6e-8, 6e4, np.inf, -np.inf, np.nan]


def sample(dtype, seed, size=64):
    random, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind in "biu":
        ends = [0, 1] if dtype.kind == "b" else [np.iinfo(dtype).min, np.iinfo(dtype).max]
        values = random.integers(-9, 10, size).astype(dtype)
        values[:8] = np.array([*ends, 0, 1] * 2, dtype)
    else:
        values = (random.standard_normal(size) * 10.0 ** random.integers(-2, 3, size)).astype(dtype)
        values[:30] = np.array(FLOATS * 2).astype(dtype)
    return random.permutation(values)


def assert_close(actual, expected, name):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
    if expected.dtype.kind in "biu":
        return np.testing.assert_array_equal(actual, expected, name)
    limits = ml_dtypes.finfo(expected.dtype)
    units = 0 if name in EXACT else 1 if expected.dtype.itemsize < 4 else 8
    actual, expected = actual.astype(float), expected.astype(float)
    tolerances = units * float(limits.eps), units * float(limits.smallest_subnormal)
    np.testing.assert_allclose(actual, expected, *tolerances, err_msg=name)
    # NumPy leaves open which of two zeros is the larger, and ml_dtypes keeps the sign of one.
    if not (re.search("max|min|clip", name) or (name == "sign" and limits.dtype.kind != "f")):
        zeros = (expected == 0) & (actual == 0)
        np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros]), name)


def results_on_tiles(calls, expected, a, b):
    """Each result must have the dtype and the shape of the one expected."""
    whole = tuple(map(slice, a.shape))
    kinds = [(name, each.dtype, each.shape) for name, each in expected.items()]

    @nl.kernel(device="emulator")
    def run(a, b):
        outs = [nl.empty(shape, dtype) for _, dtype, shape in kinds]
        with nl.grid(1):
            for out, (name, dtype, shape) in zip(outs, kinds, strict=True):
                result = calls[name](a[whole], b[whole])
                assert (result.dtype, result.shape) == (dtype, shape), f"{name}: {result.kind}"
                out[tuple(map(slice, shape))] = result
        return tuple(outs)

    return run(a, b)


def agree_where_numpy_can(calls, a, b):
    expected = {}
    for name, call in calls.items():
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            expected[name] = np.asarray(call(a, b))
    for name, actual in zip(expected, results_on_tiles(calls, expected, a, b), strict=True):
        assert_close(actual, expected[name], name)
    return expected


def ufunc_calls(arrange):
    """`arrange` makes the inputs of the two samples."""

    def call(ufunc, part, a, b):
        result = ufunc(*arrange(a, b)[: ufunc.nin])
        return result[part] if ufunc.nout > 1 else result

    return {
        ufunc.__name__ + "'" * part: partial(call, ufunc, part)
        for ufunc in UFUNCS
        for part in range(ufunc.nout)
    }


@pytest.mark.parametrize(
    ("left", "right"),
    [
        *((each, each) for each in ("?", "i1", "u2", "i4", "u8", "f2", "f4", "f8", "bfloat16")),
        *[("i1", "u1"), ("i8", "?"), ("i2", "f2"), ("f4", "u4")],
    ],
)
def test_ufuncs_on_tiles(left, right):
    a, b, calls = sample(left, 1), sample(right, 2), ufunc_calls(lambda a, b: (a, b))
    if np.result_type(a, b).kind in "biu":
        calls["power"] = lambda a, b: np.power(a, 3)
    assert len(agree_where_numpy_can(calls, a, b)) > 50


@pytest.mark.parametrize("dtype", ["?", "i1", "f2", "f4"])
@pytest.mark.parametrize("number", [3, 0.5])
def test_ufuncs_on_a_tile_and_a_python_number(dtype, number):
    calls = ufunc_calls(lambda a, b: (a, number))
    calls = {name: call for name, call in calls.items() if getattr(np, name.strip("'")).nin > 1}
    assert len(agree_where_numpy_can(calls, sample(dtype, 1), sample(dtype, 2))) > 20


@pytest.mark.parametrize(("python", "pair"), [(bool, (1, 1)), (int, (-7, 2)), (float, (2.5, 0.3))])
def test_numpy_makes_its_own_scalars_of_pythons(python, pair):
    calls = ufunc_calls(lambda a, b: (python(a[0]), python(b[0])))
    calls["power"] = lambda a, b: np.power(python(a[0]), 3)
    calls["where"] = lambda a, b: np.where(bool(b[0]), python(a[0]), python(b[0]))
    calls |= {f.__name__: lambda a, b, f=f: f(python(a[0])) for f in (np.round, np.sum, np.max)}
    # A result that is still Python's would take the dtype of what it meets.
    calls = {name: lambda a, b, f=call: f(a, b) * np.int8(1) for name, call in calls.items()}
    assert len(agree_where_numpy_can(calls, *(np.array([each], python) for each in pair))) > 50


# In the order of NumPy's signatures.
PARAMETERS = {
    (np.sum, np.prod, np.mean): ("axis", "dtype", "out", "keepdims"),
    (np.var,): ("axis", "dtype", "out", "ddof", "keepdims"),
    (np.max, np.amax, np.min, np.amin, np.any, np.all): ("axis", "out", "keepdims"),
    (np.argmax, np.argmin): ("axis", "out"),
    (np.clip,): ("a_min", "a_max"),
    (np.zeros_like, np.ones_like): ("dtype",),
    (np.full_like,): ("fill_value", "dtype"),
    (np.round, np.ravel): (),
    (np.transpose,): ("axes",),
    (np.flip, np.squeeze, np.expand_dims): ("axis",),
    (np.swapaxes,): ("axis1", "axis2"),
    (np.moveaxis,): ("source", "destination"),
    (np.reshape,): ("shape",),
    (np.cumsum, np.cumprod): ("axis", "dtype", "out"),
    (np.sort, np.argsort): ("axis", "kind"),
    (np.roll,): ("shift", "axis"),
    (np.repeat,): ("repeats", "axis"),
    (np.tile,): ("reps",),
}
CHOICES = {
    "axis": [None, 0, 1, -1, (0, 1)],
    "axes": [None, (0, 1), (-1, 0)],
    **dict.fromkeys(("axis1", "axis2", "source", "destination"), (0, 1, -1)),
    "shape": [-1, (2, 2, 8), (16, -1)],
    "kind": ["stable"],
    "shift": [1, -3, 8],
    "repeats": [1, 3],
    "reps": [2, (2, 1), (3, 1, 2)],
    "dtype": [None, np.float32, np.float64, np.int32],
    "out": [None],
    "ddof": [0, 1],
    "keepdims": [False, True],
    "a_min": [None, 1, -1000, 0.5],
    "a_max": [None, 2, 1000, np.float16(1.5)],
    "fill_value": [2, 2.5],
}


def array_call(function, is_method, arguments, options, a, b):
    if is_method:
        return getattr(a, function.__name__)(*arguments, **options)
    return function(a, *arguments, **options)


@pytest.mark.parametrize("dtype", ["?", "i1", "u4", "f2", "f4"])
def test_array_functions_by_position_and_by_name(dtype):
    assert set(itertools.chain(*PARAMETERS)) == set(ARRAY_FUNCTIONS)
    random, calls = np.random.default_rng(list(dtype.encode())), {}
    for functions, names in PARAMETERS.items():
        for function, _ in itertools.product(functions, range(5)):
            values = [CHOICES[name][random.integers(len(CHOICES[name]))] for name in names]
            count = random.integers(len(names) + 1)
            arguments, options = values[:count], dict(zip(names, values, strict=True))
            options = {name: options[name] for name in names[count:]}
            is_method = hasattr(nl.Tile, function.__name__) and random.random() < 0.5
            name = f"{function.__name__} {arguments} {options} {is_method}"
            calls[name] = partial(array_call, function, is_method, arguments, options)
    # Powers of two keep sums and products exact, in whatever order they are taken.
    values = random.choice([1, 1, 1, 2, 0.5, -1, -2], (4, 8))
    a = (values if dtype[0] == "f" else np.floor(abs(values))).astype(dtype)
    assert len(agree_where_numpy_can(calls, a, a)) > 50


def test_the_other_array_functions():
    calls = {
        "astype": lambda a, b: np.astype(a, np.float16),
        "broadcast_to": lambda a, b: np.broadcast_to(a[0], shape=(2, 8)),
        "where": lambda a, b: np.where(a, b, 1.5),
        "dot": lambda a, b: np.dot(a, b),
        "matmul": lambda a, b: np.matmul(a, b),
        "argmax": lambda a, b: a.argmax(1, keepdims=True),
        "clip": lambda a, b: a.clip(min=b, max=2),
        "sum of booleans": lambda a, b: (a > 2).sum(0, bool),
        "product of booleans": lambda a, b: (a > -3).prod(1, bool),
    }
    a, b = np.random.default_rng(0).integers(-3, 4, (2, 8, 8)).astype(np.float64)
    assert agree_where_numpy_can(calls, a, b).keys() == calls.keys()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: a.max(1, True), "np.max takes only its input, axis, keepdims"),
        (lambda a: np.sum(a, where=a > 0), "np.sum takes only its input, axis, dtype, keepdims"),
        (lambda a: np.mean(a, 0, None, a[0]), "np.mean takes only"),
        (lambda a: np.dot(a, a, a), "np.dot takes only its input, b"),
        (lambda a: np.round(a, 2), "np.round takes only its input"),
        (lambda a: np.ravel(a, "F"), "np.ravel takes only its input"),
        (lambda a: np.add(a, a, dtype=float), "np.add takes only its inputs"),
        (lambda a: np.emath.sqrt(a), "scimath.sqrt does not work"),
        (lambda a: round(a[0, 0], -1), "round takes 0 to 22 digits"),
        (lambda a: math.exp(a), r"a tile of shape \(8, 8\) is not one float"),
    ],
)
def test_what_would_mean_something_else_is_refused(call, message):
    @nl.kernel(device="emulator")
    def run(a):
        with nl.grid(1):
            call(a[:8, :8])

    with pytest.raises(nv.CompileError, match=message):
        run(np.zeros((8, 8), np.float32))


def math_calls():
    binary = math.atan2, math.copysign, math.log, math.pow, math.remainder
    unary = [(each, 1) for each in MATH if each is math.log or each not in binary]
    return [*unary, *((each, 2) for each in binary), (round, 1)]


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i2"])
def test_math_computes_in_pythons_numbers(dtype):
    calls = math_calls()
    types = [float if f is math.atanh else type(f(*[1.0, 3.0][:count])) for f, count in calls]

    @nl.kernel(device="emulator")
    def run(a, b, out):
        with nl.grid(len(a), warps=1) as i:
            for row, (function, count) in enumerate(calls):
                result = function(*(a[i], b[i])[:count])
                assert str(result.kind) == types[row].__name__, function.__name__
                out[row, i] = result

    a, b = sample(dtype, 3), sample(dtype, 4)
    a[:8], b[:8] = [1, 3, 5, 7, -1, -3, 6, -6], [2, 2, 2, -2, 2, 2, 4, 3]  # ties of `remainder`
    run(a, b, out := np.zeros((len(calls), len(a))))
    for (function, count), results in zip(calls, out, strict=True):
        compared = 0
        for result, *inputs in zip(results, a, b, strict=True):
            with contextlib.suppress(ValueError, OverflowError, ZeroDivisionError):
                expected = float(function(*(each.item() for each in inputs[:count])))
                assert_close(result, np.float64(expected), function.__name__)
                compared += 1
        assert compared > 3, function.__name__


def test_math_takes_constants_beside_run_time_values_and_keeps_the_plan():
    def mixed(x):
        return math.log(x, 2) + math.log(8, x) + math.remainder(9, x) + math.pow(2, x)

    @nl.kernel(device="emulator")
    def run(out, x: float):
        assert math.isfinite(x) and math.pow(x, 2) > math.sqrt(len(out))
        with nl.grid(1):
            out[0] = mixed(x)

    run(out := np.zeros(1), 2.5)
    assert_close(out[0], np.float64(mixed(2.5)), "mixed")
    assert run.compile(out, 2.5)["run"].plan is not None
