"""Launch plans give the values that compiled host code gives, and check what kernels assume."""

import itertools

import ml_dtypes
import mlir_nvgpu as nv
import numpy as np
import pytest

EDGES = (-128, -127, -7, -1, 0, 1, 2, 7, 127)
DIVISIONS = ("divsi", "divui", "floordivsi", "ceildivsi", "ceildivui", "remsi", "remui")
SHIFTS = ("shli", "shrsi", "shrui")
TOTAL = ("addi", "subi", "muli", "minsi", "minui", "maxsi", "maxui", "andi", "ori", "xori")
PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")


def both_ways(parameters, body, results):
    """The same function as a plan, and as native code. `results` maps values to their types."""
    types = ", ".join(results.values())
    source = "".join(
        f"""func.func @{name}({parameters}) -> ({types}) {{
              {extra}
              {body}
              return {", ".join(results)} : {types}
            }}
         """
        for name, extra in (("plan", ""), ("native", 'vector.print str ""'))
    )
    program = nv.compile(source, device="emulator")
    assert program["plan"].plan is not None
    assert program["native"].plan is None
    return program["plan"], program["native"]


def launching(parameters, kernel, host="", blocks="%c1"):
    source = f"""
    func.func @f({parameters}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      {host}
      gpu.launch blocks(%i, %by, %bz) in (%gx = {blocks}, %gy = %c1, %gz = %c1)
                 threads(%x, %y, %z) in (%sx = %c1, %sy = %c1, %sz = %c1) {{
        {kernel}
        gpu.terminator
      }}
      return
    }}"""
    return nv.compile(source, arch="sm_80", device="emulator")["f"]


@pytest.mark.parametrize(
    ("names", "defined"),
    [
        (TOTAL, lambda a, b: True),
        (DIVISIONS, lambda a, b: b != 0 and (a, b) != (-128, -1)),
        (SHIFTS, lambda a, b: 0 <= b < 8),
    ],
    ids=["total", "divisions", "shifts"],
)
def test_integer_arithmetic(names, defined):
    body = "\n".join(f"%{name} = arith.{name} %a, %b : i8" for name in names)
    plan, native = both_ways("%a: i8, %b: i8", body, {f"%{name}": "i8" for name in names})
    for a, b in itertools.product(EDGES, EDGES):
        if defined(a, b):
            assert plan(a, b) == native(a, b), (a, b)


def test_comparisons_casts_index_and_affine_ops():
    body = "\n".join(f"%{name} = arith.cmpi {name}, %a, %b : i8" for name in PREDICATES)
    body += """
      %wide = arith.extui %a : i8 to i32
      %signed = arith.extsi %ult : i1 to i16
      %bit = arith.trunci %b : i8 to i1
      %i = arith.index_cast %a : i8 to index
      %j = index.castu %b : i8 to index
      %less = index.cmp ult(%i, %j)
      %product = index.mul %i, %j
      %chosen = arith.select %less, %i, %product : index
      %map = affine.apply affine_map<(d, e) -> (d floordiv 4 + d mod 3 + e ceildiv 8)>(%i, %j)
    """
    results = {f"%{name}": "i1" for name in (*PREDICATES, "bit", "less")}
    results |= {"%wide": "i32", "%signed": "i16", "%chosen": "index", "%map": "index"}
    plan, native = both_ways("%a: i8, %b: i8", body, results)
    for a, b in itertools.product(EDGES, EDGES):
        assert plan(a, b) == native(a, b), (a, b)


def test_float_arithmetic():
    body = """
      %size = arith.sitofp %n : i64 to f32
      %root = math.sqrt %size : f32
      %scale = arith.divf %x, %root : f32
      %half = arith.truncf %scale : f32 to f16
      %brain = arith.truncf %scale : f32 to bf16
      %sum = arith.addf %brain, %brain : bf16
    """
    results = {"%scale": "f32", "%half": "f16", "%sum": "bf16"}
    plan, native = both_ways("%x: f32, %n: i64", body, results)
    for x, n in itertools.product((0.1, -3e6), (0, 3, 2**40 + 1)):
        assert plan(x, n) == native(x, n), (x, n)


def test_repeated_call_tells_the_two_zeros_apart():
    body = "%one = arith.constant 1.0 : f32\n%q = arith.divf %one, %x : f32"
    plan, _ = both_ways("%x: f32", body, {"%q": "f32"})
    assert [plan(0.0), plan(0.0), plan(-0.0)] == [np.inf, np.inf, -np.inf]


