"""The routines that LLVM calls, undeclared, where the CPU has no instruction.

Most come from libgcc. Its older versions lack the 16-bit float conversions, so those are here. On
x86-64 such a float travels in the low bits of a vector register, as the f32 with those bits does.
"""

import ctypes
from functools import partial

import numpy as np

from mlir_nvgpu.arrays.dtypes import dtype_of
from mlir_nvgpu.program.host.runtime import HostCall, RuntimeFunction, callback_address

_FROM_LIBGCC = ("__powisf2", "__powidf2", "__divti3", "__udivti3", "__modti3", "__umodti3")


def _narrow(element: str, call: HostCall, value: float) -> float:
    with np.errstate(all="ignore"):
        bits = np.float64(value).astype(dtype_of(element)).view(np.uint16)
    return float(np.uint32(bits).view(np.float32))


def _widen_f16(call: HostCall, register: float) -> float:
    bits = np.float32(register).view(np.uint32).astype(np.uint16)
    return float(bits.view(np.float16))


_CONVERSIONS = {
    "__extendhfsf2": RuntimeFunction("f32 (f32)", _widen_f16),
    "__truncsfhf2": RuntimeFunction("f32 (f32)", partial(_narrow, "f16")),
    "__truncdfhf2": RuntimeFunction("f32 (f64)", partial(_narrow, "f16")),
    "__truncsfbf2": RuntimeFunction("f32 (f32)", partial(_narrow, "bf16")),
    "__truncdfbf2": RuntimeFunction("f32 (f64)", partial(_narrow, "bf16")),
}


def addresses() -> dict[str, ctypes.c_void_p]:
    libgcc = ctypes.CDLL("libgcc_s.so.1")
    return {
        **{name: ctypes.cast(libgcc[name], ctypes.c_void_p) for name in _FROM_LIBGCC},
        **{name: callback_address(function) for name, function in _CONVERSIONS.items()},
    }
