"""A ring's tiles are its source inside the edges and zeros outside, however its window moves."""

import mlir_nvgpu as nv
import numpy as np
import pytest
from mlir_nvgpu import lang as nl
from testing.tile_kernels import build, kernel, small_integers

SOURCE, TILES = "memref<?x?x?xf16>", "memref<?x?x?xf16>"
MARGIN = 1024
# The corner in trip %k, as MLIR and as Python.
WALKS = {
    "across": ("%c1, %c3, %at", lambda k, at: (1, 3, at)),
    "down": ("%c1, %at, %c8", lambda k, at: (1, at, 8)),
    "diagonal": ("%c0, %at, %at", lambda k, at: (0, at, at)),
    "batches": ("%k, %c0, %c0", lambda k, at: (k, 0, 0)),
    "uneven": ("%c0, %square, %at", lambda k, at: (0, k * k, at)),
    "still": ("%c1, %c4, %c16", lambda k, at: (1, 4, 16)),
}


def copier(corner, columns=32, engine="cp_async"):
    """Writes the 16 rows of each trip from `first` to `end` to a plane of its own."""
    shared, tile = f"<16x{columns}xf16>", f"tensor<16x{columns}xf16>"
    ring = f"!nvgpu.ring<2, {engine}, [{shared}]>"
    return kernel(
        {"x": SOURCE, "tiles": TILES, "first": "index", "end": "index"},
        f"""%ring = nvgpu.ring.create : {ring}
        %c24 = arith.constant 24 : index
        scf.for %k = %first to %end step %c1 {{
          %at = arith.muli %k, %c24 : index
          %square = arith.muli %k, %k : index
          nvgpu.ring.fill %ring from %x at ({corner}) dims [1, 2] : {ring} from {SOURCE}
          %slot = nvgpu.ring.wait %ring : {ring}
          %tile = nvgpu.tile.read %slot : !nvgpu.shared_tile{shared} -> {tile}
          nvgpu.ring.release %ring : {ring}
          %plane = arith.subi %k, %first : index
          nvgpu.tile.store %tile, %tiles[%plane, %c0, %c0] : {tile} to {TILES}
        }}""",
    )


@pytest.mark.parametrize(
    ("walk", "columns"), [*((walk, 32) for walk in WALKS), ("down", 256), ("across", 8)]
)
def test_windows_enter_and_leave_their_source(walk, columns):
    corner, locate = WALKS[walk]
    copy = build(copier(corner, columns))["main"]
    for shape, first, end in [((3, 50, 72), -3, 6), ((2, 37, 53), -1, 4), ((2, 9, 8), 2, 2)]:
        x, tiles = small_integers(shape, "f16"), np.full((9, 16, columns), 7, np.float16)
        expected, padded = tiles.copy(), np.pad(x, [(8, 8), *[(MARGIN, MARGIN)] * 2])
        for plane, k in enumerate(range(first, end)):
            batch, row, column = np.add(locate(k, 24 * k), (8, MARGIN, MARGIN))
            expected[plane] = padded[batch, row : row + 16, column : column + columns]
        copy(x, tiles, first, end)
        np.testing.assert_array_equal(tiles, expected)


@pytest.mark.parametrize(
    ("engine", "shape", "end", "words"),
    [
        ("cp_async", (2, 8, 8), 2**27, r"under 2\^31 rows or tiles"),
        ("cp_async", (1, 2, 2**31), 1, "under 4 GiB apart"),
        ("tma", (1, 1, 2**31), 1, r"sizes are under 2\^31"),
    ],
)
def test_what_32_bits_cannot_reach_is_refused(engine, shape, end, words):
    copy = build(copier(WALKS["down"][0], engine=engine), "sm_90a")["main"]
    with pytest.raises(nv.KernelError, match=words):
        copy(np.zeros(shape, np.float16), np.zeros((1, 16, 32), np.float16), 0, end)


def test_a_narrower_view_does_not_inherit_aligned_rows():
    matrix, view = "memref<?x?xf32, strided<[?, 1]>>", "memref<8x?xf32, strided<[?, 1]>>"
    source = kernel(
        {"x": matrix + " {nvgpu.aligned_rows}", "n": "index"},
        f"""%view = memref.subview %x[0, 0] [8, %n] [1, 1] : {matrix} to {view}
        %ones = arith.constant dense<1.0> : tensor<8x64xf32>
        nvgpu.tile.store %ones, %view[%c0, %c0] : tensor<8x64xf32> to {view}""",
    )
    build(source)["main"](x := np.zeros((8, 64), np.float32), 13)
    np.testing.assert_array_equal(x, np.broadcast_to(np.arange(64) < 13, x.shape))


def test_a_ring_of_single_rows():
    @nl.kernel(arch="sm_80", device="emulator")
    def copy(x, out):
        with nl.grid(1):
            for i, row in nl.pipelined(range(len(x)), lambda i: x[i : i + 1, :128]):
                out[i : i + 1, :128] = row.read()

    copy(x := small_integers((5, 128), "f32"), out := np.zeros_like(x))
    np.testing.assert_array_equal(out, x)
