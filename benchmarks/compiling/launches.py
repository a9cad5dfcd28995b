"""The host's share of a warm launch, beside Triton's, on a driver that runs nothing.

Both sides get the same stand-ins for PyTorch's tensors, so neither the driver's time nor PyTorch's
is in the figures. `gpu_check.py` measures the whole on a GPU.
"""

import ctypes
import itertools
import random
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from compiling.timing import EXAMPLES, Row, in_new_process, now

_CALLS, _ROUNDS = 300, 15
_addresses = itertools.count(1 << 40, 1 << 30)
_sizes = itertools.count(4096, 16)


class _Float16:
    is_complex, itemsize = False, 2

    def __str__(self) -> str:
        return "torch.float16"


class Tensor:
    dtype, device, is_cuda, requires_grad = _Float16(), "cuda:0", True, False

    def __init__(self, rows: int, columns: int) -> None:
        self.shape = rows, columns
        self._strides, self._address = (columns, 1), next(_addresses)

    def shaped(self, shape: tuple[int, int]) -> "Tensor":
        self.shape = shape
        return self

    def data_ptr(self) -> int:
        return self._address

    def stride(self) -> tuple[int, int]:
        return self._strides

    def get_device(self) -> int:
        return 0

    def is_neg(self) -> bool:
        return False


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
    # Made ahead, so that PyTorch's share is as small as it can be.
    results = itertools.cycle([Tensor(4096, 4096) for _ in range(_CALLS * _ROUNDS)])
    torch.empty = lambda shape, dtype, device: next(results).shaped(shape)
    sys.modules["torch"] = torch


def _sides() -> dict[str, Any]:
    import mlir_nvgpu as nv
    from mlir_nvgpu import lang as nl
    from triton.tools.tensor_descriptor import TensorDescriptor

    from compiling import triton_matmul as peers

    describe = TensorDescriptor.from_tensor

    def pointers(a: Tensor, b: Tensor, c: Tensor) -> None:
        (m, k), n = a.shape, b.shape[1]
        peers.matmul[(-(-m // 128) * -(-n // 256),)](a, b, c, m, n, k, 128, 256, 64, num_warps=8)

    def descriptors(a: Tensor, b: Tensor, c: Tensor) -> None:
        (m, k), n = a.shape, b.shape[1]
        maps = describe(a, [128, 64]), describe(b, [64, 256])
        peers.tma_matmul[(m // 128, n // 256)](*maps, c, n, k, 128, 256, 64, num_warps=8)

    def allocating(a: Tensor, b: Tensor) -> None:
        shape = a.shape[0], b.shape[1]
        pointers(a, b, sys.modules["torch"].empty(shape, dtype=a.dtype, device=a.device))

    @nl.kernel
    def axpy(x: nl.Matrix[Any], y: nl.Matrix[Any], alpha: float) -> None:
        with nl.grid(len(x)) as row:
            y[row, :4096] += alpha * x[row, :4096]

    def triton_axpy(x: Tensor, y: Tensor, alpha: float) -> None:
        peers.axpy[(x.shape[0],)](x, y, alpha, x.shape[1], 4096)

    source = EXAMPLES / "linalg_gemm.mlir"
    gemm = nv.compile(source, schedule=nv.schedules.matmul(), device="cuda")["gemm"]
    theirs = pointers, descriptors, allocating, triton_axpy
    return {"gemm": gemm, "axpy": axpy, "op": nv.ops.matmul} | {f.__name__: f for f in theirs}


def _matrices(m: int = 4096) -> tuple[Tensor, ...]:
    return Tensor(m, 4096), Tensor(4096, 4096), Tensor(m, 4096)


def _with_number() -> tuple[object, ...]:
    return *_matrices()[:2], random.random()


def measure() -> list[tuple[str, float, float]]:
    _install_torch()
    sides, same = _sides(), _matrices()
    # Our side, the peer, and what makes the arguments of a call.
    cases: dict[str, tuple[str, str, Callable[[], tuple[object, ...]]]] = {
        "the same arrays": ("gemm", "pointers", lambda: same),
        "new arrays": ("gemm", "pointers", _matrices),
        "new arrays, beside Triton with TMA": ("gemm", "descriptors", _matrices),
        "a `lang` kernel on new arrays and a new number": ("axpy", "triton_axpy", _with_number),
        "`ops.matmul` on new arrays": ("op", "allocating", lambda: _matrices()[:2]),
        "`ops.matmul` of 16 rows, in two launches": ("op", "allocating", lambda: _matrices(16)[:2]),
        "sizes never seen before": ("gemm", "pointers", lambda: _matrices(next(_sizes))),
    }
    launches = ctypes.c_long.in_dll(ctypes.CDLL("libcuda.so.1"), "launches")

    def seconds(side: str, make: Callable[[], tuple[object, ...]]) -> float:
        function, calls, before = sides[side], [make() for _ in range(_CALLS)], launches.value
        time = timeit.timeit(lambda: [function(*call) for call in calls], timer=now, number=1)
        assert launches.value - before >= _CALLS
        return time / _CALLS

    results = []
    for name, (ours, peer, make) in cases.items():
        runs = [(seconds(ours, make), seconds(peer, make)) for _ in range(_ROUNDS)]
        results.append((name, min(run[0] for run in runs), min(run[1] for run in runs)))
    return results


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(__file__).with_name("null_driver.c")
        library = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", f"{folder}/libcuda.so.1"]
        subprocess.run(["cc", "-O1", source, *library], check=True)
        for name, ours, triton in in_new_process(
            measure, LD_LIBRARY_PATH=folder, TRITON_LIBCUDA_PATH=folder
        ):
            yield Row(f"Warm launch, {name}", ours, triton)
