"""What would hang the compiler or overflow its stack is refused, or takes no time."""

import re

import mlir_nvgpu as nv
import pytest
from probes import launcher
from testing.harness import opt, try_opt

MATRIX = "memref<?x?xf32>"
PRODUCT = """{iterator_types = ["parallel", "parallel", "reduction"], indexing_maps = [
    affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>,
    affine_map<(m, n, k) -> (m, n)>]}"""


def source_of(body):
    return launcher("main", {"a": MATRIX, "n": "index"}, body, threads=32)


def square(size, code):
    """`code` makes `%y` of `%x`, which are both `!v`."""
    return f"!v = vector<{size}x{size}xf32>\n" + source_of(f"""
      %x = vector.load %a[%c0, %c0] : {MATRIX}, !v
      {code}
      vector.store %y, %a[%c0, %c0] : {MATRIX}, !v""")


def doubling_calls(depth):
    twice = "func.func @f{0}() {{\ncall @f{1}() : () -> ()\ncall @f{1}() : () -> ()\nreturn\n}}\n"
    functions = "".join(twice.format(level, level + 1) for level in range(depth))
    last = f"func.func @f{depth}() {{\ngpu.barrier\nreturn\n}}"
    return source_of("func.call @f0() : () -> ()") + functions + last


LOOP = "scf.for %i = %c0 to %n step %c1 { gpu.barrier }"
UNROLLING = """
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %loop = transform.structured.match ops{["scf.for"]} in %root
        : (!transform.any_op) -> !transform.any_op
    transform.loop.unroll %loop {factor = 1000000000} : !transform.any_op
    transform.yield
  }
}"""
TOO_LARGE = {
    "the limit is 32768": square(4096, "%y = arith.addf %x, %x : !v"),
    "2097152 products": square(128, f"%y = vector.contract {PRODUCT} %x, %x, %x : !v, !v into !v"),
    "more than 262144 ops": doubling_calls(80),
    "1000000000 copies of 2 ops": source_of(LOOP) + UNROLLING,
}


@pytest.mark.parametrize("message", TOO_LARGE)
def test_too_much_to_unroll(message):
    with pytest.raises(nv.CompileError, match=message):
        assert nv.compile(TOO_LARGE[message], device="emulator").ptx


def test_a_chain_that_is_too_deep_stays():
    def convert(depth):
        code = f"%x0 = vector.contract {PRODUCT} %x, %x, %x : !v, !v into !v\n"
        code += "".join(f"%x{i + 1} = arith.mulf %x{i}, %x : !v\n" for i in range(depth))
        source = square(16, f"{code}%y = arith.negf %x{depth} : !v")
        return try_opt(source, "--convert-vector-to-gpu=use-nvgpu")

    assert "vector.contract" not in convert(1000).stdout
    assert "more than 1024 ops" in convert(20000).stderr


def exchange(index):
    return f"""%own = memref.load %a[%thread, %c0] : {MATRIX}
      memref.store %own, %shared[{index}] : memref<64xf32, 3>
      %first = memref.load %shared[%c0] : memref<64xf32, 3>
      memref.store %first, %a[%thread, %c0] : {MATRIX}"""


def in_loops(depth, end, body):
    heads = "".join(f"scf.for %i{i} = %c0 to {end} step %c1 {{\n" for i in range(depth))
    return heads + body + "}" * depth


def doubled(times):
    doublings = "".join(f"%x{i + 1} = arith.addi %x{i}, %x{i} : index\n" for i in range(times))
    return f"%x0 = arith.addi %thread, %c0 : index\n{doublings}" + exchange(f"%x{times}")


LAST_THREAD = f"""%is_last = arith.cmpi eq, %thread, %c31 : index
  {in_loops(5, "%c200", "scf.if %is_last { memref.store %zero, %shared[%c0] : memref<64xf32, 3> }")}
  {exchange("%thread")}"""


@pytest.mark.parametrize(
    "body",
    [in_loops(24, "%n", exchange("%thread")), doubled(30000), LAST_THREAD],
    ids=["deep loops", "a long index", "many turns"],
)
def test_barriers_are_placed_in_what_cannot_be_enumerated(body):
    start = "%shared = memref.alloc() : memref<64xf32, 3>\n%zero = arith.constant 0.0 : f32\n"
    placed = opt(source_of(start + body), "--nvgpu-insert-barriers")
    assert re.search(r"memref.store .*, 3>\s+gpu.barrier\s+.*memref.load .*, 3>", placed)
