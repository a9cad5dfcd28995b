"""Compiles a peer as Triton's launcher would for its arguments, but with no GPU."""

from typing import Any

import numpy as np
import triton
from triton.backends.compiler import GPUTarget

from llm import peers
from llm.cases import Launch

_ELEMENTS = {
    "float16": "fp16",
    "bfloat16": "bf16",
    "float32": "fp32",
    "float8_e4m3fn": "fp8e4nv",
    "int32": "i32",
    "int64": "i64",
}


def compile_peer(launch: Launch, capability: int) -> Any:
    kernel, signature, constants, promises = getattr(peers, launch.kernel), {}, {}, {}
    for number, (name, value) in enumerate(zip(kernel.arg_names, launch.arguments, strict=True)):
        if value is None or kernel.params[number].is_constexpr:
            signature[name], constants[name] = "constexpr", value
        elif isinstance(value, float):
            signature[name] = "fp32"
        else:
            is_array = isinstance(value, np.ndarray)
            signature[name] = f"*{_ELEMENTS[value.dtype.name]}" if is_array else "i32"
            if is_array or value % 16 == 0:
                promises[number,] = [["tt.divisibility", 16]]
    return triton.compile(
        triton.compiler.ASTSource(kernel, signature, constants, promises),
        GPUTarget("cuda", capability, 32),
        {"num_warps": launch.warps, "num_stages": launch.stages},
    )
