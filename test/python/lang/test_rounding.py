"""Where floats are rounded. The emulator's `.approx` is exact, so some of this reads the PTX."""

import re
from fractions import Fraction

import ml_dtypes
import mlir_nvgpu as nv
import numpy as np
import pytest
from mlir_nvgpu import lang as nl

E4M3, E5M2 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]


@nl.kernel(device="emulator")
def mapped(x, y, z, out, *, function):
    with nl.grid(1):
        out[:512] = function(x[:512], y[:512], z[:512])


def run(function, dtype, result=None, **options):
    """The inputs, the result, and the PTX's instructions."""
    inputs = np.random.default_rng(0).standard_normal((3, 512)).astype(dtype)
    kernel, out = mapped.options(**options), np.zeros(512, result or dtype)
    kernel(*inputs, out, function=function)
    compiled = kernel.compile(*inputs, out, function=function)
    assert compiled.cubin
    return inputs, out, set(re.findall(r"^\t(\w+\.[\w.]+)", compiled.ptx, re.M))


def exact_operations(x, y, z):
    roots = np.sqrt(abs(x)) + 1 / np.sqrt(abs(z))
    roundings = np.floor(x) + np.ceil(y) + np.rint(z) + np.trunc(x)
    return roots + roundings + x / y + 1 / z + np.maximum(x, y) + np.fmin(y, z)


@pytest.mark.parametrize("dtype", FLOATS)
def test_what_ieee_defines_is_not_approximated(dtype):
    inputs, out, instructions = run(exact_operations, dtype)
    np.testing.assert_array_equal(out, exact_operations(*inputs))
    assert {"sqrt.rn.f32", "sqrt.rn.f64"} & instructions
    assert not [each for each in instructions if re.search("approx|full|ftz", each)]


def test_library_functions_take_exact_roots():
    _, _, instructions = run(lambda x, y, z: np.arcsinh(x) + np.arccosh(y), np.float32)
    assert not [each for each in instructions if each.startswith("sqrt.approx")]


def fraction(x, y, z):
    product = x * y
    return product - np.floor(product)


def shared_by_sums(x, y, z):
    product = x * y
    return (product + z) - (product - z)


def shared_through_a_broadcast(x, y, z):
    wide = np.broadcast_to((x * y)[:, None], (512, 2))
    return (wide - np.floor(wide)).max(axis=1)


def shared_with_a_reduction(x, y, z):
    product = x * y
    return product - product.max()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    "function", [fraction, shared_by_sums, shared_through_a_broadcast, shared_with_a_reduction]
)
def test_a_product_with_several_uses_is_rounded_for_all(function, dtype):
    inputs, out, instructions = run(function, dtype)
    np.testing.assert_array_equal(out, function(*inputs))
    # ptxas may fuse any product and sum that name no rounding.
    assert not [each for each in instructions if re.match(r"(mul|add|sub)\.b?f\d", each)]


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_finite_product_is_finite(dtype):
    assert run(lambda x, y, z: np.isfinite(x * y), dtype, bool)[1].all()


def nearest(number, dtype):
    guess = dtype(float(number))
    neighbours = [np.nextafter(guess, dtype(end)) for end in (-np.inf, np.inf)]
    return min([guess, *neighbours], key=lambda each: abs(Fraction(float(each)) - number))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, y, z: x * y + z,
        lambda x, y, z: z + x * y,
        lambda x, y, z: x * y - z,
        lambda x, y, z: z - x * y,
        lambda x, y, z: -(x * y) - z,
    ],
)
def test_a_product_with_one_use_is_fused(function, dtype):
    inputs, out, _ = run(function, dtype)
    exact = [function(*(Fraction(float(each)) for each in column)) for column in inputs.T]
    np.testing.assert_array_equal(out, [nearest(each, dtype) for each in exact])
    assert (out != function(*inputs)).any()


def test_an_fma_of_halves_is_rounded_once():
    # The product is halfway between two halves, and float32 would lose the addend.
    x, y, z = (np.full(512, each, np.float16) for each in (1025, 1.5, -(2.0**-24)))
    mapped(x, y, z, out := np.zeros(512, np.float16), function=nl.fma)
    assert (out == 1537).all()


@pytest.mark.parametrize("size", [128, 512])
def test_all_threads_agree_on_a_sum_of_products(size):
    def squares(x, y, z):
        return (x[:size] * y[:size]).sum()

    (x, y, _), out, instructions = run(squares, np.float32)
    assert len(set(out)) == 1 and np.isclose(out[0], x[:size] @ y[:size], 1e-5, 1e-5)
    assert size == 128 or "fma.rn.f32" in instructions


LARGE = np.array([448, 464, 465, 1e4, 57344, 61439, 61440, 1e30, np.inf, np.nan])
SATURATED = {
    E4M3: [448, 448, 448, 448, 448, 448, 448, 448, 448, np.nan],
    E5M2: [448, 448, 448, 10240, 57344, 57344, np.inf, np.inf, np.inf, np.nan],
}


@pytest.mark.parametrize("arch", ["sm_80", "sm_89", "sm_90a"])
@pytest.mark.parametrize("source", [np.float32, np.float64])
@pytest.mark.parametrize("target", SATURATED)
def test_e4m3_saturates_and_e5m2_overflows(target, source, arch):
    x, out = np.append(LARGE, -LARGE).astype(source), np.zeros(20, target)
    kernel, function = mapped.options(arch=arch), lambda x, y, z: x
    kernel(x, x, x, out, function=function)
    expected = np.array(SATURATED[target])
    np.testing.assert_array_equal(out.astype(float), np.append(expected, -expected))
    compiled = kernel.compile(x, x, x, out, function=function)
    # Each thread has four elements.
    assert compiled.cubin and compiled.ptx.count("cvt.rn.satfinite") == 2 * (arch != "sm_80")


def test_e4m3_saturates_wherever_the_cast_is():
    @nl.kernel(device="emulator")
    def cast(out, number: float, whole: int, narrow: E4M3):
        on_host = E4M3(number)
        with nl.grid(1):
            out[0], out[1], out[2], out[3], out[4] = 1000.0, number, whole, on_host, narrow
            out[5] = narrow * narrow
            out[6] = (nl.arange(128) * 9).astype(E4M3).astype(np.float32).max()
            out[7] = (narrow < 1000) & (narrow < np.inf) & (narrow != number) & ~np.isinf(narrow)

    cast(out := np.zeros(8, E4M3), 465.0, 10**9, 1e9)
    assert out.astype(float).tolist() == [*[448] * 7, 1]


def test_casts_that_fold_into_one():
    def function(x, y, z):
        return (x > 0).astype(np.float32).astype(np.float64).astype(E4M3)

    (x, _, _), out, _ = run(function, np.float32)
    np.testing.assert_array_equal(out, x > 0)


@pytest.mark.parametrize("dtype", [np.int8, np.float64])
def test_any_product_can_give_fp8(dtype):
    a, b = np.random.default_rng(0).integers(-9, 10, (2, 64, 64)).astype(dtype)
    out = nv.ops.matmul.options(device="emulator")(a, b, dtype=E4M3)
    expected = (a.astype(float) @ b).clip(-448, 448).astype(E4M3)
    np.testing.assert_array_equal(out.astype(float), expected.astype(float))
