"""Compiles, checks and times the candidates of one call."""

import math
import time
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mlir_nvgpu.arrays.array import as_array
from mlir_nvgpu.errors import CompileError, KernelError
from mlir_nvgpu.ops.tasks import Build, Compiled, Config, Job


class Trial(NamedTuple):
    config: Config
    seconds: float  # infinite if there is a `problem`
    problem: str | None = None


def run_trials(
    job: Job, configs: list[Config], executor: Executor | None, progress: bool
) -> list[Trial]:
    """The fastest first. Each result must agree with that of the first of `configs`."""
    # Imported here because it is slow to load, and only tuning needs it.
    from tqdm.auto import tqdm

    builds = [Build(job.task.variant, config, job.arch) for config in configs]
    trials: list[Trial] = []
    with ExitStack() as stack:
        executor = executor or stack.enter_context(ThreadPoolExecutor())
        futures: list[Future[Compiled]] = []
        for build in builds:
            futures.append(executor.submit(Build.compile, build))
            stack.callback(futures[-1].cancel)
        bar = stack.enter_context(
            tqdm(total=len(builds), desc="tuning", unit="config", disable=not progress)
        )
        expected = None
        for build, future in zip(builds, futures, strict=True):
            try:
                result, seconds = _measure(job, build, future.result())
            except (CompileError, KernelError) as error:
                # After a fault a GPU runs nothing more.
                has_run = isinstance(error, KernelError) and error.kind != "invalid-launch"
                if expected is None or (has_run and job.device.name == "cuda"):
                    raise
                trials.append(Trial(build.config, math.inf, str(error)))
            else:
                expected = result if expected is None else expected
                problem = _disagreement(result, expected, job.task.tolerance)
                trials.append(Trial(build.config, math.inf if problem else seconds, problem))
            bar.set_postfix_str(f"best {min(each.seconds for each in trials) * 1e6:.1f} µs", False)
            bar.update()
    return sorted(trials, key=lambda trial: trial.seconds)


def _measure(job: Job, build: Build, compiled: Compiled) -> tuple[NDArray[Any], float]:
    """The result on the host, and the time of the call's kernels."""
    # All ones, as new memory could still hold the right result of another candidate.
    task = job.task
    result = np.full(task.shape, -1, f"i{task.dtype.itemsize}").view(task.dtype)
    out = as_array(result)
    if job.device.name != "cuda":
        program, start = build.program(job.device, compiled), time.perf_counter()
        task.launch(program, job.operands, out)
        return result, time.perf_counter() - start

    from mlir_nvgpu.ops.stopwatch import TimedDevice

    device = TimedDevice(job.device.gpu)  # type: ignore[attr-defined]
    run = partial(task.launch, build.program(device, compiled))
    run(job.operands, out)
    return result, device.seconds(run, job.operands, out)


def _disagreement(result: NDArray[Any], expected: NDArray[Any], tolerance: float) -> str | None:
    bits = f"u{result.itemsize}"
    if np.array_equal(result.view(bits), expected.view(bits)):
        return None
    wide = np.float64 if result.itemsize > 2 else np.float32
    got: NDArray[Any] = result.astype(wide)
    wanted: NDArray[Any] = expected.astype(wide)
    allowed = tolerance * np.abs(wanted).max(where=np.isfinite(wanted), initial=0)
    wrong = ~np.isclose(got, wanted, rtol=0, atol=allowed, equal_nan=True)
    if not wrong.any():
        return None
    first = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
    return (
        f"{wrong.sum()} elements differ from the default configuration's; "
        f"{first} is {got[first]:.6g}, not {wanted[first]:.6g}"
    )
