"""`ops.attention`: checks a call, and finds the kernel and the configurations for it."""

import math
import numbers
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mlir_nvgpu.devices.arrays import Array
from mlir_nvgpu.devices.dtypes import dtype_name
from mlir_nvgpu.devices.storage import Storage
from mlir_nvgpu.devices.symbols import pinned
from mlir_nvgpu.ops.broadcasting import tidy_view
from mlir_nvgpu.ops.op import Op
from mlir_nvgpu.ops.tasks import Operand, Task, View, epsilon, fresh, viewed
from mlir_nvgpu.schedules import Target
from mlir_nvgpu.schedules.recipe import BARRIER_BYTES, TMA_STORE_BYTES

# Queries, keys and warps, by the padded head size. Each keeps its tiles in registers.
_WGMMA_TILES = {
    64: [(128, 192, 8), (128, 128, 8), (64, 128, 4)],
    128: [(128, 128, 8), (128, 176, 8), (128, 96, 8), (64, 128, 4)],
    256: [(128, 80, 8), (128, 64, 8), (64, 64, 4)],
}
_MMA_SYNC_TILES = {
    64: [(128, 64, 4), (64, 64, 4), (128, 128, 8)],
    128: [(128, 32, 4), (128, 64, 8), (64, 64, 4), (64, 32, 4)],
    256: [(128, 32, 8), (64, 32, 4), (64, 16, 4), (32, 16, 2)],
}
_LEAST_QUERIES = 32  # all tiles have a multiple of it


class AttentionConfig(NamedTuple):
    queries: int  # of a block
    keys: int  # of a step
    warps: int  # that multiply
    stages: int
    # The rest is for sm_90a.
    persistent_blocks: int = 0  # 0 is one block for each tile
    cluster: int = 1  # blocks that share their copies of the keys and values
    tma_store: bool = False
    query_stages: int = 1
    take_turns: bool = True  # ping-pong: the warpgroups use the tensor cores one after another
    overlap: bool = True  # whether a softmax runs beside its own warpgroup's last product
    split_blocks: int = 0  # the keys are shared out so that about so many blocks run
    early: bool = False  # programmatic dependent launch
    prefetch: int = 0
    poly: int = 0


class Attention(Op):
    name = "attention"
    operand_names = ("q", "k", "v")
    setting_names = ("causal", "scale")
    config_type = AttentionConfig

    def __call__(
        self,
        q: Any,
        k: Any,
        v: Any,
        causal: bool = False,
        *,
        scale: float | None = None,
        config: AttentionConfig | None = None,
    ) -> Any:
        """`softmax(q @ k.mT * scale) @ v`, for arrays of (batch, heads, sequence, head size).

        `k` and `v` may have fewer heads, each of which serves a run of those of `q`. With `causal`,
        query i sees keys 0 to i. `scale` is by default 1 / sqrt(head size).
        """
        return self._call((q, k, v), (causal, scale), config)

    def _task(self, operands: dict[str, Operand], *settings: Any) -> Task:
        return _AttentionTask(operands, *settings)


class AttentionVariant(NamedTuple):
    q: Storage
    k: Storage
    v: Storage
    out: Storage
    width: int
    causal: bool

    @property
    def parameter_names(self) -> tuple[str, ...]:
        return "q", "k", "v", "scale", "out"

    def source(self, config: AttentionConfig, arch: str) -> tuple[str, None]:
        # Imported here because a matmul, or a kernel that is in the cache, needs no tracing.
        from mlir_nvgpu.lang.kinds import FLOAT32, Kind
        from mlir_nvgpu.lang.tracing import trace
        from mlir_nvgpu.ops.attention_kernels import with_mma_sync, with_wgmma

        if config.cluster > 1 and (self.causal or config.persistent_blocks % config.cluster):
            raise ValueError(f"{config} has clusters whose blocks would need different keys")
        kernel: Any = with_wgmma if arch == "sm_90a" else with_mma_sync
        variables: dict[str, Any] = {
            "q": self.q,
            "k": self.k,
            "v": self.v,
            "scale": Kind(FLOAT32),
            "out": self.out,
        }
        constants = {"width": self.width, "causal": self.causal, "config": config}
        return trace(kernel, variables, constants, arch).mlir, None


