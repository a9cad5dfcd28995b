"""Ops of other dialects, in forms that upstream's patterns convert wrongly or not at all."""

import ml_dtypes
import mlir_nvgpu as nv
import numpy as np
import pytest
from probes import launcher
from testing.harness import build, kernel

FP8 = {"f8E4M3FN": ml_dtypes.float8_e4m3fn, "f8E5M2": ml_dtypes.float8_e5m2}
TYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
TYPES |= FP8 | {"i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64}


def mapped(code, values, source, target, *, threads=32, **options):
    """Runs `code`, which makes `%y` of `%x`, on each of `values`."""
    kinds = {"in": f"memref<?x{source}>", "out": f"memref<?x{target}>"}
    body = f"""
      scf.for %i = %thread to %c{len(values)} step %c{threads} {{
        %x = memref.load %in[%i] : {kinds["in"]}
        {code}
        memref.store %y, %out[%i] : {kinds["out"]}
      }}"""
    out = np.zeros(len(values), TYPES[target])
    kernel(kinds, body, threads=threads, **options)(np.array(values, TYPES[source]), out)
    return out


def assert_same_floats(actual, expected):
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(
        np.signbit(actual[actual == 0]), np.signbit(expected[actual == 0])
    )


def rounded_to_fp8(values, target):
    return (values.clip(-448, 448) if target == "f8E4M3FN" else values).astype(FP8[target])


@pytest.mark.parametrize("arch", ["sm_80", "sm_89"])
@pytest.mark.parametrize("target", ["f16", "bf16", "f32", "f64"])
@pytest.mark.parametrize("source", FP8)
def test_every_fp8_value_extends(source, target, arch):
    values = np.arange(256, dtype=np.uint8).view(FP8[source])
    out = mapped(f"%y = arith.extf %x : {source} to {target}", values, source, target, arch=arch)
    assert_same_floats(out, values)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("source", ["f16", "bf16", "f32", "f64"])
@pytest.mark.parametrize("target", FP8)
def test_truncation_to_fp8_rounds_to_nearest_even_on_every_chip(source, target, random):
    values = np.arange(1 << 16, dtype=np.uint16).view(TYPES["bf16" if source == "bf16" else "f16"])
    if values.dtype != TYPES[source]:
        ends = random.choice([-np.inf, np.inf], values.size).astype(TYPES[source])
        values = np.nextafter(values.astype(TYPES[source]), ends)
    code = f"%y = arith.truncf %x : {source} to {target}"
    soft, hard = (mapped(code, values, source, target, arch=each) for each in ("sm_80", "sm_89"))
    assert_same_floats(soft, rounded_to_fp8(values.astype(float), target))
    assert soft.tobytes() == hard.tobytes()


@pytest.mark.parametrize("arch", ["sm_80", "sm_89"])
@pytest.mark.parametrize("narrow", FP8)
def test_integers_to_and_from_fp8(narrow, arch, random):
    values = random.integers(-500, 500, 256)
    for sign, integers in (("s", values), ("u", abs(values))):
        code = f"%y = arith.{sign}itofp %x : i32 to {narrow}"
        out = mapped(code, integers, "i32", narrow, arch=arch)
        assert_same_floats(out, rounded_to_fp8(integers.astype(float), narrow))
        code = f"%y = arith.fpto{sign}i %x : {narrow} to i32"
        np.testing.assert_array_equal(mapped(code, out, narrow, "i32", arch=arch), out.astype(int))


def test_a_root_is_approximate_only_if_it_asks():
    for flags, instruction in (("", "sqrt.rn.f32"), ("fastmath<afn>", "sqrt.approx.f32")):
        body = f"""%x = memref.load %cell[] : memref<f32>
                   %y = math.sqrt %x {flags} : f32
                   memref.store %y, %cell[] : memref<f32>"""
        program = build({"cell": "memref<f32>"}, body, threads=1)
        program["main"](cell := np.array(9, np.float32))
        assert cell == 3 and instruction in program.ptx


@pytest.mark.parametrize("arch", ["sm_70", "sm_80", "sm_90"])
@pytest.mark.parametrize(
    ("element", "update", "combine"),
    [
        ("bf16", "nvgpu.atomic add %out[%at], %x : !cells", np.add),
        ("f16", "nvgpu.atomic add %out[%at], %x : !cells", np.add),
        ("f16", "memref.atomic_rmw maximumf %x, %out[%at] : (f16, !cells) -> f16", np.maximum),
        ("i16", "memref.atomic_rmw addi %x, %out[%at] : (i16, !cells) -> i16", np.add),
        ("i16", "memref.atomic_rmw ori %x, %out[%at] : (i16, !cells) -> i16", np.bitwise_or),
        (
            "i16",
            """memref.generic_atomic_rmw %out[%at] : !cells {
               ^update(%current: i16):
                 %next = arith.xori %current, %x : i16
                 memref.atomic_yield %next : i16
               }""",
            np.bitwise_xor,
        ),
    ],
)
def test_an_atomic_of_16_bits_stays_in_its_array(element, update, combine, arch, random):
    cells, values = f"memref<3x{element}>", random.integers(0, 8, (32, 3)).astype(TYPES[element])
    body = f"""%at = arith.remui %thread, %c3 : index
               %x = memref.load %in[%thread] : memref<96x{element}>
               %old = {update.replace("!cells", cells)}"""
    main = kernel({"in": f"memref<96x{element}>", "out": cells}, body, threads=96, arch=arch)
    for start in (0, 1):
        out = np.zeros(4, TYPES[element])[start : start + 3]
        main(values.ravel(), out)
        np.testing.assert_array_equal(out, combine.reduce(values))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("mode", ["upward", "downward", "toward_zero"])
@pytest.mark.parametrize("target", ["f16", "bf16"])
def test_truncation_keeps_its_rounding_mode(target, mode, random):
    values = (random.standard_normal(512) * 2.0 ** random.integers(-30, 20, 512)).astype("f4")
    values[:4] = 1, -2, np.inf, 3.4e38
    every = np.arange(1 << 16, dtype=np.uint16).view(TYPES[target]).astype(np.float64)
    every = np.unique(every[~np.isnan(every)])
    above = every[np.searchsorted(every, values)]
    below = every[np.searchsorted(every, values, side="right") - 1]
    expected = {
        "upward": above,
        "downward": below,
        "toward_zero": np.where(values < 0, above, below),
    }
    out = mapped(f"%y = arith.truncf %x {mode} : f32 to {target}", values, "f32", target)
    np.testing.assert_array_equal(out.astype(np.float64), expected[mode])


def test_a_power_with_a_long_exponent():
    code = "%base = arith.constant -1.0 : f32\n%y = math.fpowi %base, %x : f32, i64"
    out = mapped(code, [0, 3, -2, 2**40, 2**40 + 1], "i64", "f32")
    np.testing.assert_array_equal(out, [1, -1, 1, 1, -1])


def test_clamp(random):
    values = random.standard_normal(64).astype("f4")
    code = """%low = arith.constant -0.5 : f32
              %high = arith.constant 0.25 : f32
              %y = math.clampf %x to [%low, %high] : f32"""
    np.testing.assert_array_equal(mapped(code, values, "f32", "f32"), values.clip(-0.5, 0.25))


@pytest.mark.parametrize("element", ["i8", "f16", "f32", "f64"])
def test_exchanges_in_a_warp(element, random):
    values = random.integers(-3, 4, (2, 32))
    five = "%five = arith.constant 5 : i32\n%all = arith.constant 32 : i32\n"
    for code, expected in {
        f"{five}%y, %ok = gpu.shuffle xor %x, %five, %all : {element}": values[
            :, np.arange(32) ^ 5
        ],
        f"{five}%y = gpu.subgroup_broadcast %x, specific_lane %five : {element}": values[:, 5:6],
        f"%y, %ok = gpu.rotate %x, 3, 32 : {element}": np.roll(values, -3, axis=1),
        f"%y = gpu.subgroup_reduce add %x : ({element}) -> {element}": values.sum(1, keepdims=True),
        f"%y = gpu.all_reduce add %x uniform {{}} : ({element}) -> {element}": values.sum(),
    }.items():
        out = mapped(code, values.ravel(), element, element, threads=64)
        np.testing.assert_array_equal(out.reshape(2, 32), np.broadcast_to(expected, (2, 32)), code)


@pytest.mark.parametrize("threads", [1, 7, 96, 171])
def test_a_block_reduction_in_a_loop(threads, random):
    values = random.integers(-99, 99, (5, threads))
    code = """%sum = gpu.all_reduce add %x uniform {} : (i32) -> i32
              %largest = gpu.all_reduce %x {
              ^combine(%a: i32, %b: i32):
                %larger = arith.maxsi %a, %b : i32
                gpu.yield %larger : i32
              } : (i32) -> i32
              %y = arith.subi %sum, %largest : i32"""
    out = mapped(code, values.ravel(), "i32", "i32", threads=threads)
    np.testing.assert_array_equal(out, (values.sum(1) - values.max(1)).repeat(threads))


def test_warps_are_numbered():
    code = """%id = gpu.subgroup_id : index
              %count = gpu.num_subgroups : index
              %size = gpu.subgroup_size : index
              %scaled = arith.muli %count, %size : index
              %sum = arith.addi %scaled, %id : index
              %y = arith.index_cast %sum : index to i32"""
    out = mapped(code, np.zeros(80), "i32", "i32", threads=80)
    np.testing.assert_array_equal(out, 96 + np.arange(80) // 32)


def test_a_reduction_refuses_a_partial_warp_that_only_the_launch_knows():
    body = """%x = arith.index_cast %thread : index to i32
              %y = gpu.subgroup_reduce add %x : (i32) -> i32
              memref.store %y, %out[%thread] : memref<64xi32>"""
    source = launcher("main", {"out": "memref<64xi32>", "n": "index"}, body, threads=64)
    main = nv.compile(source.replace("%sx = %c64", "%sx = %n"), device="emulator")["main"]
    out = np.zeros(64, np.int32)
    main(out, 32)
    assert out[0] == sum(range(32))
    with pytest.raises(nv.KernelError, match="whole warps"):
        main(out, 48)


def test_printf_promotes_narrow_integers(capfd):
    body = r"""%a = arith.constant -3 : i8
               %b = arith.constant 7 : i16
               %flag = arith.constant true
               gpu.printf "%d %d %d\n", %a, %b, %flag : i8, i16, i1"""
    kernel({}, body, threads=1)()
    assert capfd.readouterr().out == "-3 7 1\n"


def test_a_strided_copy_in_a_kernel(random):
    kinds = {"in": "memref<3x5xf32, strided<[?, ?], offset: ?>>", "out": "memref<3x5xf32>"}
    values, out = random.standard_normal((5, 6), np.float32).T[::2], np.zeros((3, 5), np.float32)
    kernel(kinds, f"memref.copy %in, %out : {kinds['in']} to {kinds['out']}", threads=1)(
        values, out
    )
    np.testing.assert_array_equal(out, values)


def test_each_call_has_its_own_shared_buffer():
    before = """func.func private @holding(%x: i32) -> memref<i32, 3> {
                  %cell = memref.alloc() : memref<i32, 3>
                  memref.store %x, %cell[] : memref<i32, 3>
                  return %cell : memref<i32, 3>
                }\n"""
    code = """%twice = arith.addi %x, %x : i32
              %first = func.call @holding(%x) : (i32) -> memref<i32, 3>
              %second = func.call @holding(%twice) : (i32) -> memref<i32, 3>
              %y = memref.load %first[] : memref<i32, 3>"""
    np.testing.assert_array_equal(
        mapped(code, [4, 9], "i32", "i32", threads=1, before=before), [4, 9]
    )


def test_a_constant_table_that_the_host_names_goes_to_the_kernel():
    before = 'memref.global "private" constant @table : memref<3xi32> = dense<[7, 8, 9]>\n'
    host = "%table = memref.get_global @table : memref<3xi32>"
    code = "%y = memref.load %table[%i] : memref<3xi32>"
    out = mapped(code, [0, 0, 0], "i32", "i32", before=before, host=host)
    np.testing.assert_array_equal(out, [7, 8, 9])


def test_a_wait_on_a_copy_that_is_in_no_group(random):
    values = random.standard_normal(32, np.float32)
    code = """%cells = memref.alloc() : memref<32xf32, 3>
              %copy = nvgpu.device_async_copy %in[%i], %cells[%i], 1
                  : memref<?xf32> to memref<32xf32, 3>
              nvgpu.device_async_wait %copy
              %y = memref.load %cells[%i] : memref<32xf32, 3>"""
    np.testing.assert_array_equal(mapped(code, values, "f32", "f32"), values)


@pytest.mark.parametrize("name", ["WARP_SZ", "A7", "7 up"])
def test_a_claim_about_the_grid_and_an_odd_name_do_no_harm(name):
    source = f"""module attributes {{gpu.container_module}} {{
      gpu.module @m {{
        gpu.func @"{name}"(%out: memref<4xi32>) kernel
            attributes {{known_grid_size = array<i32: 1, 1, 1>}} {{
          %block = gpu.block_id x
          %value = arith.index_cast %block : index to i32
          memref.store %value, %out[%block] : memref<4xi32>
          gpu.return
        }}
      }}
      func.func @main(%out: memref<4xi32>) {{
        %c1 = arith.constant 1 : index
        %c4 = arith.constant 4 : index
        gpu.launch_func @m::@"{name}" blocks in (%c4, %c1, %c1) threads in (%c1, %c1, %c1)
            args(%out : memref<4xi32>)
        return
      }}
    }}"""
    program, out = nv.compile(source, device="emulator"), np.zeros(4, np.int32)
    program["main"](out)
    assert program.cubin
    np.testing.assert_array_equal(out, range(4))


HOST = """
func.func @memcpy() { return }
func.func @main(%from: memref<?xi32>, %to: memref<?xi32>, %a: i32, %b: i32) -> i32 {
  memref.copy %from, %to : memref<?xi32> to memref<?xi32>
  %quotient = arith.divsi %a, %b : i32
  return %quotient : i32
}"""


def test_host_code_survives_bad_values_and_the_names_of_the_c_library():
    main = nv.compile(HOST, device="emulator")["main"]
    values, out = np.arange(999, dtype=np.int32), np.zeros(999, np.int32)
    assert main(values, out, -7, 2) == -3
    np.testing.assert_array_equal(out, values)
    for arguments, words in [
        ((values, out[:5], 1, 1), "same shape"),
        ((values, out, 1, 0), "by zero"),
        ((values, out, -(2**31), -1), "overflows"),
    ]:
        with pytest.raises(nv.KernelError, match=words):
            main(*arguments)


FATAL = """
func.func @rows(%a: i32) -> i32 {
  %sevens = arith.constant dense<7> : vector<2x2xi32>
  %divisors = vector.insert %a, %sevens[1, 1] : i32 into vector<2x2xi32>
  %quotients = arith.divsi %sevens, %divisors : vector<2x2xi32>
  %last = vector.extract %quotients[1, 1] : i32 from vector<2x2xi32>
  return %last : i32
}
func.func @rounded(%a: index) -> index {
  %seven = index.constant 7
  %quotient = index.ceildivu %seven, %a
  %result = func.call @stack(%quotient) : (index) -> index
  return %result : index
}
func.func @stack(%size: index) -> index {
  %first = index.constant 0
  %buffer = memref.alloca(%size, %size) : memref<?x?xindex>
  linalg.fill ins(%size : index) outs(%buffer : memref<?x?xindex>)
  %result = memref.load %buffer[%first, %first] : memref<?x?xindex>
  return %result : index
}
func.func @fold(%depth: index) -> index {
  %one = index.constant 1
  %is_last = index.cmp eq(%depth, %one)
  %result = scf.if %is_last -> index {
    scf.yield %one : index
  } else {
    %next = index.sub %depth, %one
    %rest = func.call @fold(%next) : (index) -> index
    // LLVM cannot turn this into a loop.
    %difference = index.sub %depth, %rest
    scf.yield %difference : index
  }
  return %result : index
}"""


def test_host_code_raises_where_the_process_would_end():
    program = nv.compile(FATAL, device="emulator")
    for name, good, result, bad, words in [
        ("rows", 2, 3, 0, "by zero"),
        ("rounded", 2, 4, 0, "by zero"),
        ("stack", 100, 100, 2**32, "more than is left of the host's stack"),
        ("fold", 10_000, 5_000, 0, "calls nest deeper than the host's stack allows"),
    ]:
        with pytest.raises(nv.KernelError, match=words):
            program[name](bad)
        assert program[name](good) == result


def test_a_constant_mask_passes_its_other_elements_through():
    body = """
      %mask = vector.constant_mask [3] : vector<4xi1>
      %others = arith.constant dense<-7> : vector<4xi32>
      %v = vector.maskedload %in[%c0], %mask, %others {alignment = 16}
          : memref<3xi32>, vector<4xi1>, vector<4xi32> into vector<4xi32>
      vector.store %v, %out[%c0] : memref<4xi32>, vector<4xi32>"""
    out = np.zeros(4, np.int32)
    types = {"in": "memref<3xi32>", "out": "memref<4xi32>"}
    kernel(types, body, threads=1)(np.array([1, 2, 3], np.int32), out)
    assert out.tolist() == [1, 2, 3, -7]
