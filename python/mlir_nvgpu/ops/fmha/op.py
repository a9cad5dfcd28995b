"""`ops.attention`: checks a call, and finds the kernel and the configurations for it."""

import math
import numbers
from typing import Any, NamedTuple

from mlir_nvgpu.arrays.array import Array
from mlir_nvgpu.arrays.dtypes import dtype_name, epsilon
from mlir_nvgpu.arrays.storage import Storage, stored_element
from mlir_nvgpu.ops.broadcasting import tidy_view
from mlir_nvgpu.ops.fmha.configs import WIDTHS, AttentionConfig, Shape, size_classes
from mlir_nvgpu.ops.op import Op
from mlir_nvgpu.ops.tasks import Operand, Task, View, fresh, viewed
from mlir_nvgpu.schedules import Target
from mlir_nvgpu.symbolic.symbols import pinned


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
        from mlir_nvgpu.lang.frontend.tracing import trace
        from mlir_nvgpu.lang.kinds import FLOAT32, Kind
        from mlir_nvgpu.ops.fmha.kernels import with_mma_sync, with_wgmma

        if config.cluster > 1 and (self.causal or config.persistent_blocks % config.cluster):
            raise ValueError(f"{config} has clusters whose blocks would need different keys")
        kernel: Any = with_wgmma if Target(arch).has("wgmma") else with_mma_sync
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
        width = min(width for width in WIDTHS if width >= size)
        first, second, third, last = (
            Storage.of(viewed(*p)) for p in zip(arrays, views, strict=True)
        )
        self.variant = AttentionVariant(first, second, third, last, width, bool(causal))

    @staticmethod
    def class_of(sizes: tuple[int, ...]) -> tuple[int, ...]:
        heads, queries, keys = size_classes(sizes[0] * sizes[1], *sizes[3:5])
        return heads, 1, 1, queries, keys

    @staticmethod
    def rank(
        variant: AttentionVariant, sizes: tuple[int, ...], target: Target, multiprocessors: int
    ) -> list[AttentionConfig]:
        element = stored_element(variant.q.dtype)
        if not target.tensor_units(element, element, "f32"):
            raise ValueError(
                f"{target.arch} has no tensor cores for attention on {variant.q.dtype}"
            )
        classes = size_classes(sizes[0] * sizes[1], *sizes[3:5])
        return Shape(*classes, variant.width, variant.causal, target, multiprocessors).rank()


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
        f"the head size must be from 1 to {max(WIDTHS)}": 1 <= size <= max(WIDTHS),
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
