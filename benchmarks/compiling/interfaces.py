"""Each way in, on small and large inputs, with an empty cache and with a full one."""

import importlib
import itertools
import tempfile
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

from compiling.timing import COMMANDS, EXAMPLES, Row, in_new_process, now, seconds

_EXAMPLES = ("hopper_gemm", "ampere_gemm")


def _layers(count: int) -> str:
    """One function with a chain of matmuls, no two of one shape."""
    widths = [256 + 64 * layer for layer in range(count + 1)]
    types = [f"memref<?x{width}xbf16>" for width in widths]
    weights = [f"memref<{k}x{n}xbf16>" for k, n in itertools.pairwise(widths)]
    parameters = [f"%x{i}: {each}" for i, each in enumerate(types)]
    parameters += [f"%w{i}: {each}" for i, each in enumerate(weights)]
    body = "".join(
        f"linalg.matmul ins(%x{i}, %w{i} : {types[i]}, {each}) outs(%x{i + 1} : {types[i + 1]})\n"
        for i, each in enumerate(weights)
    )
    return f"func.func @layers({', '.join(parameters)}) {{\n{body}return\n}}"


def compile_to_cubin(example: str | int) -> float:
    from mlir_nvgpu import compile, schedules

    schedule: schedules.Script | None
    if isinstance(example, int):
        source, arch, schedule = _layers(example), "sm_90a", schedules.matmul()
    else:
        module = importlib.import_module(example)
        source, arch, schedule = module.source(), module.ARCH, vars(module).get("schedule")
    start = now()
    assert compile(source, arch, schedule=schedule).cubin
    return now() - start


def first_op(name: str) -> float:
    import numpy as np
    from mlir_nvgpu import ops

    half = np.zeros((1, 8, 2048, 128), np.float16)
    arguments = (half[0, 0], half[0, 1].T) if name == "matmul" else (half, half, half)
    op = getattr(ops, name).options(device="emulator")
    start = now()
    assert op.compile(*arguments).cubin
    return now() - start


def call_on_host_arrays() -> float:
    """Up to where the device would start the kernel."""
    import numpy as np
    from mlir_nvgpu import compile

    gemm = compile(EXAMPLES / "hopper_gemm.mlir", device="emulator")["gemm"]
    a, b, c = (np.zeros((8, 8), np.float16) for _ in range(3))
    with mock.patch("mlir_nvgpu.devices.emulator._EmulatorQueue._launch", lambda *_: None):
        return min(timeit.repeat(lambda: gemm(a, b, c), number=200)) / 200


def rows() -> Iterator[Row]:
    cases: list[tuple[str, Callable[..., float], object]] = [
        *((f"`nv.compile` of `{name}`", compile_to_cubin, name) for name in _EXAMPLES),
        *((f"`nv.compile` of {n} matmuls in a chain", compile_to_cubin, n) for n in (2, 20)),
        *((f"`nv.ops.{name}`", first_op, name) for name in ("matmul", "attention")),
    ]
    for name, measure, argument in cases:
        with tempfile.TemporaryDirectory() as cache:
            for state in ("to cubin", "cached"):
                time = in_new_process(measure, argument, MLIR_NVGPU_CACHE_DIR=cache)
                yield Row(f"{name}, {state}", time)
    with tempfile.TemporaryDirectory() as cache:
        program = Path(cache, "main.mlir")
        program.write_text(
            "func.func @main() {\n%x = arith.constant 1 : i32\nvector.print %x : i32\nreturn\n}"
        )
        for name, command in {
            "`nvgpu-compile` of `hopper_gemm` to PTX": [
                "nvgpu-compile",
                EXAMPLES / "hopper_gemm.mlir",
            ],
            "`nvgpu-run` of a host program that prints": [
                "nvgpu-run",
                program,
                "--device=emulator",
            ],
        }.items():
            yield Row(name, seconds([COMMANDS / str(command[0]), *command[1:]]))
    yield Row(
        "A call on 8x8 NumPy arrays, staged but not launched", in_new_process(call_on_host_arrays)
    )
