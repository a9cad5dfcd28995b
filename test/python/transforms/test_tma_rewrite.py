import math

import mlir_nvgpu as nv
import numpy as np
import pytest
from probes import shaped
from testing.scripting import (
    BARRIERS,
    REUSE,
    SWIZZLE,
    TMA,
    Comparison,
    integers,
    main,
    transform,
    try_step,
)

DTYPES = {"i8": np.int8, "f16": np.float16, "i32": np.int32, "f64": np.float64}
MATRIX, TILE = "memref<?x64xi32>", "memref<8x32xi32, 3>"
WINDOW = "memref<8x32xi32, strided<[64, 1], offset: ?>>"
SUMS = "memref<64xi32>"


def compare(source, *steps):
    comparison = Comparison(source, TMA, *steps, arch="sm_90a")
    assert "linalg.copy" not in comparison.text
    return comparison


def copy(name, matrix, row, column="%c0", tile="%tile", store=False):
    sides = [f"%{name} : {WINDOW}", f"{tile} : {TILE}"]
    return f"""
      %{name} = memref.subview {matrix}[{row}, {column}] [8, 32] [1, 1] : {MATRIX} to {WINDOW}
      linalg.copy ins({sides[store]}) outs({sides[not store]})"""


def add_up(name, tile="%tile"):
    """Folds an element of the tile into the thread's sum."""
    return f"""
      %{name}_new = memref.load {tile}[%down, %across] : {TILE}
      %{name}_old = memref.load %sums[%thread] : {SUMS}
      %{name}_twice = arith.addi %{name}_old, %{name}_old : i32
      %{name}_sum = arith.addi %{name}_twice, %{name}_new : i32
      memref.store %{name}_sum, %sums[%thread] : {SUMS}"""


def stamp(name):
    return f"""
      %{name} = memref.load %sums[%thread] : {SUMS}
      memref.store %{name}, %tile[%down, %across] : {TILE}"""


def tiled(body, **options):
    return main(
        {"in": MATRIX, "out": MATRIX, "sums": SUMS, "n": "index"},
        f"""
        %tile = memref.alloc() : {TILE}
        %second = memref.alloc() : {TILE}
        %linear = affine.apply affine_map<(x, y) -> (x + 32 * y)>(%thread, %ty)
        %down = arith.remui %linear, %c8 : index
        %across = arith.divui %linear, %c8 : index
        {body.replace("[%thread]", "[%linear]")}""",
        **options,
    )


def each(body, counter="%i"):
    return f"scf.for {counter} = %c0 to %n step %c1 {{ {body} }}"


ROUND_TRIP = copy("a", "%in", "%n", "%c4") + stamp("x") + copy("b", "%out", "%c3", store=True)
KERNELS = {
    "load": tiled(copy("a", "%in", "%n", "%c32") + add_up("x")),
    "load, change and store": tiled(ROUND_TRIP),
    "rows of threads": tiled(ROUND_TRIP, threads=32, rows=2),
    "buffer reused": tiled(
        copy("a", "%in", "%c0") + add_up("x") + copy("b", "%in", "%n") + add_up("y")
    ),
    "overwritten at once": tiled(copy("a", "%in", "%c0") + copy("b", "%in", "%n") + add_up("x")),
    "written before the load": tiled(stamp("w") + copy("a", "%in", "%n") + add_up("x")),
    "written after the store": tiled(ROUND_TRIP + add_up("y") + "\ngpu.barrier" + stamp("z")),
    "loop": tiled(
        copy("b", "%in", "%c9") + add_up("y") + each(copy("a", "%in", "%i") + add_up("x"))
    ),
    "nested loops": tiled(
        copy("b", "%in", "%c0")
        + add_up("y")
        + each(each(copy("a", "%in", "%j") + add_up("x"), "%j"))
    ),
    "some iterations": tiled(
        ROUND_TRIP
        + each(f"""
          %third = arith.remui %i, %c3 : index
          %due = arith.cmpi ne, %third, %c1 : index
          scf.if %due {{ {copy("e", "%in", "%i")} }}
          {add_up("y")}""")
    ),
    "stored, then loaded back": tiled(
        ROUND_TRIP + copy("e", "%out", "%c5", tile="%second") + add_up("y", "%second")
    ),
    "stored, then read by threads": tiled(
        ROUND_TRIP
        + f"""
        %y = memref.load %out[%c4, %linear] : {MATRIX}
        memref.store %y, %sums[%linear] : {SUMS}"""
    ),
    "written by threads, then loaded": tiled(
        f"""
        %own = memref.load %sums[%linear] : {SUMS}
        memref.store %own, %out[%down, %across] : {MATRIX}"""
        + copy("a", "%out", "%c1")
        + add_up("x")
    ),
    "a tile for each block": tiled(
        "%row = arith.muli %block, %c8 : index"
        + copy("a", "%in", "%row", "%c8")
        + copy("b", "%out", "%row", "%c32", store=True),
        blocks=2,
    ),
}


