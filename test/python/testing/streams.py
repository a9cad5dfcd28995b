"""Loops that pass the rows of a matrix through shared memory."""

import re

import numpy as np

from testing.scripting import integers, main

ROWS, TILE, OUT = "memref<?x256xi32>", "memref<256xi32, 3>", "memref<13x64xi32>"
FOUR = "vector<4xi32>"


def fetch(row="%i", source="%in", tile="%tile", name="v"):
    return f"""
      %{name} = vector.load {source}[{row}, %mine] : {ROWS}, {FOUR}
      vector.store %{name}, {tile}[%mine] : {TILE}, {FOUR}"""


def fetch_async(count=""):
    return f"""
      %token = nvgpu.device_async_copy %in[%i, %mine], %tile[%mine], 4 {count} : {ROWS} to {TILE}
      %group = nvgpu.device_async_create_group %token
      nvgpu.device_async_wait %group"""


DISTINCT = f"%source, %sink = memref.distinct_objects %in, %out : {ROWS}, {OUT}"
USE = f"""
  gpu.barrier
  %x = memref.load %tile[%theirs] : {TILE}
  gpu.barrier"""
FETCH_BY_TMA = f"""
  %row = memref.subview %in[%i, 0] [1, 256] [1, 1]
      : {ROWS} to memref<256xi32, strided<[1], offset: ?>>
  linalg.copy ins(%row : memref<256xi32, strided<[1], offset: ?>>) outs(%tile : {TILE})
  %x = memref.load %tile[%theirs] : {TILE}"""


def stream(body, *, before="", drain="", after="", repeats=1, rows=ROWS, step="%step", out="%out"):
    """A loop from `%low` to `%high` that hashes, in order, each `%x` that `body` defines."""
    return main(
        {"in": rows, "out": OUT, "low": "index", "high": "index", "step": "index"},
        f"""
        %one = arith.constant 1 : i32
        %prime = arith.constant 31 : i32
        %mine = arith.muli %thread, %c4 : index
        %theirs = arith.xori %mine, %c131 : index
        %tile = memref.alloc() : {TILE}
        {before}
        scf.for %repeat = %c0 to %c{repeats} step %c1 {{
          %end:2 = scf.for %i = %low to %high step {step}
              iter_args(%hash = %one, %turn = %repeat) -> (i32, index) {{
            {body}
            %scaled = arith.muli %hash, %prime : i32
            %new = arith.addi %scaled, %x : i32
            %next = arith.addi %turn, %c1 : index
            scf.yield %new, %next : i32, index
          }} {{staged}}
          {drain}
          memref.store %end#0, {out}[%end#1, %thread] : {OUT}
        }}
        {after}""",
    )


def check_trip_counts(comparison, shape=(256,)):
    """Each input ends with the last row that the loop reads, so a copy too many is a finding."""
    out = np.zeros((13, 64), np.int32)
    bounds = [(0, n, 1) for n in range(10)] + [(3, 1, 1), (2, 9, 3), (1, 7, 2), (0, -2, 1)]
    [loop] = re.findall(r"scf.for %i = .*", comparison.before.text)
    for low, high, step in bounds:
        last = max(range(low, high, step if "%step" in loop else 1), default=0)
        comparison.check(integers(last + 1, *shape), out, low, high, step)


