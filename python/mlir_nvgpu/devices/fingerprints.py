"""Keys that are equal only for arguments that a call would treat alike, but for their addresses.

Reading the arguments is the largest part of a warm launch, so a reader is compiled for each list
of their types.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mlir_nvgpu.devices.arrays import is_cupy_array, is_torch_tensor
from mlir_nvgpu.devices.scripts import Replay, Script, indent
from mlir_nvgpu.devices.symbols import ALIGNMENT_CLASS

# For an array `x#`: when it has no key, its address, and the rest of its key.
_TORCH = (
    "not x#.is_cuda or x#.is_neg()",
    "x#.data_ptr()",
    "x#.dtype, x#.shape, x#.stride(), (gpu := x#.get_device())",
)
_CUPY = "False", "x#.data.ptr", "x#.dtype, x#.shape, x#.strides, x#.data.device_id"
_DLPACK = "True", "0", "None"
_INTERFACE = "not (found# := {read}(x#))", "found#[0]", "found#[1]"


class Reader:
    """For arguments of certain types. Both of its functions take them, and any other settings.

    `key` gives MISSED for a call that has no key, such as one on an array of the host. Of a number
    a key has the value only if its position is in `by_value`. No two readers share a key.

    `run` gives the result of the key's entry in `replays`, or MISSED. It leaves arguments of other
    types to `otherwise`.
    """

    def __init__(
        self,
        kinds: Sequence[type],
        by_value: set[int],
        replays: Mapping[object, Replay],
        otherwise: Callable[..., Any],
    ) -> None:
        self.by_value = by_value
        script = Script()
        unpack = f"[{', '.join(f'x{position}' for position in range(len(kinds)))}] = arguments"
        reads, key, addresses = _write_key(script, kinds, by_value)
        script.add(unpack, *reads, f"return {key}")
        self.key = script.compile("arguments", "settings")
        tests = [f"type(x{position}) is {script.name(kind)}" for position, kind in enumerate(kinds)]
        # The call in full says what is wrong with arguments that cannot be read.
        script.add(f"if len(arguments) != {len(kinds)}: return MISSED", unpack)
        script.add(f"if not ({' and '.join(tests) or True}):")
        script.add(f" return {script.name(otherwise)}(arguments, settings)")
        script.add("try:", *indent([*reads, f"replay = {script.name(replays)}[{key}]"]))
        script.add("except Exception: return MISSED", f"return replay(arguments, {addresses})")
        self.run = script.compile("arguments", "settings")


def _write_key(
    script: Script, kinds: Sequence[type], by_value: set[int]
) -> tuple[list[str], str, str]:
    """The statements that read the arguments, the key, and the addresses of the arrays."""
    reads, parts, addresses, streams = [], [script.name(object()), "settings"], [], {}
    for position, kind in enumerate(kinds):
        if kind is type(None) or issubclass(kind, int | float | np.generic):
            if position in by_value:
                # Floats go by their bits, which tell 0.0 from -0.0.
                bits = ".tobytes()" if issubclass(kind, np.generic) else ".hex()"
                parts.append(f"x{position}{bits * issubclass(kind, float | np.generic)}")
            continue
        if is_torch_tensor(kind):
            # Asked only once, since a call on tensors of two GPUs is never replayed.
            stream = getattr(sys.modules["torch"]._C, "_cuda_getCurrentRawStream", None)
            forms, streams["torch"] = _TORCH, f"{script.name(stream)}(gpu)"
        elif is_cupy_array(kind):
            stream = sys.modules["cupy"].cuda.get_current_stream
            forms, streams["cupy"] = _CUPY, f"{script.name(stream)}().ptr"
        else:
            forms = _DLPACK if hasattr(kind, "__dlpack__") else _INTERFACE
        has_none, address, rest = (form.replace("#", str(position)) for form in forms)
        reads += [f"if {has_none.format(read=script.name(_read_interface))}: return MISSED"]
        reads += [f"a{position} = {address}"]
        parts.append(f"a{position} & {ALIGNMENT_CLASS - 1}, {rest}")
        addresses.append(f"a{position}")
    return reads, f"({', '.join([*parts, *streams.values()])})", ", ".join(addresses)


def names_its_gpu(array: object) -> bool:
    """Whether the key says which GPU holds the array."""
    return is_torch_tensor(type(array)) or is_cupy_array(type(array))


def _read_interface(array: Any) -> tuple[int, object] | None:
    interface = getattr(array, "__cuda_array_interface__", None)
    if interface is None or interface.get("mask") is not None:
        return None
    address, read_only = interface["data"]
    layout = tuple(interface["shape"]), tuple(interface.get("strides") or ())
    dtype = interface["typestr"], getattr(array, "dtype", None)
    return address, (read_only, dtype, layout, interface.get("stream"))
