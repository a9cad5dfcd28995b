import numpy as np
import pytest
from testing.random_kernels import check_random_kernel, random_kernel
from testing.scripting import ASYNC, SWIZZLE, Comparison, integers, main


def read_by_ldmatrix(columns, transpose=False):
    """Fills a tile row by row, and reads it in 16x16 pieces."""
    matrix, tile = f"memref<32x{columns}xf16>", f"memref<32x{columns}xf16, 3>"
    out = f"memref<2x{columns // 16}x32x8xf16>"
    body = f"""
      %tile = memref.alloc() : {tile}
      scf.for %i = %thread to %c{4 * columns} step %c32 {{
        %row = arith.divui %i, %c{columns // 8} : index
        %chunk = arith.remui %i, %c{columns // 8} : index
        %column = arith.muli %chunk, %c8 : index
        %v = vector.load %in[%row, %column] : {matrix}, vector<8xf16>
        vector.store %v, %tile[%row, %column] : {tile}, vector<8xf16>
      }}
      gpu.barrier
      affine.for %i = 0 to 2 {{
        affine.for %j = 0 to {columns // 16} {{
          %row = affine.apply affine_map<(i, t) -> (16 * i + t mod 16)>(%i, %thread)
          %column = affine.apply affine_map<(j, t) -> (16 * j + t floordiv 16 * 8)>(%j, %thread)
          %piece = nvgpu.ldmatrix %tile[%row, %column]
              {{numTiles = 4 : i32, transpose = {str(transpose).lower()}}}
              : {tile} -> vector<4x2xf16>
          %flat = vector.shape_cast %piece : vector<4x2xf16> to vector<8xf16>
          vector.store %flat, %out[%i, %j, %thread, %c0] : {out}, vector<8xf16>
        }}
      }}"""
    return main({"in": matrix, "out": out}, body, threads=32)