def test_views_have_the_layout_that_native_code_gives_them():
    view = "memref<3x?x2xf32, strided<[4, 24, 1], offset: ?>>"
    body = f"""
      %e = memref.expand_shape %a [[0], [1, 2]] output_shape [8, 6, 4]
        : memref<8x24xf32> into memref<8x6x4xf32>
      %s = memref.subview %e[1, %n, 2] [%n, 3, 2] [1, 1, 1]
        : memref<8x6x4xf32> to memref<?x3x2xf32, strided<[24, 4, 1], offset: ?>>
      %t = memref.transpose %s (i, j, k) -> (j, i, k)
        : memref<?x3x2xf32, strided<[24, 4, 1], offset: ?>> to {view}
      %base, %offset, %sizes:3, %strides:3 = memref.extract_strided_metadata %t
        : {view} -> memref<f32>, index, index, index, index, index, index, index
    """
    results = dict.fromkeys(("%offset", "%sizes#1", "%strides#1"), "index")
    plan, native = both_ways("%a: memref<8x24xf32>, %n: index", body, results)
    array = np.zeros((8, 24), np.float32)
    assert plan(array, 2) == native(array, 2) == (34, 2, 24)


def test_unranked_memref():
    body = "%rank = memref.rank %a : memref<*xf32>\n%size = memref.dim %a, %axis : memref<*xf32>"
    results = {"%rank": "index", "%size": "index"}
    plan, native = both_ways("%a: memref<*xf32>, %axis: index", body, results)
    array = np.zeros((2, 3, 5), np.float32)
    assert plan(array, 2) == native(array, 2) == (3, 5)
    with pytest.raises(ValueError, match="has no dimension 3"):
        plan(array, 3)


def test_division_by_zero_is_raised_at_its_line():
    plan, _ = both_ways("%a: i32, %b: i32", "%q = arith.divsi %a, %b : i32", {"%q": "i32"})
    with pytest.raises(ZeroDivisionError, match="<source>:3:"):
        plan(1, 0)


@pytest.mark.parametrize("host", ["", 'vector.print str ""'], ids=["plan", "native"])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("i1", np.True_),
        ("i8", np.int8(-3)),
        ("i32", np.uint32(2**32 - 2)),
        ("index", np.int64(2**40)),
        ("f16", np.float16(-1.5)),
        ("bf16", ml_dtypes.bfloat16(3.25)),
        ("f64", np.float64(0.1)),
    ],
)
def test_scalar_reaches_the_kernel(name, value, host):
    store = f"memref.store %value, %out[] : memref<{name}>"
    out = np.zeros((), value.dtype)
    launching(f"%value: {name}, %out: memref<{name}>", store, host)(value, out)
    assert out.tobytes() == value.tobytes()


def test_view_made_on_the_host_reaches_the_kernel():
    host = """
      %words = memref.view %bytes[%shift][%n] : memref<?xi8> to memref<?xi32>
      %odd = memref.subview %words[1] [2] [2]
        : memref<?xi32> to memref<2xi32, strided<[2], offset: 1>>
      %c2 = arith.constant 2 : index
    """
    kernel = """
      %ones = arith.constant -1 : i32
      memref.store %ones, %odd[%i] : memref<2xi32, strided<[2], offset: 1>>
    """
    function = launching("%bytes: memref<?xi8>, %shift: index, %n: index", kernel, host, "%c2")
    words = np.zeros(8, np.int32)
    function(words.view(np.int8), 8, 6)
    assert function.plan is not None
    np.testing.assert_array_equal(words, [0, 0, 0, -1, 0, -1, 0, 0])


@pytest.mark.parametrize("host", ["", 'vector.print str ""'], ids=["plan", "native"])
def test_what_a_launch_assumes_is_checked(host):
    host += """
      %n = memref.dim %a, %c0 : memref<?xf32>
      %c4 = arith.constant 4 : index
      %rest = arith.remui %n, %c4 : index
      %whole = arith.cmpi eq, %rest, %c0 : index
      cf.assert %whole, "the size must be a multiple of 4"
    """
    kernel = """
      %aligned = memref.assume_alignment %a, 16 : memref<?xf32>
      %one = arith.constant 1.0 : f32
      memref.store %one, %aligned[%i] : memref<?xf32>
    """
    function = launching("%a: memref<?xf32>", kernel, host, "%n")
    array = np.zeros(12, np.float32)
    with pytest.raises(nv.KernelError, match="must be a multiple of 4") as error:
        function(array[:3])
    assert error.value.kind == "assertion"
    with pytest.raises(nv.KernelError, match=r"<source>:\d+:\d+: .* 4 bytes past") as error:
        function(array[1:5])
    assert error.value.kind == "misaligned"
    function(array[1:1])
    function(array[4:8])
    np.testing.assert_array_equal(array, [0] * 4 + [1] * 4 + [0] * 4)
