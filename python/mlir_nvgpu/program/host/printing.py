"""`vector.print`, `printMemref*` and the clocks, in the formats of MLIR's runner utilities."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlir_nvgpu.arrays.dtypes import dtype_of
from mlir_nvgpu.devices import console
from mlir_nvgpu.devices.staging import download
from mlir_nvgpu.program.host.runtime import (
    HostCall,
    RuntimeFunction,
    read_memref,
    read_string,
    read_words,
)

_SUFFIXES = {
    **{name.upper(): name for name in ("i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64")},
    "Ind": "index",
    "C32": "complex<f32>",
    "C64": "complex<f64>",
}
_MAX_RANK_IN_NAME = 4


def _number(value: Any) -> str:
    if isinstance(value, int | np.integer):
        return str(value)
    if isinstance(value, np.complexfloating):
        return f"({_number(value.real)},{_number(value.imag)})"
    real = float(value)
    return "-nan" if math.isnan(real) and math.copysign(1, real) < 0 else f"{real:g}"


def _nested(array: NDArray[Any], rank: int) -> str:
    if array.ndim <= 1:
        return "[" + ("," + " " * (rank + 1)).join(map(_number, array.reshape(-1))) + "]"
    separator = ", \n" + " " * (rank - array.ndim + 1)
    return "[" + separator.join(_nested(row, rank) for row in array) + "]"


def _print_memref(call: HostCall, title: str, element: str, rank: int, descriptor: int) -> None:
    dtype = dtype_of(element)
    memref = read_memref(rank, descriptor, dtype.itemsize)
    values = download(call.queue, memref, dtype)
    console.write(
        f"{title} base@ = {memref.base:#x} rank = {values.ndim} offset = {memref.offset} "
        f"sizes = {list(memref.sizes)} strides = {list(memref.strides)} data = \n"
        f"{_nested(values, values.ndim)}\n"
    )


def _memref_printers(suffix: str, element: str) -> dict[str, RuntimeFunction]:
    def unranked(call: HostCall, rank: int, descriptor: int) -> None:
        _print_memref(call, "Unranked Memref", element, rank, descriptor)

    def unranked_by_pointer(call: HostCall, address: int) -> None:
        unranked(call, *read_words(address, 2))

    def ranked(rank: int, call: HostCall, descriptor: int) -> None:
        _print_memref(call, "Memref", element, rank, descriptor)

    return {
        f"printMemref{suffix}": RuntimeFunction("void (i64, ptr)", unranked),
        f"_mlir_ciface_printMemref{suffix}": RuntimeFunction("void (ptr)", unranked_by_pointer),
        **{
            f"_mlir_ciface_printMemref{rank}d{suffix}": RuntimeFunction(
                "void (ptr)", partial(ranked, rank)
            )
            for rank in range(_MAX_RANK_IN_NAME + 1)
        },
    }


def _printer(parameters: str, text: Callable[..., str]) -> RuntimeFunction:
    return RuntimeFunction(f"void ({parameters})", lambda call, *args: console.write(text(*args)))


def _from_bits(name: str, bits: int) -> str:
    return _number(np.uint16(bits).view(dtype_of(name)))


FUNCTIONS = {
    "printI64": _printer("i64", str),
    "printU64": _printer("i64", lambda value: str(value % 2**64)),
    "printF16": _printer("i16", partial(_from_bits, "f16")),
    "printBF16": _printer("i16", partial(_from_bits, "bf16")),
    "printF32": _printer("f32", _number),
    "printF64": _printer("f64", _number),
    "printString": _printer("ptr", read_string),
    "printOpen": _printer("", lambda: "( "),
    "printClose": _printer("", lambda: " )"),
    "printComma": _printer("", lambda: ", "),
    "printNewline": _printer("", lambda: "\n"),
    "rtclock": RuntimeFunction("f64 ()", lambda call: time.perf_counter()),
    "_mlir_ciface_nanoTime": RuntimeFunction("i64 ()", lambda call: time.perf_counter_ns()),
    **{
        name: function
        for suffix, element in _SUFFIXES.items()
        for name, function in _memref_printers(suffix, element).items()
    },
}
