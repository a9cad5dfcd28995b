"""Times Python source to cubin, beside Triton on the same tiles, in one run.

    python benchmarks/lang_compile_time.py [--triton-python PYTHON]

Each time is the median processor time over new processes, with imports left out. A process times
its first kernel, or one that follows a small kernel, which leaves out each compiler's start-up.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from compiling.timing import compile_package, processor_seconds

ROOT = Path(__file__).resolve().parents[1]
KERNELS = ("matmul", "softmax", "attention")
Compilers = dict[str, Callable[[], object]]


def ours() -> Compilers:
    sys.path.insert(0, str(ROOT / "examples"))
    import numpy as np
    from tutorial_1_add import add
    from tutorial_2_softmax import softmax
    from tutorial_4_gemm import gemm
    from tutorial_5_attention import attention

    half, single = np.zeros((1, 1, 128, 128), np.float16), np.zeros((128, 128), np.float32)
    calls = {
        "small": (add, (single[0], single[0]), {}),
        "matmul": (gemm, (half[0, 0], half[0, 0], single), {}),
        "softmax": (softmax, (single, single), {"width": 1024}),
        "attention": (attention, (half, half, half, half), {"head": 128}),
    }

    def compiler(name: str) -> Callable[[], object]:
        kernel, arguments, constants = calls[name]
        return lambda: kernel.options(arch="sm_90a").compile(*arguments, **constants).cubin

    return {name: compiler(name) for name in calls}


def tritons() -> Compilers:
    sys.path.insert(0, str(ROOT / "test/python/emulator/witnesses"))
    from compile_triton import build
    from sources import triton_kernels as source

    tile = {"tile_m": 128, "tile_n": 128, "tile_k": 64}
    plain = {"transpose_a": False, "transpose_b": False, "masked": True}
    matrices, heads = ["*fp16", "*fp16", "*fp32", *["i32"] * 3], [*["*fp16"] * 4, "i32", "fp32"]
    return {
        "small": lambda: build(
            source.column_sums, 90, ["*fp32", "*fp32", "*fp16", "*fp32"], {"tile": 64}
        ),
        "matmul": lambda: build(
            source.matmul, 90, matrices, tile | plain, num_warps=8, num_stages=3
        ),
        "softmax": lambda: build(source.softmax, 90, ["*fp32", "*fp32", "i32"], {"tile": 1024}),
        "attention": lambda: build(
            source.attention, 90, heads, {"tile": 128, "causal": False}, num_warps=8, num_stages=2
        ),
    }


def time_last(who: str, names: list[str]) -> float:
    compilers = ours() if who == "ours" else tritons()
    for name in names:
        start = processor_seconds()
        compilers[name]()
    return processor_seconds() - start


def measure(python: str, who: str, names: list[str], cache: str) -> float:
    environment = os.environ | {"MLIR_NVGPU_CACHE_DIR": cache, "TRITON_CACHE_DIR": cache}
    environment["OPENBLAS_NUM_THREADS"] = "1"  # its idle threads spin after NumPy is imported
    environment["TRITON_DEFAULT_FP_FUSION"] = "1"  # its default, which it warns of if unset
    command = [python, __file__, "--time", who, *names]
    return 1e3 * float(subprocess.check_output(command, env=environment))


def compare(triton_python: str, names: list[str], repeats: int) -> str:
    rows = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as theirs, tempfile.TemporaryDirectory() as own:
            cold, warm = (measure(sys.executable, "ours", names, own) for _ in range(2))
            rows.append((measure(triton_python, "triton", names, theirs), cold, warm))
    triton, cold, warm = map(statistics.median, zip(*rows, strict=True))
    return (
        f"Triton {triton:4.0f} ms, ours {cold:4.0f} ms ({cold / triton:.2f}), "
        f"cached {warm:4.1f} ms ({warm / triton:.3f})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--triton-python", default=sys.executable, help="has triton")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--time", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.time:
        print(time_last(options.time[0], options.time[1:]))
        return
    compile_package()
    print("Goals: 0.5 of Triton's time with empty caches, and 0.1 of it with a warm one")
    for title, before in (("first kernel", []), ("later kernel", ["small"])):
        for name in KERNELS:
            outcome = compare(options.triton_python, [*before, name], options.repeats)
            print(f"{title}, {name:9}: {outcome}", flush=True)


if __name__ == "__main__":
    main()
