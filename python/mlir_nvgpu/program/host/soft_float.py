"""The 16-bit float conversions that LLVM calls where the CPU has no instruction.

They belong to a C compiler's support library, which the process need not have. On x86-64 a 16-bit
float travels in the low bits of a vector register, so it is declared as the f32 with those bits.
"""

from functools import partial
from typing import Any

import ml_dtypes
import numpy as np

from mlir_nvgpu.program.host.runtime import HostCall, RuntimeFunction


def _narrow(dtype: Any, call: HostCall, value: float) -> float:
    with np.errstate(all="ignore"):
        bits = np.float64(value).astype(dtype).view(np.uint16)
    return float(np.uint32(bits).view(np.float32))


def _widen_f16(call: HostCall, register: float) -> float:
    bits = np.float32(register).view(np.uint32).astype(np.uint16)
    return float(bits.view(np.float16))


FUNCTIONS = {
    "__extendhfsf2": RuntimeFunction("f32 (f32)", _widen_f16),
    "__truncsfhf2": RuntimeFunction("f32 (f32)", partial(_narrow, np.float16)),
    "__truncdfhf2": RuntimeFunction("f32 (f64)", partial(_narrow, np.float16)),
    "__truncsfbf2": RuntimeFunction("f32 (f32)", partial(_narrow, ml_dtypes.bfloat16)),
    "__truncdfbf2": RuntimeFunction("f32 (f64)", partial(_narrow, ml_dtypes.bfloat16)),
}
