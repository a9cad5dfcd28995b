"""Keys that are equal only for arguments that a call would treat alike, but for their addresses.

Reading the arguments is the largest part of a warm launch, so a reader is compiled for each list
of their types.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from mlir_nvgpu.arrays import pytorch
from mlir_nvgpu.arrays.array import (
    is_cupy_array,
    is_read_by_dlpack,
    is_torch_tensor,
    row_major_strides,
)
from mlir_nvgpu.launch.replay.scripts import Replay, Script, indent
from mlir_nvgpu.symbolic.symbols import ALIGNMENT_CLASS


class _Form(NamedTuple):
    """Expressions for an array `x#`."""

    has_no_key: str
    address: str
    shape: str
    strides: str
    rest: tuple[str, ...]


_TORCH = _Form(
    "not x#.is_cuda or x#.is_neg()",
    "x#.data_ptr()",
    "x#.shape",
    "x#.stride()",
    ("x#.dtype", "(gpu := x#.get_device())"),
)
_CUPY = _Form(
    "False",
    "x#.data.ptr",
    "x#.shape",
    "x#.strides",
    ("x#.dtype", "(cupy_gpu := x#.data.device_id)"),
)
_DLPACK = _Form("True", "0", "()", "()", ())
_INTERFACE = _Form("not (i# := {read}(x#))", "i#[0]", "i#[1]", "i#[2]", ("i#[3]",))


class Place(NamedTuple):
    """Where a key holds an array's layout."""

    shape: int
    strides: int
    counts_bytes: bool  # in its strides, and not elements
    names_gpu: bool  # whether the key says which GPU holds the array


class Reader:
    """For arguments of certain types. `key` and `run` take them, and any other settings.

    `key` gives MISSED for a call that has no key, such as one on an array of the host or one that
    PyTorch may be recording. Of a number a key has the value only if its position is in `by_value`.
    No two readers share a key. `family` gives the part of a key that is not a layout.

    `run` gives the result of the key's entry in `replays`. If there is none, `resize` gets the
    family, the key and what the entry would have got. Arguments of other types go to `otherwise`.
    """

    def __init__(
        self,
        kinds: Sequence[type],
        by_value: set[int],
        replays: Mapping[object, Replay],
        resize: Callable[..., Any],
        otherwise: Callable[..., Any],
    ) -> None:
        self.by_value = by_value
        self.places: dict[int, Place] = {}  # by the position of each array
        self._script = script = Script()
        self._reads: list[str] = []
        self._parts = [script.name(object()), "settings"]
        self._streams: dict[_Form, str] = {}
        for position, kind in enumerate(kinds):
            self._add(position, kind)
        if tensors := [f"x{at}" for at, kind in enumerate(kinds) if is_torch_tensor(kind)]:
            self._reads.append(f"if {pytorch.may_be_watched(tensors, script.name)}: return MISSED")
        parts = [*self._parts, *self._streams.values()]
        layouts = {index for place in self.places.values() for index in place[:2]}
        self.family = itemgetter(*(index for index in range(len(parts)) if index not in layouts))

        unpack = f"[{', '.join(f'x{position}' for position in range(len(kinds)))}] = arguments"
        reads = [*self._reads, f"key = ({', '.join(parts)})"]
        script.add(unpack, *reads, "return key")
        self.key = script.compile("arguments", "settings")

        tests = [f"type(x{position}) is {script.name(kind)}" for position, kind in enumerate(kinds)]
        call = ", ".join(["arguments", *(f"a{position}" for position in self.places)])
        script.add(f"if len(arguments) != {len(kinds)}: return MISSED", unpack)
        script.add(f"if not ({' and '.join(tests) or True}):")
        script.add(f" return {script.name(otherwise)}(arguments, settings)")
        script.add("try:", *indent([*reads, f"replay = {script.name(replays.get)}(key)"]))
        # The call in full says what is wrong with arguments that cannot be read.
        script.add("except Exception: return MISSED", f"if replay: return replay({call})")
        script.add(f"return {script.name(resize)}({script.name(self.family)}(key), key, {call})")
        self.run = script.compile("arguments", "settings")

    def _add(self, position: int, kind: type) -> None:
        if kind is type(None) or issubclass(kind, int | float | np.generic):
            if position in self.by_value:
                # Floats go by their bits, which tell 0.0 from -0.0.
                bits = ".tobytes()" if issubclass(kind, np.generic) else ".hex()"
                self._parts.append(f"x{position}{bits * issubclass(kind, float | np.generic)}")
            return
        name = self._script.name
        # A library is asked for its stream once, since a call on two GPUs is never replayed.
        if is_torch_tensor(kind):
            stream = getattr(sys.modules["torch"]._C, "_cuda_getCurrentRawStream", None)
            form, self._streams[_TORCH] = _TORCH, f"{name(stream)}(gpu)"
        elif is_cupy_array(kind):
            stream = sys.modules["cupy"].cuda.get_current_stream
            form, self._streams[_CUPY] = _CUPY, f"{name(stream)}(cupy_gpu).ptr"
        else:
            form = _DLPACK if is_read_by_dlpack(kind) else _INTERFACE
        index = len(self._parts)
        self.places[position] = Place(index, index + 1, form is not _TORCH, form is not _INTERFACE)
        test = form.has_no_key.format(read=name(_read_interface))
        reads = f"if {test}: return MISSED", f"a# = {form.address}"
        parts = form.shape, form.strides, f"a# & {ALIGNMENT_CLASS - 1}", *form.rest
        self._reads += [each.replace("#", str(position)) for each in reads]
        self._parts += [each.replace("#", str(position)) for each in parts]


def _read_interface(array: Any) -> tuple[object, ...] | None:
    interface = getattr(array, "__cuda_array_interface__", None)
    if interface is None or interface.get("mask") is not None:
        return None
    address, read_only = interface["data"]
    shape, typestr = tuple(interface["shape"]), interface["typestr"]
    strides = interface.get("strides") or row_major_strides(shape, int(typestr[2:]))
    rest = read_only, typestr, getattr(array, "dtype", None), interface.get("stream")
    return address, shape, tuple(strides), rest
