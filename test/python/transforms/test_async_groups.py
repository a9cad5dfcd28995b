import re

import mlir_nvgpu as nv
import numpy as np
import pytest
from probes import shaped
from testing.scripting import ASYNC, ASYNC_PAST_L1, HANDSHAKE, MBARRIER, Comparison, integers, main

COPY = "nvgpu.device_async_copy"
DTYPES = {"i8": np.int8, "f16": np.float16, "f32": np.float32, "f64": np.float64}
GLOBAL, TILE = "memref<64x16xi32>", "memref<64x16xi32, 3>"
ROW = "vector<4xi32>"
READ = f"%v = vector.load %in[%thread, %c0] : {GLOBAL}, {ROW}"
WRITE = f"vector.store %v, %tile[%thread, %c0] : {TILE}, {ROW}"
IN_BOUNDS = "{in_bounds = [true]}"


def through_tile(body, source=GLOBAL, **options):
    """Runs `body` on a tile of -1s, and hands each thread's row to a thread of the other warp."""
    return main(
        {"in": source, "out": GLOBAL, "n": "index"},
        f"""
        %zero = arith.constant 0 : i32
        %unset = arith.constant dense<-1> : vector<16xi32>
        %other = arith.xori %thread, %c32 : index
        %tile = memref.alloc() : {TILE}
        vector.store %unset, %tile[%thread, %c0] : {TILE}, vector<16xi32>
        gpu.barrier
        {body}
        gpu.barrier
        %row = vector.load %tile[%other, %c0] : {TILE}, vector<16xi32>
        vector.store %row, %out[%thread, %c0] : {GLOBAL}, vector<16xi32>""",
        **options,
    )


def compare(body, step=ASYNC, lengths=(0,)):
    comparison = Comparison(through_tile(body), step, arch="sm_90a")
    for n in lengths:
        comparison.check(integers(64, 16), np.zeros((64, 16), np.int32), n)
    return comparison


def widths(comparison):
    """The bytes of each cp.async in the PTX."""
    ptx = comparison.after.program.ptx
    return [int(n) for n in re.findall(r"cp\.async\.c[ag].*\], (\d+)", ptx)]


def load_at(column, length=4):
    return f"""
      %v = vector.load %in[%thread, {column}] : {GLOBAL}, vector<{length}xi32>
      vector.store %v, %tile[%thread, %c0] : {TILE}, vector<{length}xi32>"""


def masked(mask, padding="%zero"):
    return f"""{mask}
      %v = vector.transfer_read %in[%thread, %c0], {padding}, %mask {IN_BOUNDS} : {GLOBAL}, {ROW}
      {WRITE}"""


FIRST_N = "%mask = vector.create_mask %n : vector<4xi1>"
CONVERTED = {
    "vector": (READ + "\n" + WRITE, [16]),
    "scalar": (
        f"""%v = memref.load %in[%thread, %c3] : {GLOBAL}
        memref.store %v, %tile[%thread, %c5] : {TILE}""",
        [4],
    ),
    "wide": (load_at("%c0", 16), [16] * 4),
    "aligned to 8": (load_at("%c2"), [8] * 2),
    "aligned to 4": (load_at("%c1"), [4] * 4),
    "unknown column": (load_at("%n"), [4] * 4),
    "even column": ("%even = arith.muli %n, %c2 : index" + load_at("%even"), [8] * 2),
    "column by lane": ("%lane = arith.remui %thread, %c4 : index" + load_at("%lane"), [4] * 4),
    "masked": (masked(FIRST_N), [16]),
    "constant mask": (masked("%mask = vector.constant_mask [3] : vector<4xi1>"), [16]),
    "maskedload": (
        f"""{FIRST_N}
        %zeros = arith.constant dense<0> : {ROW}
        %v = vector.maskedload %in[%thread, %c0], %mask, %zeros
            : {GLOBAL}, vector<4xi1>, {ROW} into {ROW}
        {WRITE}""",
        [16],
    ),
    "subview": (
        f"""%part = memref.subview %in[0, 2] [64, 8] [1, 1]
            : {GLOBAL} to memref<64x8xi32, strided<[16, 1], offset: 2>>
        %v = vector.load %part[%thread, %c0] : memref<64x8xi32, strided<[16, 1], offset: 2>>, {ROW}
        {WRITE}""",
        [8] * 2,
    ),
    "under a branch": (
        f"""%some = arith.cmpi ult, %thread, %c40 : index
        scf.if %some {{ {READ}
          {WRITE} }}""",
        [16],
    ),
}


