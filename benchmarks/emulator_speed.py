"""Times the emulator beside NumPy and beside Triton's interpreter, in one run.

    python benchmarks/emulator_speed.py [--triton-python PYTHON]

The comparison with TRITON_INTERPRET=1 needs a Python that has triton and torch. Each figure is the
best of several calls, after one that compiles and links.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
TESTS = ROOT / "test" / "python" / "emulator"
SIZE = 1024
# The example, its target, and the goals in multiples of NumPy's time: unchecked and checked.
GEMMS = {"wgmma": ("hopper_gemm", "sm_90a", 10, 30), "mma.sync": ("ampere_gemm", "sm_80", 30, 100)}
TRITON_KERNELS = [
    "matmul_sm90_fp16_fp32_128x128x64_nn",
    "matmul_sm80_fp16_fp32_128x128x32_nn",
    "softmax_sm80",
]

sys.path += [str(TESTS.parent), str(TESTS / "witnesses" / "sources")]


def seconds(call: Callable[[], object], repeats: int = 5) -> float:
    call()
    return min(timeit.repeat(call, number=1, repeat=repeats))


def matrix(rows: int, columns: int, dtype: str) -> Any:
    """Aligned as on a GPU, so that no launch has to copy it."""
    padded = np.random.default_rng(0).standard_normal(rows * columns + 256, "f4").astype(dtype)
    start = -padded.ctypes.data % 256 // padded.itemsize
    return padded[start : start + rows * columns].reshape(rows, columns)


class Timing(NamedTuple):
    seconds: float
    extra_mib: float  # of peak memory during the first call, beyond the matrices


def peak_mib() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def time_gemm(name: str, check: bool, m: int = SIZE, k: int = SIZE) -> Timing:
    import mlir_nvgpu as nv

    example, arch, _, _ = GEMMS[name]
    source = ROOT / "examples" / f"{example}.mlir"
    program = nv.compile(source, arch=arch, device="emulator", check=check)
    a, b, c = matrix(m, k, "f2"), matrix(k, SIZE, "f2"), matrix(m, SIZE, "f2")
    call = partial(program["gemm"], a, b, c)
    Path("/proc/self/clear_refs").write_text("5")  # lowers the peak to what is resident now
    before = peak_mib()
    call()
    extra = peak_mib() - before
    np.testing.assert_allclose(c[-8:], a[-8:].astype("f4") @ b.astype("f4"), rtol=1e-3, atol=0.05)
    return Timing(seconds(call), extra)


def compare_with_numpy() -> None:
    a = matrix(SIZE, SIZE, "f4")
    reference = seconds(partial(np.matmul, a, a.copy()), repeats=20)
    print(f"{SIZE}^3 GEMM; NumPy's f32 matmul takes {1e3 * reference:.1f} ms")
    for name, (_, _, *goals) in GEMMS.items():
        for check, goal in zip((False, True), goals, strict=True):
            taken = time_gemm(name, check).seconds
            label = f"{name}, {'checked' if check else 'unchecked'}"
            print(f"  {label:36} {1e3 * taken:7.1f} ms {taken / reference:6.1f}x (goal: {goal}x)")


def show_scaling() -> None:
    print("Ten times the work, checked: time, and peak memory beyond the matrices")
    sizes = {"as above": (SIZE, SIZE), "10 M": (10 * SIZE, SIZE), "10 K": (SIZE, 10 * SIZE)}
    # A new process for each, so that none reuses memory that another has freed.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for name in GEMMS:
            timings = [
                pool.submit(time_gemm, name, True, *size).result() for size in sizes.values()
            ]
            for label, (taken, memory) in zip(sizes, timings, strict=True):
                figures = f"{1e3 * taken:7.1f} ms {taken / timings[0].seconds:6.1f}x"
                print(f"  {f'{name}, {label}':36} {figures} {memory:6.1f} MiB")


def triton_call(name: str) -> tuple[list[Any], tuple[int, ...]]:
    """The arguments and the grid, which are the same for the emulator and the interpreter."""
    if "softmax" in name:
        return [matrix(4 * SIZE, SIZE, "f4"), matrix(4 * SIZE, SIZE, "f4"), SIZE], (4 * SIZE,)
    arrays = [matrix(SIZE, SIZE, dtype) for dtype in ("f2", "f2", "f4")]
    return [*arrays, SIZE, SIZE, SIZE], (SIZE // 128, SIZE // 128)


def interpret(name: str, tile: Any) -> float:
    """Runs in the Python that has Triton."""
    import torch
    import triton_kernels

    values, grid = triton_call(name)
    arguments = [value if isinstance(value, int) else torch.from_numpy(value) for value in values]
    if "softmax" in name:
        call = partial(triton_kernels.softmax[grid], *arguments, tile)
    else:
        call = partial(triton_kernels.matmul[grid], *arguments, *tile, False, False, False)
    return seconds(call, repeats=2)


def compare_with_triton(python: str) -> None:
    from testing.emulation.witnesses import TritonKernel

    print("Triton's kernels, checked, against TRITON_INTERPRET=1 (goal: 2x as fast)")
    for name in TRITON_KERNELS:
        kernel, (arguments, grid) = TritonKernel(name), triton_call(name)
        taken = seconds(partial(kernel, *arguments, grid=grid))
        command = [python, __file__, "--interpret", name, json.dumps(kernel.facts["tile"])]
        environment = os.environ | {"TRITON_INTERPRET": "1"}
        run = subprocess.run(command, env=environment, capture_output=True, text=True)
        if run.returncode:
            verdict = f"no interpreter: {run.stderr.strip().splitlines()[-1]}"
        else:
            verdict = f"{float(run.stdout) / taken:6.1f}x as fast as {float(run.stdout):.2f} s"
        print(f"  {name:36} {1e3 * taken:7.1f} ms {verdict}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--triton-python", default=sys.executable, help="has triton and torch")
    parser.add_argument("--interpret", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.interpret:
        name, tile = options.interpret
        print(interpret(name, json.loads(tile)))
        return
    print(f"{len(os.sched_getaffinity(0))} cores")
    compare_with_numpy()
    compare_with_triton(options.triton_python)
    show_scaling()


if __name__ == "__main__":
    main()
