"""Compiles, checks and times the candidates of one call."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mlir_nvgpu.devices.device import Device
from mlir_nvgpu.errors import CompileError, KernelError

# All that a call computes, on the host, and the time of its kernels.
Measurement = tuple[Sequence[NDArray[Any]], float]


class Trial(NamedTuple):
    config: Any
    seconds: float  # infinite if there is a `problem`
    problem: str | None = None


def run_trials(
    configs: Sequence[Any],
    build: Callable[[Any], Any],
    measure: Callable[[Any, Any], Measurement],
    *,
    device: Device,
    tolerance: Callable[[np.dtype[Any]], float],
    executor: Executor | None = None,
    progress: bool = False,
    needs_first: bool = False,
) -> list[Trial]:
    """The fastest first. Each must agree with the first that runs, within a share of its largest.

    `measure` takes a config, and what `build` made of it in the `executor`.
    """
    # Imported here because it is slow to load, and only tuning needs it.
    from tqdm.auto import tqdm

    trials: list[Trial] = []
    errors: list[Exception] = []
    with ExitStack() as stack:
        executor = executor or stack.enter_context(ThreadPoolExecutor())
        futures = []
        for config in configs:
            futures.append(executor.submit(build, config))
            stack.callback(futures[-1].cancel)
        bar = stack.enter_context(
            tqdm(total=len(configs), desc="tuning", unit="config", disable=not progress)
        )
        expected = None
        for config, future in zip(configs, futures, strict=True):
            try:
                results, seconds = measure(config, future.result())
            except (CompileError, KernelError) as error:
                # After a fault a GPU runs nothing more.
                is_fault = getattr(error, "kind", None) not in (None, "invalid-launch", "assertion")
                if (needs_first and not trials) or (is_fault and device.name == "cuda"):
                    raise
                errors.append(error)
                trials.append(Trial(config, math.inf, str(error)))
            else:
                expected = results if expected is None else expected
                problem = _disagreement(results, expected, tolerance)
                trials.append(Trial(config, math.inf if problem else seconds, problem))
            bar.set_postfix_str(f"best {min(each.seconds for each in trials) * 1e6:.1f} µs", False)
            bar.update()
    if expected is None:
        raise errors[0]
    return sorted(trials, key=lambda trial: trial.seconds)


def _disagreement(
    results: Sequence[NDArray[Any]],
    expected: Sequence[NDArray[Any]],
    tolerance: Callable[[np.dtype[Any]], float],
) -> str | None:
    if [(x.shape, x.dtype) for x in results] != [(x.shape, x.dtype) for x in expected]:
        return "its results have other shapes or dtypes than the default configuration's"
    pairs = zip(results, expected, strict=True)
    return next(filter(None, (_difference(a, b, tolerance(a.dtype)) for a, b in pairs)), None)


def _difference(result: NDArray[Any], expected: NDArray[Any], tolerance: float) -> str | None:
    bits = f"u{result.itemsize}"
    if np.array_equal(result.view(bits), expected.view(bits)):
        return None
    wide = np.float64 if result.itemsize > 2 else np.float32
    got: NDArray[Any] = result.astype(wide)
    wanted: NDArray[Any] = expected.astype(wide)
    allowed = tolerance * np.abs(wanted).max(where=np.isfinite(wanted), initial=0)
    wrong = ~np.isclose(got, wanted, rtol=0, atol=allowed, equal_nan=True)
    if result.dtype.kind in "iu" and not tolerance:
        wrong = result != expected  # which a float may be too narrow to tell
    if not wrong.any():
        return None
    first = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
    return (
        f"{wrong.sum()} elements differ from the default configuration's; "
        f"{first} is {got[first]:.6g}, not {wanted[first]:.6g}"
    )
