"""The host's share of a warm launch, beside Triton's, on a driver that runs nothing.

Both sides get the same stand-ins for PyTorch's tensors, so neither the driver's time nor PyTorch's
is in the figures. `gpu_check.py` measures the whole on a GPU.
"""

import ctypes
import itertools
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from compiling.timing import EXAMPLES, Row, in_new_process

_CALLS = 500
_addresses = itertools.count(1 << 40, 1 << 30)


class _Float16:
    is_complex = False

    def __str__(self) -> str:
        return "torch.float16"


class Tensor:
    dtype, device, is_cuda, requires_grad = _Float16(), "cuda:0", True, False

    def __init__(self, rows: int, columns: int) -> None:
        self.shape = rows, columns
        self._strides, self._address = (columns, 1), next(_addresses)

    def data_ptr(self) -> int:
        return self._address

    def stride(self) -> tuple[int, int]:
        return self._strides

    def get_device(self) -> int:
        return 0


def _install_torch() -> None:
    torch: Any = ModuleType("torch")
    torch.Tensor, torch.version = Tensor, SimpleNamespace(hip=None)
    torch._C = sys.modules["torch._C"] = ModuleType("torch._C")
    torch._C._cuda_getCurrentRawStream = lambda device: 7
    torch.cuda = SimpleNamespace(
        is_available=lambda: True,
        get_device_capability=lambda device: (9, 0),
        current_device=lambda: 0,
        set_device=None,
    )
    torch.float16, torch.is_grad_enabled = Tensor.dtype, lambda: True
    torch.compiler = SimpleNamespace(is_compiling=lambda: False)
    # A caching allocator gives a loop the same memory again.
    result = Tensor(4096, 4096)
    torch.empty = lambda shape, dtype, device: result
    sys.modules["torch"] = torch


def measure() -> list[tuple[str, float, float]]:
    _install_torch()
    import mlir_nvgpu as nv

    from compiling.triton_matmul import matmul

    source = EXAMPLES / "linalg_gemm.mlir"
    ours = nv.compile(source, schedule=nv.schedules.matmul(), device="cuda")["gemm"]

    def triton(a: Tensor, b: Tensor, c: Tensor) -> None:
        (m, k), n = a.shape, b.shape[1]
        matmul[(-(-m // 128) * -(-n // 256),)](a, b, c, m, n, k, 128, 256, 64, num_warps=8)

    def operands(m: int = 4096) -> tuple[Tensor, ...]:
        return Tensor(m, 4096), Tensor(4096, 4096), Tensor(m, 4096)

    sets = [operands() for _ in range(100)]
    cases: dict[str, Callable[[], list[tuple[Tensor, ...]]]] = {
        "the same arrays": lambda: sets[:1] * _CALLS,
        "100 sets of arrays in turn": lambda: sets * (_CALLS // 100),
        "arrays never seen before": lambda: [operands() for _ in range(_CALLS)],
    }
    launches = ctypes.c_long.in_dll(ctypes.CDLL("libcuda.so.1"), "launches")

    def seconds(function: Callable[..., object], calls: list[tuple[Tensor, ...]]) -> float:
        before = launches.value
        time = timeit.timeit(lambda: [function(*call) for call in calls], number=1)
        assert launches.value - before == len(calls)
        return time / len(calls)

    results = []
    for name, make in cases.items():
        runs = [[seconds(side, make()) for side in (ours, triton)] for _ in range(9)]
        results.append((name, min(run[0] for run in runs), min(run[1] for run in runs)))

    def allocating(a: Tensor, b: Tensor) -> None:
        shape = a.shape[0], b.shape[1]
        triton(a, b, sys.modules["torch"].empty(shape, dtype=a.dtype, device=a.device))

    calls = [each[:2] for each in sets] * (_CALLS // 100)
    runs = [[seconds(side, calls) for side in (nv.ops.matmul, allocating)] for _ in range(9)]
    ours_op, theirs = map(min, zip(*runs, strict=True))
    return [*results, ("`ops.matmul` on 100 sets of arrays in turn", ours_op, theirs)]


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(__file__).with_name("null_driver.c")
        library = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", f"{folder}/libcuda.so.1"]
        subprocess.run(["cc", "-O1", source, *library], check=True)
        for name, ours, triton in in_new_process(
            measure, LD_LIBRARY_PATH=folder, TRITON_LIBCUDA_PATH=folder
        ):
            yield Row(f"Warm launch, {name}", ours, triton)