@pytest.mark.parametrize("columns", [16, 32, 48, 64, 96, 128, 192])
def test_ldmatrix_loses_all_its_conflicts(columns):
    comparison = Comparison(read_by_ldmatrix(columns, columns > 64), ASYNC, SWIZZLE)
    out = np.zeros((2, columns // 16, 32, 8), np.float16)
    comparison.check(integers(32, columns, dtype=np.float16), out)
    assert comparison.before.count("bank_conflicts", "ldmatrix") > 0
    assert comparison.after.count("bank_conflicts", "ldmatrix") == 0
    if columns & (columns - 1) == 0:
        assert comparison.after.count("bank_conflicts") == 0


SQUARE, TILE = "memref<32x32xi32>", "memref<32x32xi32, 3>"


def peek(body, before=""):
    """Fills a tile, and writes out each thread's `%x`."""
    return main(
        {"in": SQUARE, "out": "memref<32xi32>", "n": "index"},
        f"""
        %zero = arith.constant 0 : i32
        %tile = memref.alloc() : {TILE}
        scf.for %row = %c0 to %c32 step %c1 {{
          %value = memref.load %in[%row, %thread] : {SQUARE}
          memref.store %value, %tile[%row, %thread] : {TILE}
        }}
        gpu.barrier
        {body}
        memref.store %x, %out[%thread] : memref<32xi32>""",
        threads=32,
        before=before,
    )


def last_of(length, read):
    vector = f"vector<{length}xi32>"
    return f"%v = {read}, {vector}\n%x = vector.extract %v[{length - 1}] : i32 from {vector}"


def through(view, kind, indices):
    return f"%view = {view} {kind}\n%x = memref.load %view[{indices}] : {kind}"


def compare(source):
    comparison = Comparison(source, SWIZZLE)
    for n in (0, 3, 6):
        comparison.check(integers(32, 32), np.zeros(32, np.int32), n)
    return comparison


SWIZZLED = {
    "scalar": f"%x = memref.load %tile[%thread, %n] : {TILE}",
    "vector": last_of(4, f"vector.load %tile[%thread, %c12] : {TILE}"),
    "transfer": last_of(
        2, f"vector.transfer_read %tile[%thread, %c6], %zero {{in_bounds = [true]}} : {TILE}"
    ),
    "subview": through(
        f"memref.subview %tile[0, %n] [32, 8] [1, 1] : {TILE} to",
        "memref<32x8xi32, strided<[32, 1], offset: ?>, 3>",
        "%thread, %c5",
    ),
    "column": through(
        f"memref.subview %tile[0, %n] [32, 1] [1, 1] : {TILE} to",
        "memref<32xi32, strided<[32], offset: ?>, 3>",
        "%thread",
    ),
}
# Each of these needs the buffer left alone, or swizzled with care.
DELICATE = {
    "wide vector": last_of(8, f"vector.load %tile[%thread, %c0] : {TILE}"),
    "vector across chunks": last_of(4, f"vector.load %tile[%thread, %c2] : {TILE}"),
    "vector at any column": last_of(2, f"vector.load %tile[%thread, %n] : {TILE}"),
    "vector in a shifted view": f"""
      %view = memref.subview %tile[0, 2] [32, 8] [1, 1] : {TILE} to !shifted
      {last_of(4, "vector.load %view[%thread, %c0] : !shifted")}""",
    "vector down a column": last_of(
        4,
        f"""vector.transfer_read %tile[%n, %thread], %zero
          {{in_bounds = [true], permutation_map = affine_map<(i, j) -> (i)>}} : {TILE}""",
    ),
    "two rows": f"""
      %v = vector.transfer_read %tile[%n, %c4], %zero : {TILE}, vector<2x4xi32>
      %x = vector.extract %v[1, 2] : i32 from vector<2x4xi32>""",
    "past the end of a view": f"""
      %view = memref.subview %tile[0, 0] [32, 6] [1, 1] : {TILE} to !narrow
      %padding = arith.constant -7 : i32
      {last_of(4, "vector.transfer_read %view[%thread, %c4], %padding : !narrow")}
      """,
    "strided subview": through(
        f"memref.subview %tile[0, 1] [32, 10] [1, 3] : {TILE} to",
        "memref<32x10xi32, strided<[32, 3], offset: 1>, 3>",
        "%thread, %n",
    ),
    "collapsed": through(
        f"memref.collapse_shape %tile [[0, 1]] : {TILE} into", "memref<1024xi32, 3>", "%c100"
    ),
    "transposed": through(
        f"memref.transpose %tile (i, j) -> (j, i) : {TILE} to",
        "memref<32x32xi32, strided<[1, 32]>, 3>",
        "%thread, %n",
    ),
    "cast": through(f"memref.cast %tile : {TILE} to", "memref<?x?xi32, 3>", "%thread, %n"),
    "selected": f"""%other = memref.alloc() : {TILE}
      %first = arith.cmpi ult, %n, %c9 : index
      {through("arith.select %first, %tile, %other :", TILE, "%thread, %n")}""",
    "carried by a loop": f"""
      %end = scf.for %i = %c0 to %n step %c1 iter_args(%same = %tile) -> {TILE} {{
        scf.yield %same : {TILE}
      }}
      %x = memref.load %end[%thread, %n] : {TILE}""",
    "atomic": f"%x = memref.atomic_rmw addi %zero, %tile[%thread, %n] : (i32, {TILE}) -> i32",
    "affine": f"%x = affine.load %tile[5, symbol(%n) + 1] : {TILE}",
    "gather": f"""%offsets = arith.constant dense<[0, 9]> : vector<2xi32>
      %all = vector.constant_mask [2] : vector<2xi1>
      %none = arith.constant dense<0> : vector<2xi32>
      %v = vector.gather %tile[%thread, %c0] [%offsets], %all, %none
          : {TILE}, vector<2xi32>, vector<2xi1>, vector<2xi32> into vector<2xi32>
      %x = vector.extract %v[1] : i32 from vector<2xi32>""",
    "collective copy": f"""linalg.copy ins(%in : {SQUARE}) outs(%tile : {TILE})
      %x = memref.load %tile[%thread, %n] : {TILE}""",
}
VIEWS = """!shifted = memref<32x8xi32, strided<[32, 1], offset: 2>, 3>
  !narrow = memref<32x6xi32, strided<[32, 1]>, 3>\n"""


@pytest.mark.parametrize("name", SWIZZLED)
def test_a_read_down_a_column_has_fewer_conflicts(name):
    comparison = compare(peek(SWIZZLED[name]))
    assert comparison.after.count("bank_conflicts") < comparison.before.count("bank_conflicts") / 4
    assert not comparison.diagnostics


@pytest.mark.parametrize("name", DELICATE)
def test_a_delicate_use_keeps_its_result_and_a_skip_is_explained(name):
    comparison = compare(peek(DELICATE[name], VIEWS))
    assert "arith.xori" in comparison.text or comparison.diagnostics


@pytest.mark.parametrize(
    ("element", "dtype", "columns"),
    [("i8", np.int8, 32), ("i8", np.int8, 384), ("f16", np.float16, 80), ("f64", np.float64, 12)],
)
def test_any_element_in_any_stage_of_a_ring(element, dtype, columns):
    matrix, ring = (f"memref<3x32x{columns}x{element}{space}>" for space in ("", ", 3"))
    body = f"""
      %ring = memref.alloc() : {ring}
      %mirror = arith.subi %c31, %thread : index
      affine.for %stage = 0 to 3 {{
        affine.for %j = 0 to {columns} {{
          %x = memref.load %data[%stage, %thread, %j] : {matrix}
          memref.store %x, %ring[%stage, %thread, %j] : {ring}
        }}
      }}
      gpu.barrier
      affine.for %stage = 0 to 3 {{
        affine.for %j = 0 to {columns} {{
          %x = memref.load %ring[%stage, %mirror, %j] : {ring}
          memref.store %x, %data[%stage, %thread, %j] : {matrix}
        }}
      }}"""
    comparison = Comparison(main({"data": matrix}, body, threads=32), SWIZZLE)
    data = integers(3, 32, columns, dtype=dtype)
    np.testing.assert_array_equal(comparison.check(data)[0], data[:, ::-1])
    assert "arith.xori" in comparison.text


def test_swizzling_twice_keeps_the_result():
    comparison = Comparison(peek(SWIZZLED["scalar"]), SWIZZLE, SWIZZLE)
    comparison.check(integers(32, 32), np.zeros(32, np.int32), 7)


@pytest.mark.parametrize("seed", range(3))
def test_random_kernels_keep_their_results(seed):
    comparison = Comparison(random_kernel(seed), SWIZZLE)
    check_random_kernel(comparison)
    assert "arith.xori" in comparison.text