class _AttentionTask(Task):
    variant: AttentionVariant

    def __init__(self, operands: dict[str, Operand], causal: bool, scale: float | None) -> None:
        q, k, v = arrays = [_checked(*each) for each in operands.items()]
        _check_together(q, k, v)
        batch, heads, queries, size = self.shape = q.shape
        scale = 1 / math.sqrt(pinned(size)) if scale is None else scale
        if causal not in (False, True):
            raise TypeError(f"causal is {causal!r}, but must be True or False")
        if not (isinstance(scale, numbers.Real) and 1e-30 < scale < 1e30):
            raise ValueError(f"scale is {scale!r}, but must be a positive and finite number")
        self.numbers = (scale * math.log2(math.e),)
        self.dtype, self.tolerance = q.dtype, 4 * epsilon(q.dtype)
        arrays.append(out := fresh(q.shape, q.dtype))
        views: list[View | None] = [tidy_view(each, *each[2:4]) for each in arrays]
        # Heads that share their keys can fill one tile, if nothing depends on a query's place.
        group, (_, head_step, row_step, _) = heads // k.shape[1], q.byte_strides
        if not causal and group > 1 and (queries == 1 or head_step == queries * row_step):
            views[0], views[3] = (_heads_as_rows(each, group) for each in (q, out))
            heads, queries = heads // group, queries * group
        self.views, self.sizes = views, (batch, heads, k.shape[1], queries, k.shape[2], size)
        width = min(width for width in _WGMMA_TILES if width >= size)
        first, second, third, last = (
            Storage.of(viewed(*p)) for p in zip(arrays, views, strict=True)
        )
        self.variant = AttentionVariant(first, second, third, last, width, bool(causal))

    @staticmethod
    def class_of(sizes: tuple[int, ...]) -> tuple[int, ...]:
        return sizes[0] * sizes[1], 1, 1, -(-sizes[3] // _LEAST_QUERIES) * _LEAST_QUERIES

    @staticmethod
    def rank(
        variant: AttentionVariant, sizes: tuple[int, ...], target: Target, multiprocessors: int
    ) -> list[AttentionConfig]:
        batch, heads, _, queries, *_ = sizes

        def cost(config: AttentionConfig) -> int:
            """Loading the keys and values costs a block about as much as 48 more queries."""
            tiles = batch * heads * math.ceil(queries / config.queries)
            return math.ceil(tiles / multiprocessors) * (config.queries + 48)

        return sorted(_configs(variant, target, multiprocessors), key=cost)


def _configs(
    variant: AttentionVariant, target: Target, multiprocessors: int
) -> Iterator[AttentionConfig]:
    width, causal, dtype = variant.width, variant.causal, variant.q.dtype
    if not target.supports("sm_75" if dtype == np.float16 else "sm_80"):
        raise ValueError(f"{target.arch} has no tensor cores for attention on {dtype}")
    is_hopper = target.supports("sm_90a")
    for stages in (2, 3):
        for queries, keys, warps in (_WGMMA_TILES if is_hopper else _MMA_SYNC_TILES)[width]:
            spare = target.shared_bytes - BARRIER_BYTES - 2 * width * (queries + 2 * stages * keys)
            config = AttentionConfig(queries, keys, warps, stages)
            # The widest tiles leave no registers for a causal mask, a cluster or a loop.
            if spare < 0 or (causal and keys in (80, 176)):
                continue
            config = config._replace(tma_store=is_hopper and spare >= TMA_STORE_BYTES)
            # Causal tiles differ in their work, which the GPU's own order of blocks evens out.
            if is_hopper and not causal and width < 256:
                yield config._replace(persistent_blocks=multiprocessors)
                if multiprocessors > 1 and keys != 176:
                    yield config._replace(persistent_blocks=multiprocessors // 2 * 2, cluster=2)
            yield config


def _checked(name: str, array: Operand) -> Array:
    if not isinstance(array, Array):
        raise TypeError(f"{name} must be an array")
    if dtype_name(array.dtype) not in ("float16", "bfloat16"):
        raise TypeError(f"{name} is {array.dtype}, but must be float16 or bfloat16")
    if len(array.shape) != 4:
        raise ValueError(
            f"{name} has the shape {array.shape}, but needs (batch, heads, sequence, head size)"
        )
    return array


def _check_together(q: Array, k: Array, v: Array) -> None:
    if not q.dtype == k.dtype == v.dtype:
        raise TypeError(f"q, k and v are {q.dtype}, {k.dtype} and {v.dtype}, but must be alike")
    (batch, heads, _, size), (_, shared_heads, keys, _) = q.shape, k.shape
    rules = {
        "k and v need one shape": k.shape == v.shape,
        "all need the same batch and head size": (batch, size) == k.shape[::3],
        "the heads of q must be a multiple of those of k": shared_heads
        and heads % shared_heads == 0,
        f"the head size must be from 1 to {max(_WGMMA_TILES)}": 1 <= size <= max(_WGMMA_TILES),
        "a softmax needs at least one key": keys > 0,
    }
    for rule, holds in rules.items():
        if not holds:
            raise ValueError(
                f"q, k and v have the shapes {q.shape}, {k.shape} and {v.shape}: {rule}"
            )


def _heads_as_rows(array: Array, group: int) -> View | None:
    batch, heads, queries, size = array.shape
    batch_step, head_step, row_step, step = array.byte_strides
    strides = batch_step, head_step * group, head_step if queries == 1 else row_step, step
    return tidy_view(array, (batch, heads // group, queries * group, size), strides)