@pytest.mark.parametrize("name", CONVERTED)
def test_copy_takes_the_widest_size_that_is_aligned(name):
    body, expected = CONVERTED[name]
    lengths = (-3, 0, 1, 4, 9, 2**32 + 1) if "%mask" in body else (0, 1, 3)
    comparison = compare(body, lengths=lengths)
    assert widths(comparison) == expected
    assert comparison.after.count("bytes_moved", COPY) > 0
    assert not comparison.diagnostics


SEVEN = "%seven = arith.constant 7 : i32\n"
# Each of these may stay as it is, or become asynchronous with care.
DELICATE = {
    "padding": SEVEN + masked(FIRST_N, "%seven"),
    "holes in the mask": masked(
        "%mask = arith.constant dense<[true, false, true, false]> : vector<4xi1>"
    ),
    "masked write": f"""{FIRST_N}
      {READ}
      vector.transfer_write %v, %tile[%thread, %c0], %mask {IN_BOUNDS} : {ROW}, {TILE}""",
    "write past the end": f"""{READ}
      vector.transfer_write %v, %tile[%thread, %c14] : {ROW}, {TILE}""",
    "source stored between": f"""{SEVEN} {READ}
      memref.store %seven, %in[%thread, %c1] : {GLOBAL}
      {WRITE}""",
    "source stored after": f"""{SEVEN} {READ}
      {WRITE}
      memref.store %seven, %in[%thread, %c1] : {GLOBAL}""",
    "tile read between": f"""{READ}
      %old = memref.load %tile[%thread, %c0] : {TILE}
      {WRITE}
      memref.store %old, %tile[%thread, %c9] : {TILE}""",
    "value used again": f"""{READ}
      {WRITE}
      %sum = vector.reduction <add>, %v : {ROW} into i32
      memref.store %sum, %tile[%thread, %c9] : {TILE}""",
    "tile read between copies": f"""{READ}
      {WRITE}
      %new = memref.load %tile[%thread, %c0] : {TILE}
      %w = vector.load %in[%thread, %c4] : {GLOBAL}, {ROW}
      vector.store %w, %tile[%thread, %c4] : {TILE}, {ROW}
      memref.store %new, %tile[%thread, %c9] : {TILE}""",
    "two copies to one place": f"""{READ}
      {WRITE}
      %w = vector.load %in[%thread, %c4] : {GLOBAL}, {ROW}
      vector.store %w, %tile[%thread, %c0] : {TILE}, {ROW}""",
    "a loop of copies to one place": f"""
      scf.for %j = %c0 to %c16 step %c4 {{ {load_at("%j")} }}""",
    "stored in a later loop": f"""{SEVEN} {READ}
      scf.for %j = %c0 to %c16 step %c4 {{
        vector.store %v, %tile[%thread, %j] : {TILE}, {ROW}
        memref.store %seven, %in[%thread, %c1] : {GLOBAL}
      }}""",
    "read by a collective op": f"""{READ}
      {WRITE}
      %kept = memref.alloc() : {TILE}
      linalg.copy ins(%tile : {TILE}) outs(%kept : {TILE})
      %w = vector.load %in[%thread, %c4] : {GLOBAL}, {ROW}
      vector.store %w, %tile[%thread, %c4] : {TILE}, {ROW}
      %old = memref.load %kept[%other, %c0] : {TILE}
      memref.store %old, %tile[%thread, %c9] : {TILE}""",
    "source filled between": f"""{READ}
      linalg.fill ins(%zero : i32) outs(%in : {GLOBAL})
      {WRITE}""",
    "handed over by an mbarrier": f"""{HANDSHAKE}
      {READ}
      {WRITE}
      %arrival = nvgpu.mbarrier.arrive %ready[%c0] : {MBARRIER} -> !nvgpu.mbarrier.token
      %w = vector.load %in[%thread, %c4] : {GLOBAL}, {ROW}
      vector.store %w, %tile[%thread, %c4] : {TILE}, {ROW}
      nvgpu.mbarrier.try_wait.parity %ready[%c0], %even, %c1000 : {MBARRIER}
      %theirs = memref.load %tile[%other, %c0] : {TILE}
      memref.store %theirs, %tile[%thread, %c9] : {TILE}""",
    "column": f"""%top = arith.andi %thread, %c60 : index
      %v = vector.transfer_read %in[%top, %n], %zero
          {{in_bounds = [true], permutation_map = affine_map<(i, j) -> (i)>}} : {GLOBAL}, {ROW}
      {WRITE}""",
    "broadcast": f"""
      %v = vector.transfer_read %in[%thread, %n], %zero
          {{in_bounds = [true], permutation_map = affine_map<(i, j) -> (0)>}} : {GLOBAL}, {ROW}
      {WRITE}""",
    "every other element": f"""%part = memref.subview %in[0, 0] [64, 8] [1, 2]
          : {GLOBAL} to memref<64x8xi32, strided<[16, 2]>>
      %v = vector.transfer_read %part[%thread, %c0], %zero {IN_BOUNDS}
          : memref<64x8xi32, strided<[16, 2]>>, {ROW}
      {WRITE}""",
    "column that drifts": f"""
      %end = scf.for %j = %c0 to %c16 step %c4 iter_args(%from = %c0) -> index {{
        %v = vector.load %in[%thread, %from] : {GLOBAL}, {ROW}
        vector.store %v, %tile[%thread, %j] : {TILE}, {ROW}
        %next = arith.addi %from, %c3 : index
        scf.yield %next : index
      }}""",
}


