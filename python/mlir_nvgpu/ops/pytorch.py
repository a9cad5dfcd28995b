"""Importing this module registers the ops with PyTorch, as `torch.ops.mlir_nvgpu.*`."""

import ast
import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mlir_nvgpu import ops
from mlir_nvgpu.arrays.dtypes import as_dtype
from mlir_nvgpu.arrays.pytorch import is_in_forward_mode
from mlir_nvgpu.ops.gemm.op import default_dtype
from mlir_nvgpu.ops.op import Op
from mlir_nvgpu.ops.tasks import Config
from mlir_nvgpu.program.options import Options


def call(name: str, options: Options, values: Any, settings: Any, config: Config) -> Tensor:
    """Runs an op through PyTorch's dispatcher. `torch.compile` traces this function."""
    first = values[0]
    real = torch.float64 if first.dtype == torch.float64 else torch.float32
    tensors = [
        first.new_full((), value, dtype=real if isinstance(value, float) else torch.int32)
        if isinstance(value, int | float)
        else value
        for value in values
    ]
    # A graph holds only plain values, so the options and the config travel as text.
    chosen = options.arch, options.device, options.check, options.exact
    choices = repr((chosen, None if config is None else tuple(config)))
    return getattr(torch.ops.mlir_nvgpu, name)(*tensors, *settings, choices)


def _run(op: Op, choices: str, values: tuple[Any, ...], settings: tuple[Any, ...]) -> Tensor:
    # PyTorch hides tangents from a custom op, and gives its result none.
    if is_in_forward_mode():
        raise NotImplementedError(
            f"{op.name} has no forward-mode derivative; call it in a torch.autograd.Function that "
            "has a jvp"
        )
    op, config = _configured(op, choices)
    return op.run(values, settings, config)


@functools.cache
def _configured(op: Op, choices: str) -> tuple[Op, Config]:
    if not choices:
        return op, None
    (arch, device, check, exact), config = ast.literal_eval(choices)
    chosen = op.options(arch=arch, device=device, check=check, exact=exact)
    return chosen, config and op.config_type(*config)


@torch.library.custom_op("mlir_nvgpu::matmul", mutates_args=())
def matmul(
    a: Tensor,
    b: Tensor,
    scale_a: Tensor | None = None,
    scale_b: Tensor | None = None,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    activation: str | None = None,
    dtype: torch.dtype | None = None,
    tf32: bool = False,
    fast_sums: bool = False,
    choices: str = "",
) -> Tensor:
    values = a, b, scale_a, scale_b, bias, residual
    return _run(ops.matmul, choices, values, (activation, dtype, tf32, fast_sums))


@matmul.register_fake
def _matmul_result(
    a: Tensor,
    b: Tensor,
    scale_a: Tensor | None = None,
    scale_b: Tensor | None = None,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    activation: str | None = None,
    dtype: torch.dtype | None = None,
    *unused: object,
) -> Tensor:
    torch._check(min(a.ndim, b.ndim) >= 2, lambda: "a and b need two axes or more")
    torch._check(a.shape[-1] == b.shape[-2], lambda: "a needs as many columns as b has rows")
    if dtype is None:
        tensors = (each for each in (a, b, scale_a, scale_b, bias, residual) if each is not None)
        chosen: np.dtype[Any] = default_dtype(
            [as_dtype(each.dtype) for each in tensors], activation
        )
        dtype = getattr(torch, chosen.name)
    batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return a.new_empty((*batch, a.shape[-2], b.shape[-1]), dtype=dtype)


@torch.library.custom_op("mlir_nvgpu::attention", mutates_args=())
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    causal: bool = False,
    scale: float | None = None,
    choices: str = "",
) -> Tensor:
    return _run(ops.attention, choices, (q, k, v), (causal, scale))


@attention.register_fake
def _attention_result(q: Tensor, *unused: object) -> Tensor:
    return q.new_empty(q.shape)
