"""Tells PyTorch what a call does to its tensors, which neither autograd nor a tracer can see.

Nothing here imports PyTorch: a caller who has a tensor has done that.
"""

import functools
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from mlir_nvgpu.arrays.array import is_torch_tensor


def tensors_among(arguments: Iterable[Any]) -> dict[int, Any]:
    return {at: each for at, each in enumerate(arguments) if is_torch_tensor(type(each))}


def is_traced() -> bool:
    """Whether PyTorch is making a graph of its ops, or only feigns them."""
    torch = sys.modules["torch"]
    if not torch.utils._python_dispatch._is_in_torch_dispatch_mode:
        return bool(torch._C._is_tracing())
    from torch.fx.experimental.proxy_tensor import get_proxy_mode

    return bool(torch._C._is_tracing() or get_proxy_mode() or torch._guards.active_fake_mode())


def needing_gradients(tensors: Iterable[Any]) -> list[Any]:
    return [
        each for each in tensors if each.requires_grad and sys.modules["torch"].is_grad_enabled()
    ]


def is_in_forward_mode() -> bool:
    return bool(sys.modules["torch"].autograd.forward_ad._current_level >= 0)


def unwatched_stream() -> Callable[[int], int | None]:
    """From a GPU to its current stream, or to None if forward mode or a tracer may be on."""
    torch = sys.modules["torch"]
    forward, dispatch = torch.autograd.forward_ad, torch.utils._python_dispatch
    is_tracing = torch._C._is_tracing
    current: Callable[[int], int] = torch._C._cuda_getCurrentRawStream

    def stream(gpu: int) -> int | None:
        if forward._current_level >= 0 or dispatch._is_in_torch_dispatch_mode or is_tracing():
            return None
        return current(gpu)

    return stream


def version_bumper() -> Callable[[Sequence[Any]], None]:
    """Marks tensors as changed in place, so that a backward pass that saved them raises."""
    bump: Callable[[Sequence[Any]], None] = sys.modules["torch"]._C._increment_version
    return bump


def refuse_tangents(tensors: Mapping[int, Any], name: Callable[[int], str]) -> None:
    if tensors and is_in_forward_mode():
        unpack = sys.modules["torch"].autograd.forward_ad.unpack_dual
        for position, tensor in tensors.items():
            if unpack(tensor).tangent is not None:
                raise NotImplementedError(
                    f"{name(position)} has a forward-mode tangent, which the call would drop; "
                    "detach it, or make the call in a torch.autograd.Function that has a jvp"
                )


class Witness:
    """Of one call. What it writes or returns gets a gradient function that raises."""

    def __init__(self, callee: str, arguments: Iterable[Any], name: Callable[[int], str]) -> None:
        self._callee = callee
        self.tensors = tensors_among(arguments)
        if self.tensors and is_traced():
            raise RuntimeError(
                f"PyTorch is tracing, but its graph would leave out the call of {callee}; "
                "wrap the call in a torch.library.custom_op"
            )
        refuse_tangents(self.tensors, name)
        self._sources = needing_gradients(self.tensors.values())

    def will_write(self, positions: Iterable[int]) -> None:
        if written := [self.tensors[at] for at in positions if at in self.tensors]:
            self.has_made(written)
            version_bumper()(written)

    def has_made(self, values: Iterable[Any]) -> None:
        for tensor in tensors_among(values).values() if self._sources else ():
            if tensor.is_floating_point() or tensor.is_complex():
                # One at a time, as a function that changes a view may have no other result.
                _no_gradient().apply(tensor, self._callee, *self._sources)


@functools.cache
def _no_gradient() -> Any:
    from torch.autograd import Function

    class NoGradient(Function):
        @staticmethod
        def forward(context: Any, tensor: Any, callee: str, *sources: Any) -> Any:
            context.callee = callee
            context.mark_dirty(tensor)
            return tensor

        @staticmethod
        def backward(context: Any, *gradients: Any) -> Any:
            raise RuntimeError(
                f"{context.callee} has no backward pass; call it in a torch.autograd.Function "
                "that has one, or detach its arguments"
            )

    return NoGradient
