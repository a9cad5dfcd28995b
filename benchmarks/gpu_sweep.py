"""Measures data/matmul_sweep.csv anew, on an H100 or H200 with PyTorch.

    python benchmarks/gpu_sweep.py [--candidates 40] [--only "bf16 16 "] [--add "f32 512 512 512"]

Each shape gets its first candidates, timed in a CUDA graph. The file is rewritten after each shape,
so a run that is cut short keeps what it has. Then run `fit_matmul_model.py --fit`.
"""

import argparse
import functools
from concurrent.futures import ThreadPoolExecutor

from kernels import works
from kernels.graph_timing import microseconds
from kernels.on_gpu import check
from kernels.sweeps import read_sweeps, write_sweeps
from mlir_nvgpu.schedules import Recipe


def sweep(name: str, count: int) -> list[tuple[Recipe, float]]:
    kind, *sizes = name.split()
    work: works.Work = getattr(works, kind)(*map(int, sizes))
    recipes = work.candidates()[:count]
    arguments, keywords = work.arrange(*work.inputs)
    with ThreadPoolExecutor() as pool:
        build = functools.partial(work.op.compile, *arguments, **keywords)
        list(pool.map(lambda recipe: build(config=recipe).cubin, recipes))
    [peer] = work.peers.values()
    expected = peer(*work.inputs)
    runs = [functools.partial(work.ours, recipe) for recipe in recipes]
    for run in runs:
        check(work, run(*work.inputs), expected)
    return [*zip(recipes, microseconds(runs, work.inputs), strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--candidates", type=int, default=40)
    parser.add_argument("--only", default="", metavar="TEXT", help="the shapes with TEXT in them")
    parser.add_argument("--add", action="append", default=[], metavar="SHAPE")
    options = parser.parse_args()
    times = {s.name: [*zip(s.recipes, s.microseconds, strict=True)] for s in read_sweeps()}
    for name in dict.fromkeys([*options.add, *(each for each in times if options.only in each)]):
        times[name] = sweep(name, options.candidates)
        write_sweeps((shape, *row) for shape, rows in times.items() for row in rows)
        print(name, *min(times[name], key=lambda row: row[1]), flush=True)


if __name__ == "__main__":
    main()