def check(comparison):
    for n in (0, 1, 2, 5):
        comparison.check(integers(20, 64), integers(20, 64, seed=1), integers(64), n)


@pytest.mark.parametrize("name", KERNELS)
def test_copies_keep_their_place_in_the_program(name):
    comparison = compare(KERNELS[name])
    check(comparison)
    assert comparison.after.count("bytes_moved", "tma.async.load") >= 1024


@pytest.mark.parametrize("name", ["load, change and store", "loop", "stored, then loaded back"])
def test_the_other_transforms_follow_it(name):
    comparison = compare(KERNELS[name], SWIZZLE, BARRIERS, REUSE)
    check(comparison)


def test_a_store_sees_what_a_collective_op_wrote():
    fill = f"%seven = arith.constant 7 : i32\nlinalg.fill ins(%seven : i32) outs(%tile : {TILE})"
    check(compare(tiled(fill + copy("a", "%out", "%n", store=True))))


def test_neighbouring_loads_share_an_mbarrier():
    body = copy("a", "%in", "%c0") + copy("b", "%in", "%n", tile="%second")
    comparison = compare(tiled(body + add_up("x") + add_up("y", "%second")))
    check(comparison)
    assert comparison.text.count("mbarrier.create") == 1
    assert comparison.text.count("try_wait") == 1


@pytest.mark.parametrize("column", ["%c1", "%n"])
def test_a_column_that_may_be_off_16_bytes_is_refused(column):
    refused = try_step(tiled(copy("a", "%in", "%c0", column) + add_up("x")), TMA)
    assert refused.returncode == 1
    assert "16" in refused.stderr


def moves_a_window(element, shape, extents, start):
    """Loads a window of `%in`, and stores it to the same place in `%out`."""
    strides = [math.prod(extents[i + 1 :]) for i in range(len(extents))]
    offset = sum(map(math.prod, zip(start, strides, strict=True)))
    whole, tile = f"memref<{shaped(extents, element)}>", f"memref<{shaped(shape, element)}, 3>"
    window = f"memref<{shaped(shape, element)}, strided<{strides}, offset: {offset}>>"
    place = f"{start} {shape} {[1] * len(shape)} : {whole} to {window}"
    body = f"""
      %tile = memref.alloc() : {tile}
      %from = memref.subview %in{place}
      %to = memref.subview %out{place}
      linalg.copy ins(%from : {window}) outs(%tile : {tile})
      linalg.copy ins(%tile : {tile}) outs(%to : {window})"""
    comparison = compare(main({"in": whole, "out": whole}, body))
    data = integers(*extents, dtype=DTYPES[element])
    _, out = comparison.check(data, np.zeros_like(data))
    inside = tuple(slice(first, first + size) for first, size in zip(start, shape, strict=True))
    np.testing.assert_array_equal(out[inside], data[inside])
    assert np.count_nonzero(out) == math.prod(shape)
    assert comparison.after.count("bytes_moved", "tma.async.store") >= data[inside].nbytes


@pytest.mark.parametrize(
    ("element", "shape"),
    [
        ("i32", [1024]),
        ("i32", [320]),
        ("f16", [4, 512]),
        ("f16", [3, 384]),
        ("i8", [512, 16]),
        ("i8", [264, 32]),
        ("i8", [2, 288, 16]),
        ("i8", [2, 2, 2, 2, 2, 128]),
    ],
    ids=str,
)
def test_a_tile_larger_than_a_box(element, shape):
    start = [0] * (len(shape) - 1) + [16]
    moves_a_window(element, shape, [*shape[:-1], shape[-1] + 32], start)


@pytest.mark.parametrize("seed", range(10))
def test_random_windows_of_every_rank(seed):
    random = np.random.default_rng(seed)
    element = list(DTYPES)[seed % 4]
    chunk = 16 // np.dtype(DTYPES[element]).itemsize
    unit = np.array([1] * (seed % 5) + [chunk])
    shape, start, rest = (random.integers(low, low + 4, unit.size) * unit for low in (1, 0, 0))
    moves_a_window(element, shape.tolist(), (start + shape + rest).tolist(), start.tolist())


def test_a_rewritten_copy_refuses_what_its_coordinates_cannot_reach():
    part, tile = "memref<64xi8, strided<[1], offset: ?>>", "memref<64xi8, 3>"
    body = f"""%tile = memref.alloc() : {tile}
      %start = arith.muli %n, %c64 : index
      %part = memref.subview %in[%start] [64] [1] : memref<?xi8> to {part}
      linalg.copy ins(%part : {part}) outs(%tile : {tile})"""
    source = transform(main({"in": "memref<?xi8>", "n": "index"}, body), TMA).text
    with pytest.raises((nv.KernelError, ValueError), match=r"sizes are under 2\^31"):
        nv.compile(source, device="emulator")["main"](np.zeros(2**31 + 64, np.int8), 2**25)
