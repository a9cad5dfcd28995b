"""Seeded mixes of copies, reads, writes and barriers. Those that race as written are redrawn."""

import mlir_nvgpu as nv
import numpy as np
import pytest
from testing.scripting import ASYNC, BARRIERS, Comparison, integers, main, pipeline

SOURCE, SUMS, RING = "memref<16x64xi32>", "memref<64xi32>", "memref<16x64xi32, 3>"
BARRIER = "gpu.barrier"


class Statements:
    def __init__(self):
        self.count = 0

    def element(self, buffer, row, column):
        self.count += 1
        name = f"%e{self.count}"
        code = f"""
          {name}_row = affine.apply affine_map<(i) -> ({row})>({"%i" if "i" in row else "%c0"})
          {name}_column = affine.apply affine_map<(t) -> ({column})>(%thread)"""
        return name, code, f"{buffer}[{name}_row, {name}_column] : {RING}"

    def copy(self, *place):
        name, code, element = self.element(*place)
        row = f"(i + {self.count}) mod 16"
        return f"""{code}
          {name}_from = affine.apply affine_map<(i) -> ({row})>(%i)
          {name} = memref.load %in[{name}_from, %thread] : {SOURCE}
          memref.store {name}, {element}"""

    def write(self, *place):
        name, code, element = self.element(*place)
        return f"{code}\n{name} = memref.load %hash[] : memref<i32>\nmemref.store {name}, {element}"

    def read(self, *place):
        name, code, element = self.element(*place)
        return f"""{code}
          {name} = memref.load {element}
          {name}_old = memref.load %hash[] : memref<i32>
          {name}_scaled = arith.muli {name}_old, %prime : i32
          {name}_new = arith.addi {name}_scaled, {name} : i32
          memref.store {name}_new, %hash[] : memref<i32>"""


def loop(body, step, filled):
    fill = f"""
      scf.for %i = %c0 to %c16 step %c1 {{
        memref.store %prime, %a[%i, %thread] : {RING}
        memref.store %prime, %b[%i, %thread] : {RING}
      }}
      {BARRIER}"""
    return main(
        {"in": SOURCE, "sums": SUMS, "low": "index", "high": "index"},
        f"""
        %prime = arith.constant 31 : i32
        %hash = memref.alloca() : memref<i32>
        memref.store %prime, %hash[] : memref<i32>
        %a = memref.alloc() : {RING}
        %b = memref.alloc() : {RING}
        {fill * filled}
        scf.for %i = %low to %high step %c{step} {{ {body} }} {{staged}}
        %last = memref.load %hash[] : memref<i32>
        memref.store %last, %sums[%thread] : {SUMS}""",
    )


def random_loop(random):
    """One or two buffers are each filled and read, among stray accesses and barriers."""
    choose, make = random.choice, Statements()
    sequences = []
    for buffer in ["%a", "%b"][: choose([1, 2])]:
        row = choose(["0", "i", f"i mod {choose([2, 3, 4, 5])}"])
        columns = ["t", "t", "63 - t"]
        parts = [make.copy(buffer, row, "t"), make.read(buffer, row, choose(columns))]
        if random.random() < 0.3:
            stray = choose([make.copy, make.read, make.read, make.write])
            other, column = row.replace("i", f"(i + {choose(4)})"), choose(columns)
            # The compiler may drop a store that races, so the emulator would not see it.
            guard = BARRIER * (stray != make.read and column != "t")
            parts.insert(choose(3), f"{guard}{stray(buffer, other, column)}\n{guard}")
        sequences.append(parts)
    body = []
    while sequences := [parts for parts in sequences if parts]:
        body += [BARRIER] * (random.random() < 0.4) + [sequences[choose(len(sequences))].pop(0)]
    body += [BARRIER] * (random.random() < 0.5)
    return loop("\n".join(body), choose([1, 1, 2]), filled=bool(choose(2)))


BOUNDS = [(0, 9), (0, 0), (1, 2), (3, 6), (2, 12)]


def arguments(low, high):
    return integers(16, 64), integers(64), low, high


def runs_cleanly(source):
    function = nv.compile(source, arch="sm_80", device="emulator")["main"]
    try:
        for bounds in BOUNDS:
            function(*arguments(*bounds))
    except nv.KernelError:
        return False
    return True


@pytest.mark.parametrize("seed", range(12))
def test_a_loop_keeps_its_result(seed):
    random = np.random.default_rng(seed)
    while not runs_cleanly(source := random_loop(random)):
        pass
    staged = pipeline(random.integers(2, 5), bool(random.integers(2)), failures="suppress")
    for steps in ([ASYNC], [staged], [ASYNC, staged, BARRIERS]):
        start = source.replace(BARRIER, "") if BARRIERS in steps else source
        comparison = Comparison(source, *steps, start=start)
        for bounds in BOUNDS:
            comparison.check(*arguments(*bounds))
        assert "cp.async" in comparison.after.program.ptx or "not pipe" in comparison.diagnostics
