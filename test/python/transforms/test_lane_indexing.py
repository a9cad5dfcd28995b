"""What the analysis claims, against the values that the threads compute."""

import re

import numpy as np
import pytest
from testing.scripting import Kernel, main, try_step

FACTS = r":(\d+):\d+: remark: contiguity (\d+), divisibility (\d+), constancy (\d+|block)"
NUMBERS = [0, 1, 2, 3, 4, 6, 8, 12, 16, 31, 32, 48, 64, 96, 128, -1, -4, -6, -16, -64]
BINARY = ["addi", "addi", "addi", "subi", "muli", "andi", "ori", "xori"]
BINARY += ["minsi", "minui", "maxsi", "maxui"]
BY_CONSTANT = ["divui", "divsi", "remui", "remsi", "ceildivsi", "ceildivui", "floordivsi"]
SHIFTS = ["shli", "shrui", "shrsi"]
PREDICATES = ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]
AFFINE = ["x + y", "x * 4 - y", "x mod 8 + y * 8", "x floordiv 4", "x ceildiv 8", "x mod 12", "-x"]


def expression(random, name, pool):
    """Code whose last line defines the index `name`."""
    choose = random.choice
    x, y, z = (choose(pool) for _ in range(3))
    number, divisor = f"%c{choose(NUMBERS)}", f"%c{choose([n for n in NUMBERS if n > 0])}"
    other = choose([y, number])
    test = f"{name}_test = arith.cmpi {choose(PREDICATES)}, {x}, {other} : index"
    narrow, widen = choose(["i8", "i32"]), choose(["index_cast", "index_castui"])
    forms = [
        *[f"{name} = arith.{choose(BINARY)} {x}, {other} : index"] * 5,
        f"{name} = arith.{choose(BINARY)} {other}, {x} : index",
        *[f"{name} = arith.{choose(BY_CONSTANT)} {x}, {divisor} : index"] * 3,
        f"{name} = arith.{choose(['divsi', 'remsi'])} {x}, %c-{choose([4, 6])} : index",
        f"{name} = arith.{choose(SHIFTS)} {x}, %c{choose(6)} : index",
        f"""{name}_by = arith.andi {y}, %c3 : index
        {name} = arith.{choose(SHIFTS)} {x}, {name}_by : index""",
        f"{name} = affine.apply affine_map<(x, y) -> ({choose(AFFINE)})>({x}, {y})",
        f"{name} = affine.{choose(['min', 'max'])} affine_map<(x, y) -> (x, y)>({x}, {other})",
        f"{test}\n{name} = arith.select {name}_test, {z}, {number} : index",
        f"""{test}
        {name}_if = scf.if {name}_test -> index {{ scf.yield {z} : index }} else {{
          scf.yield {number} : index }}
        {name} = arith.addi {name}_if, %c0 : index""",
        f"""{name}_narrow = arith.index_cast {x} : index to {narrow}
        {name} = arith.{widen} {name}_narrow : {narrow} to index""",
        f"""{name}_end = arith.andi {x}, %c7 : index
        {name}_for = scf.for %i = %c{choose(3)} to {name}_end step %c{choose([1, 2, 4])}
            iter_args(%sum = {choose([z, number])}) -> index {{
          %next = arith.addi {choose(["%sum", "%i"])}, {other} : index
          scf.yield %next : index
        }}
        {name} = arith.addi {name}_for, %c0 : index""",
    ]
    return choose(forms)


def recorded(definitions, threads, rows):
    """A kernel that stores each `%v<i>`, and the facts about each."""
    out = f"memref<{len(definitions)}x{rows}x{threads}xindex>"
    body = "\n".join(
        f"{code} // defines\nmemref.store %v{i}, %out[%c{i}, %ty, %thread] : {out}"
        for i, code in enumerate(definitions)
    )
    source = main({"out": out, "n": "index"}, body, threads=threads, rows=rows)
    result = try_step(source, "--nvgpu-describe-lane-indexing")
    assert result.returncode == 0, result.stderr
    facts = {int(line): rest for line, *rest in re.findall(FACTS, result.stderr)}
    lines = enumerate(source.splitlines(), 1)
    return source, [facts[number] for number, line in lines if line.endswith("// defines")]


def assert_facts_hold(definitions, threads, rows):
    source, facts = recorded(definitions, threads, rows)
    kernel = Kernel(source)
    for n in (0, 5, -24):
        [out] = kernel(np.zeros((len(definitions), rows, threads), np.int64), n)
        values = out.reshape(len(definitions), -1).view(np.uint64)
        for code, row, (contiguity, divisibility, constancy) in zip(
            definitions, values, facts, strict=True
        ):
            claim = f"{code}: {contiguity}, {divisibility}, {constancy} with n = {n}: {row}"
            lanes = np.arange(row.size, dtype=np.uint64)
            within = lanes % np.uint64(contiguity)
            assert (row == row[lanes - within] + within).all(), claim
            assert not (row[:: int(contiguity)].view(np.int64) % int(divisibility)).any(), claim
            same = row.size if constancy == "block" else int(constancy)
            assert (row == row[lanes - lanes % np.uint64(same)]).all(), claim


def check_random_expressions(seed):
    random = np.random.default_rng(seed)
    threads, rows = [(128, 1), (96, 1), (16, 4), (6, 16)][seed % 4]
    definitions = []
    for i in range(60):
        # Short chains, since little is known about the end of a long one.
        recent = [f"%v{j}" for j in range(i - i % 6, i)]
        pool = ["%thread", "%thread", "%ty", "%n", *recent, *recent[-1:] * 3]
        definitions.append(expression(random, f"%v{i}", pool))
    assert_facts_hold(definitions, threads, rows)


@pytest.mark.parametrize("seed", range(8))
def test_facts_about_random_expressions_hold(seed):
    check_random_expressions(seed)
