"""Matrix copies, TMA and asynchronous copies, as CuTe, CUTLASS and libcu++ use them."""

import mlir_nvgpu as nv
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from testing.emulation.witnesses import aligned, exact_values, kernels_of, load


@pytest.mark.parametrize(("source", "kernel"), kernels_of("nvcc/cute_matrix_copy", "..matrix"))
def test_ldmatrix_and_stmatrix(source, kernel, rng):
    matrix, copy = aligned(rng.permutation(512).astype(np.float16).reshape(2, 16, 16))
    load(source)[kernel].launch(matrix, copy, grid=1, block=32)
    assert_array_equal(copy, matrix)


@pytest.mark.parametrize(("row", "column"), [(3, 8), (-5, -8), (30, 88)])
@pytest.mark.parametrize("fill", ["zero", "nan"])
@pytest.mark.parametrize("swizzle", [0, 32, 64, 128])
def test_tma_swizzles_and_fills(swizzle, fill, row, column, rng):
    width = max(swizzle, 16) // 2
    matrix = aligned(rng.standard_normal((40, 96)).astype(np.float16))
    box = np.ones((16, width), np.float16)
    tensor_map = nv.TensorMap(matrix, box=box.shape, swizzle=swizzle, oob_fill=fill)
    kernel = load("nvcc/cute_tma")[f"unswizzle_{swizzle}"]
    kernel.launch(tensor_map, box, np.int32(row), np.int32(column), grid=1, block=64)
    padded = np.pad(matrix, 64, constant_values={"zero": 0, "nan": np.nan}[fill])
    assert_array_equal(box, padded[64 + row :, 64 + column :][:16, :width])


@pytest.mark.parametrize("kernel", [*(f"store_{rank}d" for rank in range(1, 6)), "add_2d"])
def test_tma_stores_clip_at_the_edges(kernel, rng):
    rank = int(kernel[-2])
    shape, box, corner = (
        sizes[-rank:] for sizes in ((3, 2, 5, 3, 16), (1, 3, 2, 4, 16), (1, 0, 2, 1, 4))
    )
    source, target = (aligned(exact_values(rng, shape, np.float32)) for _ in range(2))
    region = tuple(slice(start, start + size) for start, size in zip(corner, box, strict=True))
    expected = target.copy()
    expected[region] = 2 * source[region] + (target[region] if "add" in kernel else 0)
    maps = nv.TensorMap(source, box=box), nv.TensorMap(target, box=box)
    load("nvcc/cute_tma")[kernel].launch(*maps, np.int32(np.prod(box)), grid=1, block=64)
    assert_array_equal(target, expected)


@pytest.mark.parametrize("mode", ["checked", "unchecked"])
@pytest.mark.parametrize("k", [64, 448])
def test_multicast_through_a_cutlass_pipeline(k, mode, rng):
    a, b = (aligned(exact_values(rng, (rows, k), np.float16)) for rows in (128, 64))
    c = aligned(np.zeros((128, 64), np.float32))
    maps = nv.TensorMap(a, box=(64, 64), swizzle=128), nv.TensorMap(b, box=(32, 64), swizzle=128)
    load("nvcc/cute_tma", mode)["multicast_matmul"].launch(*maps, c, np.int32(k), grid=2, block=256)
    assert_array_equal(c, a.astype(float) @ b.astype(float).T)


def test_bulk_copies(rng):
    values, out = aligned(exact_values(rng, (2, 3, 256), np.int32))
    load("nvcc/cute_tma")["bulk_reverse"].launch(values, out, grid=3, block=256)
    assert_array_equal(out, values[:, ::-1])


@pytest.mark.parametrize("kernel", ["pipelined_sum", "barrier_sum"])
def test_memcpy_async(kernel, rng):
    rows, sums = aligned(rng.integers(-99, 100, (7, 128), np.int32)), np.zeros(128, np.int32)
    load("nvcc/collectives")[kernel].launch(rows, sums, np.int32(7), grid=1, block=128)
    assert_array_equal(sums, rows.sum(0)[::-1])


@pytest.mark.parametrize(
    ("source", "kernel"), kernels_of("nvcc/barriers") + kernels_of("nvcc/cute_tma", "handoff")
)
def test_one_warp_hands_rows_to_another(source, kernel, rng):
    rows, sums = rng.integers(-99, 100, (5, 32), np.int32), np.zeros(32, np.int32)
    load(source)[kernel].launch(rows, sums, np.int32(5), grid=1, block=64)
    assert_array_equal(sums, rows.sum(0)[::-1])


def test_st_async(rng):
    before = rng.integers(-99, 100, (3, 2, 32), np.int32)
    after = before.copy()
    load("nvcc/cute_tma")["swap_blocks"].launch(after, grid=6, block=32)
    assert_array_equal(after, before[:, ::-1])


def test_movmatrix():
    matrix = np.arange(64, dtype=np.int16).reshape(8, 8)
    load("nvcc/cute_matrix_copy")["transpose_8x8"].launch(matrix, grid=1, block=32)
    assert_array_equal(matrix.T.ravel(), np.arange(64))
