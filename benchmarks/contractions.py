"""Times `convert-vector-to-gpu` beside upstream's, and counts what its kernels do.

    python benchmarks/contractions.py

The kernel is one warp's 64x64 part of an f16 product over K = 256, from shared memory. Upstream
takes only contractions of one instruction, so both tools get it unrolled to those. The times are
medians of whole runs of `nvgpu-opt` and of `mlir-opt-22`, on 20 copies of the function,
with `--canonicalize`, which upstream needs to drop the old ops.
"""

import itertools
import re
import shutil
import statistics
import subprocess
import sysconfig
import timeit
from pathlib import Path

OURS = str(Path(sysconfig.get_path("scripts"), "nvgpu-opt"))
UPSTREAM = shutil.which("mlir-opt-22")
SIDE, DEPTH, COPIES, REPEATS = 64, 256, 20, 9
INPUT = f"memref<{SIDE}x{DEPTH}xf16, #gpu.address_space<workgroup>>"
OUTPUT = f"memref<{SIDE}x{SIDE}xf32>"
PRODUCT = """{iterator_types = ["parallel", "parallel", "reduction"], indexing_maps = [
    affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>,
    affine_map<(m, n, k) -> (m, n)>]}"""


def function(name: str, m: int, n: int) -> str:
    """The product, cut into contractions of m x n x 16."""
    rows, columns = range(0, SIDE, m), range(0, SIDE, n)
    parts = list(itertools.product(rows, columns))
    a, b, c = f"vector<{m}x16xf16>", f"vector<{n}x16xf16>", f"vector<{m}x{n}xf32>"
    inside = "{in_bounds = [true, true]}"
    numbers = sorted({16, DEPTH, *rows, *columns})
    types = ", ".join([c] * len(parts))
    lines = [
        f"func.func @{name}(%a: {INPUT}, %b: {INPUT}, %c: {OUTPUT}) {{",
        *(f"%c{i} = arith.constant {i} : index" for i in numbers),
        "%zero = arith.constant 0.0 : f16",
        f"%zeros = arith.constant dense<0.0> : {c}",
        f"%sums:{len(parts)} = scf.for %k = %c0 to %c{DEPTH} step %c16 iter_args(",
        ", ".join(f"%s{i}_{j} = %zeros" for i, j in parts) + f") -> ({types}) {{",
        *(
            f"%a{i} = vector.transfer_read %a[%c{i}, %k], %zero {inside} : {INPUT}, {a}"
            for i in rows
        ),
        *(
            f"%b{j} = vector.transfer_read %b[%c{j}, %k], %zero {inside} : {INPUT}, {b}"
            for j in columns
        ),
        *(
            f"%d{i}_{j} = vector.contract {PRODUCT} %a{i}, %b{j}, %s{i}_{j} : {a}, {b} into {c}"
            for i, j in parts
        ),
        f"scf.yield {', '.join(f'%d{i}_{j}' for i, j in parts)} : {types}\n}}",
        *(
            f"vector.transfer_write %sums#{at}, %c[%c{i}, %c{j}] {inside} : {c}, {OUTPUT}"
            for at, (i, j) in enumerate(parts)
        ),
        "return\n}\n",
    ]
    return "\n".join(lines)


def measure(tool: str, flag: str, m: int, n: int) -> tuple[float, str]:
    """The milliseconds of a run, and the warp-wide ops in one function of its output."""
    source = "".join(function(f"f{i}", m, n) for i in range(COPIES))

    def run() -> str:
        command = [tool, flag, "--canonicalize", "--mlir-disable-threading"]
        return subprocess.check_output(command, input=source, text=True)

    output = run()
    assert "vector.contract" not in output
    ops = re.findall(r"(?:nvgpu\.|subgroup_mma_)(ldmatrix|mma\.sync|load_matrix|compute)", output)
    counts = ", ".join(f"{ops.count(op) // COPIES} {op}" for op in dict.fromkeys(ops))
    return 1e3 * statistics.median(timeit.repeat(run, number=1, repeat=REPEATS)), counts


def main() -> None:
    for option, n in (("", 16), ("use-nvgpu", 8)):
        flag = f"--convert-vector-to-gpu={option}"
        print(flag)
        ours, counts = measure(OURS, flag, 16, n)
        print(f"  unrolled:        {ours:4.0f} ms; a step of K has {counts}")
        print(
            "  one contraction: {:4.0f} ms; a step of K has {}".format(
                *measure(OURS, flag, SIDE, SIDE)
            )
        )
        if UPSTREAM:
            theirs, counts = measure(UPSTREAM, flag, 16, n)
            print(f"  upstream:        {theirs:4.0f} ms; a step of K has {counts}")
            print(f"  unrolled, ours takes {ours / theirs:.2f} of upstream's time")


if __name__ == "__main__":
    main()