FILL = fetch("%c0", name="first") + "\ngpu.barrier"
# Starting these loops' copies early, or into a buffer of their own, would change the result.
DELICATE = {
    "reads the row before": stream(
        f"%x = memref.load %tile[%theirs] : {TILE}\ngpu.barrier {fetch()}\ngpu.barrier", before=FILL
    ),
    "reads the last row after": stream(
        fetch() + USE,
        before=FILL,
        after=f"""%last = memref.load %tile[%theirs] : {TILE}
          memref.store %last, %out[%c12, %thread] : {OUT}""",
    ),
    "refills in some iterations": stream(
        f"""%parity = arith.remui %i, %c3 : index
        %due = arith.cmpi eq, %parity, %c0 : index
        scf.if %due {{ {fetch()} }} {USE}""",
        before=FILL,
    ),
    "refills in the first iteration": stream(
        f"""%due = arith.cmpi eq, %i, %low : index
        scf.if %due {{ {fetch()} }} {USE}"""
    ),
    "refills a part": stream(
        f"""%v = memref.load %in[%i, %thread] : {ROWS}
        memref.store %v, %tile[%thread] : {TILE} {USE}""",
        before=FILL,
    ),
    "refills less each time": stream(
        f"""%turns = arith.muli %turn, %c20 : index
        %limit = arith.subi %c256, %turns : index
        scf.for %j = %thread to %limit step %c64 {{
          %v = memref.load %in[%i, %j] : {ROWS}
          memref.store %v, %tile[%j] : {TILE}
        }} {USE}"""
    ),
    "keeps a sum in the buffer": stream(
        f"""%v = memref.load %in[%i, %thread] : {ROWS}
        memref.store %v, %tile[%mine] : {TILE}
        %slot = arith.addi %mine, %c3 : index
        %own = memref.load %tile[%mine] : {TILE}
        %sum = arith.addi %own, %hash : i32
        %early = arith.cmpi eq, %turn, %c0 : index
        scf.if %early {{ memref.store %sum, %tile[%slot] : {TILE} }} {USE}"""
    ),
    "reads a ring's older slot": stream(
        f"""%slot = arith.remui %turn, %c2 : index
        %older = arith.xori %slot, %c1 : index
        %started = arith.cmpi ne, %turn, %c0 : index
        %from = arith.select %started, %older, %slot : index
        %v = vector.load %in[%i, %mine] : {ROWS}, {FOUR}
        vector.store %v, %ring[%slot, %mine] : memref<2x256xi32, 3>, {FOUR}
        gpu.barrier
        %x = memref.load %ring[%from, %theirs] : memref<2x256xi32, 3>
        gpu.barrier""",
        before="%ring = memref.alloc() : memref<2x256xi32, 3>",
    ),
    "parts that overlap": stream(
        f"""%place = affine.apply affine_map<(i, t) -> (16 * i + t)>(%i, %thread)
        %v = memref.load %in[%i, %thread] : {ROWS}
        memref.store %v, %tile[%place] : {TILE}
        gpu.barrier
        %mirror = affine.apply affine_map<(i, t) -> (16 * i + 63 - t)>(%i, %thread)
        %x = memref.load %tile[%mirror] : {TILE}
        gpu.barrier"""
    ),
    "writes its source": stream(
        f"{fetch('%c0')} {USE}\nmemref.store %hash, %in[%c0, %theirs] : {ROWS}\ngpu.barrier"
    ),
    "carries its row": stream(fetch("%turn") + USE),
    "fills its source collectively": stream(
        f"""{fetch("%c0")} {USE}
        %number = arith.index_cast %i : index to i32
        linalg.fill ins(%number : i32) outs(%in : {ROWS})"""
    ),
    "stores a slot while the next is filled": stream(
        f"""%slot = arith.remui %i, %c3 : index
        %v = vector.load %source[%i, %mine] : {ROWS}, {FOUR}
        vector.store %v, %ring[%slot, %mine] : memref<3x256xi32, 3>, {FOUR}
        nvgpu.fence.proxy.async
        gpu.barrier
        %x = arith.constant 0 : i32
        %leader = arith.cmpi eq, %thread, %c0 : index
        scf.if %leader {{
          nvgpu.bulk.async.store %ring[%slot, %c0], %sink[%i, %c0], %c64
              : memref<3x256xi32, 3> to {OUT}
          nvgpu.tma.store.commit
          nvgpu.tma.store.wait {{pending = 1, read}}
        }}""",
        before=f"""%ring = memref.alloc() : memref<3x256xi32, 3>
        {DISTINCT}""",
        # Each thread's hash goes over the last row that was stored.
        drain="nvgpu.tma.store.wait\ngpu.barrier",
        step="%c1",
        out="%sink",
    ),
    "chases its own data": stream(
        f"""%number = arith.index_castui %hash : i32 to index
        %limit = arith.addi %i, %c1 : index
        %row = arith.remui %number, %limit : index
        {fetch("%row")} {USE}"""
    ),
    "reads its row from a local": stream(
        f"""%row = memref.load %cell[] : memref<index>
        memref.store %i, %cell[] : memref<index>
        {fetch("%row")} {USE}""",
        before="%cell = memref.alloca() : memref<index>\nmemref.store %c0, %cell[] : memref<index>",
    ),
    "copies twice into one buffer": stream(
        f"""{fetch("%c0", name="w")}
        gpu.barrier
        %y = memref.load %tile[%theirs] : {TILE}
        gpu.barrier
        {fetch()}
        gpu.barrier
        %z = memref.load %tile[%theirs] : {TILE}
        %x = arith.subi %y, %z : i32
        gpu.barrier"""
    ),
}
