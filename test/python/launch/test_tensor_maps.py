"""Tensor maps, from Python and from IR, on both devices."""

import ml_dtypes
import mlir_nvgpu as nv
import numpy as np
import pytest

# Loads the 8x16 box at row 2, column 16 with TMA, and copies it out.
LOAD_BOX = """
!map = !nvgpu.tensormap.descriptor<tensor = memref<8x16xf32, 3>, swizzle = none, l2promo = none,
                                   oob = zero, interleave = none>
!barrier = !nvgpu.mbarrier.group<memorySpace = #gpu.address_space<workgroup>>
!input = memref<?x?xf32, strided<[?, ?], offset: ?>>
memref.global "private" @tile : memref<8x16xf32, 3> {alignment = 128}
func.func @load(%input: !input, %out: memref<8x16xf32>, %rows: index, %blocks: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c8 = arith.constant 8 : index
  %c16 = arith.constant 16 : index
  %bytes = arith.constant 512 : index
  %false = arith.constant false
  // EXTRA
  %any = memref.cast %input : !input to memref<*xf32>
  %map = nvgpu.tma.create.descriptor %any box[%rows, %c16] : memref<*xf32> -> !map
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %blocks, %gy = %c1, %gz = %c1)
             threads(%x, %y, %z) in (%sx = %c16, %sy = %c8, %sz = %c1) {
    %tile = memref.get_global @tile : memref<8x16xf32, 3>
    %full = nvgpu.mbarrier.create -> !barrier
    %sum = arith.addi %x, %y : index
    %first = arith.cmpi eq, %sum, %c0 : index
    scf.if %first {
      nvgpu.mbarrier.init %full[%c0], %c1 : !barrier
      nvgpu.mbarrier.arrive.expect_tx %full[%c0], %bytes : !barrier
      nvgpu.tma.async.load %map[%c16, %c2], %full[%c0] to %tile
        : !map, !barrier -> memref<8x16xf32, 3>
    }
    gpu.barrier
    nvgpu.mbarrier.try_wait.parity %full[%c0], %false, %bytes : !barrier
    %value = memref.load %tile[%y, %x] : memref<8x16xf32, 3>
    memref.store %value, %out[%y, %x] : memref<8x16xf32>
    gpu.terminator
  }
  return
}
"""


@pytest.fixture(params=["plan", "host code"])
def load(request, device):
    extra = "vector.print %c0 : index" if request.param == "host code" else ""
    function = nv.compile(LOAD_BOX.replace("// EXTRA", extra), device=device)["load"]
    assert (function.plan is not None) == (request.param == "plan")
    return function


def matrix(rows, columns):
    return np.arange(rows * columns, dtype=np.float32).reshape(rows, columns)


def expected_box(array):
    return np.pad(array, ((0, 10), (0, 32)))[2:10, 16:32]


def test_map_of_a_view_follows_its_strides_and_bounds(load):
    view, out = matrix(12, 40)[3:9, 4:30], np.ones((8, 16), np.float32)
    load(view, out, 8, 1)
    np.testing.assert_array_equal(out, expected_box(view))


def test_empty_array_needs_no_map_if_the_grid_is_empty(load):
    out = np.ones((8, 16), np.float32)
    load(matrix(0, 32), out, 8, 0)
    assert out.all()


@pytest.mark.parametrize(
    ("array", "words"),
    [
        (matrix(12, 33), "stride of 132 bytes, which is not a multiple of 16; pad it to 36"),
        (matrix(12, 40)[:, 1:], "starts 4 bytes past a multiple of 16"),
        (matrix(12, 40).T, "last dimension has stride 40"),
        (matrix(12, 40)[::-1], "stride of -160 bytes"),
        (matrix(0, 40), r"shape is \(0, 40\)"),
    ],
)
def test_array_that_tma_cannot_describe(load, array, words):
    with pytest.raises(nv.KernelError, match=words) as error:
        load(array, matrix(8, 16), 8, 1)
    assert error.value.kind == "invalid-tensor-map"


def test_box_operands_must_match_the_type(load):
    with pytest.raises(nv.KernelError, match="box"):
        load(matrix(12, 40), matrix(8, 16), 4, 1)


def test_python_tensor_map_is_passed_by_value(device):
    module = nv.load_ptx(nv.compile(LOAD_BOX).ptx, device=device)
    [name] = module
    array, out = matrix(12, 40), np.ones((8, 16), np.float32)
    arguments = [nv.TensorMap(array, box=(8, 16)), out, out, *np.int64([0, 8, 16, 16, 1])]
    module[name].launch(*arguments, grid=1, block=(16, 8))
    np.testing.assert_array_equal(out, expected_box(array))


@pytest.mark.parametrize(
    ("dtype", "code"),
    [(np.int8, 0), (ml_dtypes.float8_e4m3fn, 0), (np.float16, 6), (ml_dtypes.bfloat16, 9)],
)
def test_driver_arguments_are_innermost_first(dtype, code):
    array = np.zeros((1, 6, 96), dtype)[:, :, :70]
    arguments = nv.TensorMap(array, box=(1, 4, 32), swizzle=64).spec.for_driver()
    assert (arguments.data_type, arguments.swizzle) == (code, 2)
    assert (arguments.dims, arguments.box) == ((70, 6, 1), (32, 4, 1))
    assert arguments.strides == (96 * array.itemsize, 576 * array.itemsize)


def test_single_row_may_have_any_length():
    assert nv.TensorMap(matrix(1, 33), box=(1, 4)).spec.for_driver().strides == (144,)


@pytest.mark.parametrize(
    ("array", "options", "words"),
    [
        (matrix(8, 64), {"box": (8,)}, "array's rank, 2"),
        (matrix(8, 64), {"box": (257, 4)}, "from 1 to 256"),
        (matrix(8, 64), {"box": (8, 2)}, "8 bytes, which is not a multiple of 16"),
        (matrix(8, 64), {"box": (8, 64), "swizzle": 128}, "several boxes of 32 columns"),
        (matrix(8, 64), {"box": (8, 4), "interleave": 16}, "from 3 to 5"),
        (matrix(8, 64), {"box": (8, 4), "element_strides": (9, 1)}, "from 1 to 8"),
        (matrix(8, 64)[None], {"box": (1, 8, 8), "interleave": 32}, "32-byte swizzle"),
        (np.zeros((), np.float32), {"box": ()}, "rank 0"),
        (np.zeros(64, np.int32), {"box": (8,), "oob_fill": "nan"}, "floating-point"),
    ],
)
def test_map_that_the_driver_would_refuse(array, options, words):
    with pytest.raises(nv.KernelError, match=words):
        nv.TensorMap(array, **options)


def test_wrong_option_or_element_type():
    with pytest.raises(ValueError, match=r"swizzle is 3, but must be one of \(0, 32, 64, 128\)"):
        nv.TensorMap(matrix(8, 64), box=(8, 4), swizzle=3)
    with pytest.raises(TypeError, match="complex64"):
        nv.TensorMap(np.zeros(8, np.complex64), box=(8,))
