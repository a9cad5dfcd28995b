"""Times commands and functions in new processes, with the sides of a comparison taking turns."""

import compileall
import json
import os
import resource
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

BENCHMARKS = Path(__file__).resolve().parents[1]
EXAMPLES = BENCHMARKS.parent / "examples"
COMMANDS = Path(sysconfig.get_path("scripts"))


def compile_package() -> None:
    """Gives an editable install the bytecode that pip gives a wheel, and that the peers have."""
    for folder in (BENCHMARKS.parent / "python", BENCHMARKS, EXAMPLES):
        compileall.compile_dir(folder, quiet=1)


def now() -> float:
    """Wall time, or with BENCHMARK_CLOCK=cpu, which suits a busy machine, CPU time."""
    return (
        processor_seconds() if os.environ.get("BENCHMARK_CLOCK") == "cpu" else time.perf_counter()
    )


def processor_seconds() -> float:
    """Of this process and of ptxas. Unlike the time of day, other work hardly changes it."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


class Row(NamedTuple):
    """Floats are seconds, and integers are counts."""

    name: str
    ours: float
    peer: float | None = None

    def __str__(self) -> str:
        cells = [_show(self.ours)]
        if self.peer is not None:
            cells += [_show(self.peer), f"{self.ours / self.peer:.2f}"]
        return f"| {' | '.join([self.name, *cells])} |"


def _show(value: float) -> str:
    if isinstance(value, int):
        return str(value)
    return f"{1e6 * value:.1f} µs" if value < 1e-3 else f"{1e3 * value:.0f} ms"


def run(command: Sequence[object], **variables: str) -> str:
    """The command's output. It finds empty caches unless `variables` name others."""
    paths = BENCHMARKS, EXAMPLES, *filter(None, [os.environ.get("PYTHONPATH")])
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {
            "MLIR_NVGPU_CACHE_DIR": folder,
            "TRITON_CACHE_DIR": folder,
            "TRITON_DEFAULT_FP_FUSION": "1",
            "PYTHONPATH": os.pathsep.join(map(str, paths)),
        }
        return subprocess.check_output([*map(str, command)], env=environment | variables, text=True)


def seconds(command: Sequence[object], **variables: str) -> float:
    start = now()
    run(command, **variables)
    return now() - start


def in_new_process(function: Callable[..., Any], *arguments: object, **variables: str) -> Any:
    """The arguments travel as their `repr`, and the result as JSON."""
    call = f"{function.__module__}.{function.__name__}(*{arguments!r})"
    code = f"import json, {function.__module__}; print(json.dumps({call}))"
    return json.loads(run([sys.executable, "-c", code], **variables))


def medians(repeats: int, *sides: Callable[[], float]) -> list[float]:
    rounds = [[side() for side in sides] for _ in range(repeats)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]
