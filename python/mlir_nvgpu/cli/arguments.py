"""A function's arguments from the command line and .npy files, and its outputs back to files."""

import hashlib
import io
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from mlir_nvgpu.arrays.array import as_array
from mlir_nvgpu.arrays.dtypes import dtype_of, dtypes_of
from mlir_nvgpu.arrays.types import MemRefType, ScalarType
from mlir_nvgpu.cli.outputs import check_writable
from mlir_nvgpu.launch.signature import Signature

_OUTPUT = re.compile(rf"(.+)=(zeros)(?::(.*))?|(.+?\.npy|{os.devnull})=(.+)")


class _File(NamedTuple):
    name: str
    array: NDArray[Any]
    source: str | None  # the real path of what was read, or None for zeros
    digest: bytes | None  # of an input, which must stay as it is; None for an output


class Arguments:
    """`values` are what `words` stand for. A file that is named twice is one array."""

    def __init__(self, signature: Signature, words: Sequence[str]) -> None:
        wanted = len(signature.parameters)
        if len(words) != wanted:
            raise ValueError(
                f"@{signature} takes {wanted} argument{'s' * (wanted != 1)}, not {len(words)}; "
                "give a number for each scalar, and FILE.npy or FILE.npy=zeros for each array"
            )
        self._files: dict[str, _File] = {}
        self.values = []
        for position, (kind, word) in enumerate(zip(signature.parameters, words, strict=True)):
            try:
                self.values.append(
                    _scalar(kind, word) if isinstance(kind, ScalarType) else self._array(kind, word)
                )
            except (OverflowError, TypeError, ValueError) as error:
                raise ValueError(
                    f"argument {position} of {signature.name}, {word.strip()}: {error}"
                ) from None

    def outputs(self, results: Sequence[object]) -> list[tuple[str, NDArray[Any]]]:
        """With the names of their files. Raises if a change is neither there nor in `results`."""
        for name, array, _, digest in self._files.values():
            is_result = any(array is each for each in results)
            if digest and not is_result and _digest(array) != digest:
                raise ValueError(
                    f"the function changed {name}, which is only an input, so nothing is written; "
                    f"pass OUT.npy={name} to keep the change, or {os.devnull}={name} to drop it"
                )
        files = self._files.values()
        return [
            (name, array) for name, array, _, digest in files if not digest and name != os.devnull
        ]

    def _array(self, kind: MemRefType, word: str) -> NDArray[Any]:
        output = _OUTPUT.fullmatch(word)
        name, start = (output[1] or output[4], output[5]) if output else (word, word)
        source = start and os.path.realpath(start)
        key = f"{name}={len(self._files)}" if name == os.devnull else os.path.realpath(name)
        if output:
            check_writable(name)
        if (file := self._files.get(key)) is None:
            if output and not start:
                array = np.zeros(_shape(kind, output[3]), dtype_of(kind.element))
            else:
                array = _typed(kind, _load(start))
            array = _laid_out(kind, array)
            file = _File(name, array, source, None if output else _digest(array))
        elif output and (not source or source != file.source):
            raise ValueError("the file is an earlier argument too")
        self._files[key] = file._replace(digest=None) if output else file
        kind.describe(as_array(file.array))
        return file.array


def as_npy(array: NDArray[Any]) -> bytes:
    """The format has no names for bf16 and fp8, so their elements are stored as raw bytes."""
    stored = array.view(f"V{array.itemsize}") if _is_foreign(array.dtype) else array
    npy.write_array(file := io.BytesIO(), stored, allow_pickle=False)
    return file.getvalue()


def _is_foreign(dtype: np.dtype[Any]) -> bool:
    return dtype.type.__module__ != "numpy"


def _load(name: str) -> NDArray[Any]:
    contents = Path(name).read_bytes()
    if not contents.startswith(npy.MAGIC_PREFIX):
        raise ValueError("it is not a .npy file; write one with numpy.save")
    # NumPy saves float8_e5m2 under a name that it cannot read.
    if contents.startswith(b"{'descr': '<f1'", 10):
        contents = contents.replace(b"'<f1'", b"'|V1'", 1)
    array: NDArray[Any] = npy.read_array(io.BytesIO(contents), allow_pickle=False)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _typed(kind: MemRefType, array: NDArray[Any]) -> NDArray[Any]:
    dtype = dtype_of(kind.element)
    if _is_foreign(dtype) and array.dtype == f"V{dtype.itemsize}":
        return array.view(dtype)
    if array.dtype not in dtypes_of(kind.element):
        spelling = f"{dtype.type.__module__}.{dtype}"
        raise TypeError(f"it holds {array.dtype}, but {kind} needs {spelling}; save it as that")
    return array


def _laid_out(kind: MemRefType, array: NDArray[Any]) -> NDArray[Any]:
    """A file holds only values, so the type says which axis is innermost."""
    strides = kind.strides or ()
    if len(strides) != array.ndim or 1 not in strides or strides[-1] == 1:
        return np.asarray(array, order="C")
    axis = strides.index(1)
    return np.moveaxis(np.moveaxis(array, axis, -1).copy(), -1, axis)


def _shape(kind: MemRefType, text: str | None) -> tuple[int, ...]:
    if text is None and kind.shape is not None and None not in kind.shape:
        return cast(tuple[int, ...], kind.shape)
    if text is None or not re.fullmatch(r"\d+(x\d+)*", text):
        raise ValueError(f"give the sizes of {kind}, as in FILE.npy=zeros:256x512")
    return tuple(map(int, text.split("x")))


def _scalar(kind: ScalarType, word: str) -> object:
    value: object
    if word.lower().endswith(".npy"):
        array = _load(word)
        if array.size != 1:
            raise ValueError(f"{kind} takes one number, not an array of shape {array.shape}")
        value = (array.view(kind.dtype) if array.dtype.kind == "V" else array).reshape(())[()]
    elif kind.name == "i1" and word.lower() in ("true", "false"):
        value = word.lower() == "true"
    else:
        try:
            value = float(word) if kind.is_float else int(word, 16 if "x" in word.lower() else 10)
        except ValueError:
            raise ValueError(f"expected a value of {kind}") from None
    kind.from_python(value)
    return value


def _digest(array: NDArray[Any]) -> bytes:
    return hashlib.sha256(array.ravel("K").view(np.uint8).data).digest()