@pytest.mark.parametrize("name", DELICATE)
def test_delicate_copy_keeps_its_result(name):
    compare(DELICATE[name], lengths=(0, 2))


def test_a_loop_of_copies_shares_one_wait():
    comparison = compare(f"""
      scf.for %j = %c0 to %c16 step %c4 {{
        %v = vector.load %in[%thread, %j] : {GLOBAL}, {ROW}
        vector.store %v, %tile[%thread, %j] : {TILE}, {ROW}
      }}""")
    assert widths(comparison) == [16] * 4
    assert comparison.after.program.ptx.count("cp.async.wait") == 1


@pytest.mark.parametrize(
    ("step", "column", "cache"),
    [(ASYNC, "%c0", "ca"), (ASYNC_PAST_L1, "%c0", "cg"), (ASYNC_PAST_L1, "%c2", "ca")],
    ids=["cached", "bypassed", "too narrow"],
)
def test_only_16_byte_copies_bypass_l1(step, column, cache):
    ptx = compare(load_at(column), step).after.program.ptx
    assert set(re.findall(r"cp\.async\.(c[ag])", ptx)) == {cache}


def test_the_launch_checks_the_alignment_that_was_assumed():
    comparison = compare(load_at("%c0"))
    shifted = integers(64 * 16 + 1)[1:].reshape(64, 16)
    out = np.zeros_like(shifted)
    comparison.before.program["main"](shifted, out, 0)
    with pytest.raises(nv.KernelError, match="16") as caught:
        comparison.after.program["main"](shifted, out, 0)
    assert caught.value.kind == "misaligned"


