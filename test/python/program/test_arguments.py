"""Arguments are checked against the function's types, and reach it as they lie in memory."""

import ml_dtypes
import mlir_nvgpu as nv
import numpy as np
import pytest


def copy_function(source_type):
    source = f"""
    func.func @copy(%source: {source_type}, %target: memref<3x4xf32>) {{
      %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index
      %c4 = arith.constant 4 : index
      gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
                 threads(%j, %i, %z) in (%sx = %c4, %sy = %c3, %sz = %c1) {{
        %value = memref.load %source[%i, %j] : {source_type}
        memref.store %value, %target[%i, %j] : memref<3x4xf32>
        gpu.terminator
      }}
      return
    }}"""
    return nv.compile(source, arch="sm_80", device="emulator")["copy"]


def taking(parameter):
    return nv.compile(f"func.func @f(%x: {parameter}) {{ return }}", device="emulator")["f"]


MATRIX = np.arange(96, dtype=np.float32).reshape(8, 12)
ANY_LAYOUT = "memref<?x?xf32, strided<[?, ?], offset: ?>>"


@pytest.mark.parametrize(
    ("memref", "array"),
    [
        (ANY_LAYOUT, MATRIX[1:7:2, 2:6]),
        (ANY_LAYOUT, MATRIX[:4, :3].T),
        (ANY_LAYOUT, MATRIX[2::-1, :7:-1]),
        (ANY_LAYOUT, np.broadcast_to(MATRIX[0, :4], (3, 4))),
        ("memref<3x4xf32, strided<[12, 1], offset: 5>>", MATRIX[2:5, 1:5]),
        ("memref<3x4xf32, affine_map<(i, j) -> (i + 3 * j)>>", MATRIX[0].reshape(4, 3).T),
    ],
)
def test_layouts(memref, array):
    target = np.zeros((3, 4), np.float32)
    assert copy_function(memref)(array, target) is None
    np.testing.assert_array_equal(target, array)


@pytest.mark.parametrize(
    ("parameter", "value"),
    [
        ("memref<?xbf16>", np.zeros(2, ml_dtypes.bfloat16)),
        ("memref<?xf8E4M3FN>", np.zeros(2, ml_dtypes.float8_e4m3fn)),
        ("memref<?xi8>", np.zeros(2, np.uint8)),
        ("memref<1x?xf32>", MATRIX[2:3, :5]),
        ("memref<?x?xf32>", MATRIX[:0, :5]),
        ("i8", 255),
        ("f32", 3),
    ],
)
def test_value_that_fits(parameter, value):
    assert taking(parameter)(value) is None


@pytest.mark.parametrize(
    ("parameter", "value", "error", "words"),
    [
        ("memref<?xf16>", np.zeros(2), TypeError, "needs an array of float16, not float64"),
        ("memref<?xf32>", np.zeros(2, ">f4"), TypeError, "other byte order"),
        ("memref<?xf32>", [1.0], TypeError, "expected a NumPy array"),
        ("memref<8x?xf32>", MATRIX[1:], ValueError, r"does not take the shape \(7, 12\)"),
        ("memref<?xf32>", MATRIX, ValueError, "does not take the shape"),
        ("memref<?x?xf32>", MATRIX[:, :5], ValueError, r"strides \(5, 1\) .* not \(12, 1\)"),
        ("memref<?x?xf32, strided<[?, 1]>>", MATRIX.T, ValueError, "needs the strides"),
        ("memref<?xf32>", np.zeros(9, np.uint8)[1:].view("f4"), ValueError, "not aligned to 4"),
        (ANY_LAYOUT, np.zeros((2, 2), "f4, u1")["f0"], ValueError, "not whole elements"),
        ("i8", 256, ValueError, "256 does not fit in i8"),
        ("index", 1.5, TypeError, "expected an integer"),
        ("f32", "1.5", TypeError, "expected a number"),
    ],
)
def test_value_that_does_not_fit(parameter, value, error, words):
    with pytest.raises(error, match=f"argument 0 of f: .*{words}"):
        taking(parameter)(value)


def test_wrong_number_of_arguments():
    with pytest.raises(TypeError, match=r"f\(i32\) takes 1 argument, not 2"):
        taking("i32")(1, 2)


def test_read_only_array_that_a_kernel_writes():
    target = np.broadcast_to(np.zeros((3, 4), np.float32), (3, 4))
    with pytest.raises(nv.KernelError, match="read-only"):
        copy_function(ANY_LAYOUT)(MATRIX, target)
    assert not target.any()


@pytest.mark.parametrize(
    "parameter",
    ["vector<4xf32>", "memref<8xi4>", "memref<8x8xf32, affine_map<(i, j) -> (i mod 2, j)>>"],
)
def test_function_that_python_cannot_call(parameter):
    with pytest.raises(nv.CompileError, match=r"<source>:1:1: error: @f cannot be called"):
        taking(parameter)


def test_unknown_function():
    with pytest.raises(KeyError, match="no host function 'g'; it has: f"):
        nv.compile("func.func @f() { return }")["g"]
