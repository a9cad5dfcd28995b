"""Calls of the ready ops, each with PyTorch's way to the same result, on random data."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import mlir_nvgpu as nv
import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

DEVICE = "cuda"


class Work(NamedTuple):
    op: Any
    inputs: tuple[torch.Tensor, ...]
    # The op's arguments and keywords, from the inputs.
    arrange: Callable[..., tuple[tuple[Any, ...], dict[str, Any]]]
    peers: Mapping[str, Callable[..., torch.Tensor]]
    flops: float
    tolerance: float  # as a share of the largest element

    def ours(self, config: Any, *inputs: torch.Tensor) -> torch.Tensor:
        arguments, keywords = self.arrange(*inputs)
        return self.op(*arguments, **keywords, config=config)

    def candidates(self) -> list[Any]:
        arguments, keywords = self.arrange(*self.inputs)
        return list(self.op.candidates(*arguments, **keywords))


def _random(*shape: int, dtype: torch.dtype = torch.bfloat16, scale: float = 1) -> torch.Tensor:
    return (torch.randn(shape, device=DEVICE) * scale).to(dtype)


def _product(m: int, n: int, k: int, dtype: torch.dtype) -> tuple[torch.Tensor, torch.Tensor]:
    """B lies as the weight of a linear layer does."""
    return _random(m, k, dtype=dtype, scale=k**-0.25), _random(n, k, dtype=dtype, scale=k**-0.25).T


def _plain(m: int, n: int, k: int, dtype: torch.dtype, tolerance: float) -> Work:
    inputs, peers = _product(m, n, k, dtype), {"cuBLAS": torch.mm}
    return Work(nv.ops.matmul, inputs, lambda *ab: (ab, {}), peers, 2 * m * n * k, tolerance)


def bf16(m: int, n: int, k: int) -> Work:
    return _plain(m, n, k, torch.bfloat16, 2**-6)


def f32(m: int, n: int, k: int) -> Work:
    torch.set_float32_matmul_precision("highest")
    return _plain(m, n, k, torch.float32, 2e-5)


def fused(m: int, n: int, k: int) -> Work:
    def arrange(a: Any, b: Any, bias: Any, residual: Any) -> Any:
        return (a, b), {"bias": bias, "activation": "gelu", "residual": residual}

    def eager(a: Any, b: Any, bias: Any, residual: Any) -> torch.Tensor:
        return functional.gelu(torch.addmm(bias, a, b)) + residual

    inputs = *_product(m, n, k, torch.bfloat16), _random(n), _random(m, n)
    return Work(nv.ops.matmul, inputs, arrange, {"PyTorch eager": eager}, 2 * m * n * k, 2**-6)


def fp8(m: int, n: int, k: int) -> Work:
    scales = {
        "scale_a": torch.tensor(0.5, device=DEVICE),
        "scale_b": torch.tensor(3.0, device=DEVICE),
    }
    scaled = functools.partial(torch._scaled_mm, **scales, out_dtype=torch.bfloat16)
    inputs, peers = _product(m, n, k, torch.float8_e4m3fn), {"torch._scaled_mm": scaled}
    return Work(nv.ops.matmul, inputs, lambda *ab: (ab, scales), peers, 2 * m * n * k, 2**-6)


def attention(
    batch: int, heads: int, length: int, size: int, causal: bool, shared: int = 0, queries: int = 0
) -> Work:
    """By default there are as many `shared` heads as heads, and as many queries as keys."""
    shared, queries = shared or heads, queries or length
    keys, values = (_random(batch, shared, length, size) for _ in "kv")

    def cudnn(*qkv: torch.Tensor) -> torch.Tensor:
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            options = {"is_causal": bool(causal), "enable_gqa": shared != heads}
            return functional.scaled_dot_product_attention(*qkv, **options)

    def arrange(*qkv: torch.Tensor) -> Any:
        return qkv, {"causal": bool(causal)}

    inputs = _random(batch, heads, queries, size), keys, values
    flops = 4 * batch * heads * queries * length * size / (1 + causal)
    return Work(nv.ops.attention, inputs, arrange, {"cuDNN": cudnn}, flops, 2**-5)
