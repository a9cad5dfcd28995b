"""The ready ops beside PyTorch's, on random data. A ratio above 1 is in our favour."""

import functools
import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import mlir_nvgpu as nv
import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

DEVICE = "cuda"
Record = dict[str, Any]
Run = Callable[[], torch.Tensor]


class Work(NamedTuple):
    op: Any
    arrays: tuple[torch.Tensor, ...]
    keywords: Record
    peers: dict[str, Run]
    flops: float
    tolerance: float  # as a share of the largest element

    def ours(self, config: Any) -> torch.Tensor:
        return self.op(*self.arrays, **self.keywords, config=config)


def _random(*shape: int, dtype: torch.dtype = torch.bfloat16, scale: float = 1) -> torch.Tensor:
    return (torch.randn(shape, device=DEVICE) * scale).to(dtype)


def _product(m: int, n: int, k: int, dtype: torch.dtype) -> tuple[torch.Tensor, torch.Tensor]:
    """B lies as the weight of a linear layer does."""
    return _random(m, k, dtype=dtype, scale=k**-0.25), _random(n, k, dtype=dtype, scale=k**-0.25).T


def bf16(m: int, n: int, k: int) -> Work:
    a, b = _product(m, n, k, torch.bfloat16)
    return Work(nv.ops.matmul, (a, b), {}, {"cuBLAS": lambda: a @ b}, 2 * m * n * k, 2**-6)


def f32(m: int, n: int, k: int) -> Work:
    torch.set_float32_matmul_precision("highest")
    a, b = _product(m, n, k, torch.float32)
    return Work(nv.ops.matmul, (a, b), {}, {"cuBLAS": lambda: a @ b}, 2 * m * n * k, 1e-4)


def fused(m: int, n: int, k: int) -> Work:
    (a, b), bias, residual = _product(m, n, k, torch.bfloat16), _random(n), _random(m, n)
    keywords = {"bias": bias, "activation": "gelu", "residual": residual}
    peers = {"PyTorch eager": lambda: functional.gelu(torch.addmm(bias, a, b)) + residual}
    return Work(nv.ops.matmul, (a, b), keywords, peers, 2 * m * n * k, 2**-6)


def fp8(m: int, n: int, k: int) -> Work:
    a, b = _product(m, n, k, torch.float8_e4m3fn)
    scales = {
        "scale_a": torch.tensor(0.5, device=DEVICE),
        "scale_b": torch.tensor(3.0, device=DEVICE),
    }
    peers = {"torch._scaled_mm": lambda: torch._scaled_mm(a, b, **scales, out_dtype=torch.bfloat16)}
    return Work(nv.ops.matmul, (a, b), scales, peers, 2 * m * n * k, 2**-6)


def attention(batch: int, length: int, causal: bool) -> Work:
    heads, size = 16, 128
    arrays = tuple(_random(batch, heads, length, size) for _ in "qkv")

    def with_backend(backend: SDPBackend) -> torch.Tensor:
        with sdpa_kernel(backend):
            return functional.scaled_dot_product_attention(*arrays, is_causal=causal)

    backends = {"cuDNN": SDPBackend.CUDNN_ATTENTION, "flash": SDPBackend.FLASH_ATTENTION}
    peers: dict[str, Run] = {n: functools.partial(with_backend, b) for n, b in backends.items()}
    flops = 4 * batch * heads * length**2 * size / (1 + causal)
    return Work(nv.ops.attention, arrays, {"causal": causal}, peers, flops, 2**-5)


def milliseconds(*runs: Callable[[], object], repeats: int = 10) -> list[float]:
    """The median of each. They take turns, so that a change of clock speed falls on all."""
    ballast = _random(8192, 8192)

    def once(run: Callable[[], object]) -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        # Queued behind other work, the launches show the GPU's time and not the host's.
        torch.mm(ballast, ballast)
        start.record()
        for _ in range(repeats):
            run()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / repeats

    rounds = [[once(run) for run in runs] for _ in range(7)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def compare(work: Work, config: Any) -> Record:
    ours = work.ours(config).float()
    for name, peer in work.peers.items():
        theirs = peer().float()
        error = float((ours - theirs).abs().max() / theirs.abs().max())
        assert error < work.tolerance, f"differs from {name} by {error:.2g} of the largest value"
    own, *others = milliseconds(functools.partial(work.ours, config), *work.peers.values())
    ratios = {name: other / own for name, other in zip(work.peers, others, strict=True)}
    return {
        "config": config._asdict(),
        "tflops": round(work.flops / own / 1e9, 1),
        "ratios": ratios,
    }


def measure(row: str, sizes: list[int], candidates: int = 0) -> Record:
    """The default configuration, or the best of the first `candidates` with the time of each."""
    work: Work = globals()[row](*sizes)
    configs = work.op.candidates(*work.arrays, **work.keywords)
    if not candidates:
        return compare(work, configs[0])
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        options = {"candidates": candidates, "executor": pool, "progress": False}
        trials = work.op.tune(*work.arrays, **work.keywords, **options)
    swept = [
        {
            "rank": configs.index(trial.config),
            "config": trial.config._asdict(),
            **({"problem": trial.problem} if trial.problem else {"seconds": trial.seconds}),
        }
        for trial in trials
    ]
    return {**compare(work, trials[0].config), "trials": swept}


def warm_launch() -> Record:
    """Both sides allocate their result. The GPU is never the bottleneck at this size."""
    from kernels.triton_peers import matmul

    size = 128
    a, b = _product(size, size, size, torch.bfloat16)

    def triton() -> None:
        c = torch.empty((size, size), dtype=a.dtype, device=a.device)
        matmul[(1, 1)](a, b, c, size, size, size, size, 64, False, False)

    def seconds(run: Callable[[], object], calls: int = 200) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            run()
        return (time.perf_counter() - start) / calls

    rounds = [(seconds(lambda: nv.ops.matmul(a, b)), seconds(triton)) for _ in range(15)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    return {"microseconds": round(ours * 1e6, 1), "ratios": {"Triton": theirs / ours}}


def graphs() -> Record:
    """Each op gives the same bits under `torch.compile`, and in a CUDA graph on new contents."""
    for work in (fused(512, 512, 256), bf16(16, 256, 8192), attention(1, 512, True)):
        run = functools.partial(work.ours, None)
        assert torch.equal(run(), torch.compile(run, fullgraph=True)())
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            captured = run()
        work.arrays[0].mul_(0.5)
        graph.replay()
        assert torch.equal(captured, run())
    return {}
