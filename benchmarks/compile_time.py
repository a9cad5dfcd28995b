"""Prints the compile and call times of docs/performance.md, in under two minutes.

    pip install --group benchmarks
    python benchmarks/compile_time.py [PART ...]

It also needs `mlir-opt-22` and a C compiler. The two sides of a comparison take turns.
BENCHMARK_CLOCK=cpu counts CPU time in place of wall time, for a machine that is busy.
"""

import argparse

from compiling import against_mlir_opt, against_triton, interfaces, launches
from compiling.timing import compile_package

# Each part's rows, and its peer.
PARTS = {
    "opt": (against_mlir_opt.rows, "mlir-opt-22"),
    "compile": (against_triton.rows, "Triton"),
    "launch": (launches.rows, "Triton"),
    "interfaces": (interfaces.rows, None),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    chosen = parser.parse_args().parts or PARTS
    if unknown := set(chosen) - set(PARTS):
        parser.error(f"no part is called {unknown.pop()}")
    compile_package()
    for part in chosen:
        rows, peer = PARTS[part]
        headings = [part, "Here", *((peer, "Ratio") if peer else ())]
        print(f"\n| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
        for row in rows():
            print(row, flush=True)


if __name__ == "__main__":
    main()
