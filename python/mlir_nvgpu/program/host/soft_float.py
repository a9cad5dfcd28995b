"""The 16-bit float conversions that LLVM calls where the CPU has no instruction.

They belong to a C compiler's support library, which the process need not have. On x86-64 a 16-bit
float travels in the low bits of a vector register, so it is declared as the f32 with those bits.
"""

from functools import partial

import numpy as np

from mlir_nvgpu.devices.dtypes import dtype_of
from mlir_nvgpu.program.host.runtime import HostCall, RuntimeFunction


def _narrow(element: str, call: HostCall, value: float) -> float:
    with np.errstate(all="ignore"):
        bits = np.float64(value).astype(dtype_of(element)).view(np.uint16)
    return float(np.uint32(bits).view(np.float32))


def _widen_f16(call: HostCall, register: float) -> float:
    bits = np.float32(register).view(np.uint32).astype(np.uint16)
    return float(bits.view(np.float16))


FUNCTIONS = {
    "__extendhfsf2": RuntimeFunction("f32 (f32)", _widen_f16),
    "__truncsfhf2": RuntimeFunction("f32 (f32)", partial(_narrow, "f16")),
    "__truncdfhf2": RuntimeFunction("f32 (f64)", partial(_narrow, "f16")),
    "__truncsfbf2": RuntimeFunction("f32 (f32)", partial(_narrow, "bf16")),
    "__truncdfbf2": RuntimeFunction("f32 (f64)", partial(_narrow, "bf16")),
}
