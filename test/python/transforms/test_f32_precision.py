import mlir_nvgpu as nv
import numpy as np
import pytest
from testing.scripting import Kernel, main, transform

CHOOSE = "--nvgpu-choose-f32-precision=precision="
A, B, C = "memref<16x?xf32>", "memref<?x8xf32>", "memref<16x8xf32>"


def fragment(name, matrix, kind, places, shape):
    """Defines `%name` from the elements of a matrix at these affine places."""
    code = ""
    for i, (row, column) in enumerate(places):
        operands = "(%group, %member, %k)"
        code += f"""
          %{name}_row{i} = affine.apply affine_map<(g, t, k) -> ({row})>{operands}
          %{name}_column{i} = affine.apply affine_map<(g, t, k) -> ({column})>{operands}
          %{name}{i} = memref.load {matrix}[%{name}_row{i}, %{name}_column{i}] : {kind}"""
    elements = ", ".join(f"%{name}{i}" for i in range(len(places)))
    return f"{code}\n%{name} = vector.from_elements {elements} : vector<{shape}xf32>"


def matmul(step, attributes=""):
    """One warp's 16x8 product, `step` of K at a time."""
    depths = [f"k + t + {offset}" for offset in range(0, step, 4)]
    a, b, sums = f"{step // 2}x1", f"{step // 4}x1", "vector<2x2xf32>"
    body = f"""
      %group = arith.divui %thread, %c4 : index
      %member = arith.remui %thread, %c4 : index
      %depth = memref.dim %a, %c1 : {A}
      %zeros = arith.constant dense<0.0> : {sums}
      %end = scf.for %k = %c0 to %depth step %c{step} iter_args(%sum = %zeros) -> {sums} {{
        {fragment("x", "%a", A, [(row, k) for k in depths for row in ("g", "g + 8")], a)}
        {fragment("y", "%b", B, [(k, "g") for k in depths], b)}
        %new = nvgpu.mma.sync(%x, %y, %sum) {{mmaShape = [16, 8, {step}]{attributes}}}
            : (vector<{a}xf32>, vector<{b}xf32>, {sums}) -> {sums}
        scf.yield %new : {sums}
      }}
      %column = arith.muli %member, %c2 : index
      %below = arith.addi %group, %c8 : index
      %upper = vector.extract %end[0] : vector<2xf32> from {sums}
      %lower = vector.extract %end[1] : vector<2xf32> from {sums}
      vector.store %upper, %out[%group, %column] : {C}, vector<2xf32>
      vector.store %lower, %out[%below, %column] : {C}, vector<2xf32>"""
    return main({"a": A, "b": B, "out": C}, body, threads=32)


def product(precision, a, b, step=8, arch="sm_80"):
    kernel = Kernel(transform(matmul(step), CHOOSE + precision).text, arch, exact=True)
    out = kernel(a, b, np.zeros((16, 8), np.float32))[-1]
    products = kernel.count("tensor_core_instructions") * step // len(b)
    assert products == {"tf32": 1, "tf32x3": 3}[precision]
    return out


def operands(depth, distribution="standard_normal"):
    draw = getattr(np.random.default_rng(0), distribution)
    return draw((16, depth), np.float32), draw((depth, 8), np.float32)


def error(out, a, b):
    return np.linalg.norm(out - a.astype(np.float64) @ b.astype(np.float64))


@pytest.mark.parametrize(("step", "arch"), [(8, "sm_80"), (4, "sm_80"), (8, "sm_90a")])
def test_tf32x3_is_within_four_times_numpys_error(step, arch):
    a, b = operands(4096)
    assert error(product("tf32x3", a, b, step, arch), a, b) <= 4 * error(a @ b, a, b)


def test_tf32x3_does_not_drift_where_all_products_are_positive():
    a, b = operands(4096, "random")
    # Truncation would add up here. NumPy sums in blocks, which no running f32 sum can match.
    running = np.cumsum(a[:, :, None] * b, axis=1)[:, -1]
    assert error(product("tf32x3", a, b), a, b) <= error(running, a, b)


def test_tf32_is_one_coarse_product():
    a, b = operands(256)
    assert 100 < error(product("tf32", a, b), a, b) / error(a @ b, a, b) < 100_000


def test_infinities_and_nans_are_those_of_f32():
    a, b = operands(16)
    # Small whole numbers have no low part, whose product with an infinity would be NaN.
    b[:, :2] = np.round(4 * b[:, :2])
    b[3, 2] = 0
    a[0, 3], a[1, 9], a[2, 5], a[3, 0], a[3, 8] = np.inf, -np.inf, np.nan, np.inf, -np.inf
    # A NaN whose payload is all in the bits that tf32 lacks, and one that rounding would wrap.
    a.view(np.uint32)[4:6, 1] = 0x7F800001, 0x7FFFFFFF
    b[7, 7] = np.inf
    with np.errstate(invalid="ignore"):
        expected = (a[:, :, None].astype(np.float64) * b).sum(axis=1)
    np.testing.assert_allclose(product("tf32x3", a, b), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("x", "y"), [(np.finfo(np.float32).max, 0.3), (1.2345678e-30, 7.654321e28)]
)
def test_extreme_magnitudes_keep_their_precision(x, y):
    a, b = np.zeros((16, 8), np.float32), np.zeros((8, 8), np.float32)
    a[:, 2], b[2] = x, y
    np.testing.assert_allclose(product("tf32x3", a, b), a @ b, rtol=2**-19)


def test_a_product_that_chose_tf32_stays_one():
    text, _ = transform(matmul(8, ", tf32Enabled"), CHOOSE + "tf32x3")
    assert text.count("mma.sync") == 1


def test_plain_f32_is_never_run_as_tf32():
    with pytest.raises(nv.CompileError, match="tf32"):
        Kernel(matmul(8))
