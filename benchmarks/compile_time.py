"""Times what a user waits for: start-up, compiling with and without the cache, and a call.

    python benchmarks/compile_time.py

Compile times are from new processes, and each figure is a median.
"""

import importlib
import json
import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
import timeit
from pathlib import Path
from unittest import mock

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
REPEATS = 5


def compile_once(example: str) -> dict[str, float]:
    """The seconds of each stage, in a process that has imported nothing of the package yet."""
    start = time.perf_counter()
    from mlir_nvgpu import compile

    imported = time.perf_counter()
    module = importlib.import_module(example)
    source = module.source()
    built = time.perf_counter()
    program = compile(source, module.ARCH, schedule=getattr(module, "schedule", None))
    compiled = time.perf_counter()
    assert program.cubin
    assembled = time.perf_counter()
    return {"import": imported - start, "to PTX": compiled - built, "ptxas": assembled - compiled}


def compile_times(example: str, cache: str) -> str:
    environment = os.environ | {"MLIR_NVGPU_CACHE_DIR": cache}
    command = [sys.executable, __file__, example]
    # The first run fills the cache, if there is one, and the operating system's.
    _, *runs = (
        json.loads(subprocess.check_output(command, env=environment)) for _ in range(1 + REPEATS)
    )
    return ", ".join(
        f"{stage} {1e3 * statistics.median(run[stage] for run in runs):.0f} ms" for stage in runs[0]
    )


def call_microseconds(example: str) -> float:
    """A repeated call, up to where the device would start the kernel."""
    import numpy as np
    from mlir_nvgpu import compile

    module = importlib.import_module(example)
    schedule = getattr(module, "schedule", None)
    gemm = compile(module.source(), module.ARCH, schedule=schedule, device="emulator")["gemm"]
    a, b, c = (np.zeros((8, 8), np.float16) for _ in range(3))
    with mock.patch("mlir_nvgpu.devices.emulator._EmulatorQueue._launch", lambda *_: None):
        return 1e3 * statistics.median(timeit.repeat(lambda: gemm(a, b, c), number=1000))


def main() -> None:
    opt = [os.path.join(sysconfig.get_path("scripts"), "nvgpu-opt"), "-o", os.devnull, os.devnull]
    times = timeit.repeat(lambda: subprocess.run(opt, check=True), number=1, repeat=4 * REPEATS)
    print(f"nvgpu-opt on an empty file: {1e3 * statistics.median(times):.0f} ms")
    for path in sorted(EXAMPLES.glob("*.py")):
        if not hasattr(importlib.import_module(path.stem), "ARCH"):
            continue
        print(path.stem)
        print(f"  no cache: {compile_times(path.stem, '')}")
        with tempfile.TemporaryDirectory() as cache:
            print(f"  cached:   {compile_times(path.stem, cache)}")
        print(f"  a repeated call without its launch: {call_microseconds(path.stem):.0f} us")


if __name__ == "__main__":
    sys.path.insert(0, str(EXAMPLES))
    if sys.argv[1:]:
        print(json.dumps(compile_once(sys.argv[1])))
    else:
        main()