def test_a_view_that_the_host_takes_off_a_boundary_still_runs():
    view = "memref<64x8xi32, strided<[16, 1], offset: ?>>"
    host = f"%part = memref.subview %in[0, %n] [64, 8] [1, 1] : {GLOBAL} to {view}"
    body = f"%v = vector.load %part[%thread, %c0] : {view}, {ROW}\n{WRITE}"
    comparison = Comparison(through_tile(body, host=host), ASYNC)
    comparison.check(integers(64, 16), np.zeros((64, 16), np.int32), 1)
    assert widths(comparison) == [4] * 4


@pytest.mark.parametrize(("multiple", "expected"), [(1, [4] * 4), (2, [8] * 2), (12, [16])])
def test_an_assertion_proves_a_dynamic_row_length(multiple, expected):
    dynamic = "memref<64x?xi32>"
    host = f"""
      %length = memref.dim %in, %c1 : {dynamic}
      %excess = arith.remui %length, %c{multiple} : index
      %whole = arith.cmpi eq, %excess, %c0 : index
      cf.assert %whole, "ragged rows" """
    body = READ.replace(GLOBAL, dynamic) + "\n" + WRITE
    comparison = Comparison(through_tile(body, dynamic, host=host), ASYNC)
    comparison.check(integers(64, 5 * multiple), np.zeros((64, 16), np.int32), 0)
    assert widths(comparison) == expected


@pytest.mark.parametrize("seed", range(24))
def test_random_transfers_with_masks_and_edges(seed):
    random = np.random.default_rng(seed)
    element = list(DTYPES)[seed % 4]
    item = np.dtype(DTYPES[element]).itemsize
    shape = [*random.integers(1, 4, seed % 3), random.choice([4, 8, 16, 24, 32]) // item or 1]
    extents = [*(n + 2 for n in shape[:-1]), shape[-1] + random.choice([0, 1, 2, 4, 16])]
    column = random.choice([0, 1, 2, 4, 16]) % extents[-1]
    has_mask = seed % 2 == seed // 4 % 2
    source, vector = f"memref<{shaped([32, *extents], element)}>", shaped(shape, element)
    tile, out = f"memref<32x{vector}, 3>", f"memref<32x{vector}>"
    starts = "".join(f"%start{i}, " for i in range(len(shape) - 1))
    sizes = [f"size{i}" for i in range(len(shape))]
    origin = ", %c0" * len(shape)
    whole = f"{{in_bounds = [{', '.join(['true'] * len(shape))}]}}"
    body = f"""
      %zero = arith.constant {"0" if element == "i8" else "0.0"} : {element}
      %tile = memref.alloc() : {tile}
      %mask = vector.create_mask %{", %".join(sizes)} : vector<{shaped(shape, "i1")}>
      %v = vector.transfer_read %in[%thread, {starts} %c{column}], %zero {", %mask" * has_mask}
          : {source}, vector<{vector}>
      vector.transfer_write %v, %tile[%thread{origin}] {whole} : vector<{vector}>, {tile}
      gpu.barrier
      %other = arith.xori %thread, %c5 : index
      %w = vector.transfer_read %tile[%other{origin}], %zero {whole} : {tile}, vector<{vector}>
      vector.transfer_write %w, %out[%thread{origin}] {whole} : vector<{vector}>, {out}"""
    scalars = dict.fromkeys([*re.findall(r"start\d", starts), *sizes], "index")
    comparison = Comparison(main({"in": source, "out": out} | scalars, body, threads=32), ASYNC)
    data = integers(32, *extents, dtype=DTYPES[element])
    for _ in range(8):
        places = [*random.integers(0, extents[:-1]), *random.integers(-1, np.add(shape, 3))]
        comparison.check(data, np.full((32, *shape), -1, data.dtype), *map(int, places))
    aligned = all(n * item % 4 == 0 for n in (shape[-1], extents[-1], column))
    assert bool(widths(comparison)) == aligned
    assert bool(comparison.diagnostics) != aligned
