"""Wraps tile ops in a kernel, and runs it on the emulator with its checks on."""

import ml_dtypes
import mlir_nvgpu as nv
import numpy as np

from testing.emulation.witnesses import aligned

DTYPES = {
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
}
CONSTANTS = (0, 1, 2, 3, 4, 8, 16, 32, 64, 128)


def kernel(arguments, body, warps=4):
    """`@main`, with one block. `%c0`, `%c1` and so on are indices."""
    signature = ", ".join(f"%{name}: {kind}" for name, kind in arguments.items())
    constants = "\n".join(f"%c{n} = arith.constant {n} : index" for n in CONSTANTS)
    return f"""
    func.func @main({signature}) {{
      {constants}
      %threads = arith.constant {32 * warps} : index
      gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
                 threads(%thread, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) {{
        {body}
        gpu.terminator
      }}
      return
    }}"""


def build(source, arch="sm_80"):
    return nv.compile(source, arch=arch, device="emulator", profile=True)


def total(program):
    """The counts of the last launch of the latest call."""
    return program.profiles[-1].total


def small_integers(shape, element, seed=0):
    """Values whose sums and products are exact in every type."""
    values = np.random.default_rng([seed, *shape]).integers(-3, 4, shape)
    return aligned(values.astype(DTYPES[element]))
