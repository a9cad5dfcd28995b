"""Each of these libraries has its own copy of LLVM or MLIR, or its own view of CUDA."""

from importlib.util import find_spec

import pytest

# A part that imports its library and a part that makes it work, given the size `n`.
OURS = """
import numpy as np
import mlir_nvgpu as nv
import mlir_nvgpu.execution_engine

def ours(n):
    a, b = np.random.default_rng(n).integers(-3, 4, (2, n, n)).astype(np.float16)
    assert (nv.ops.matmul(a, b) == a @ b).all()
"""
THEIRS = {
    "torch": """
import torch

def theirs(n):
    assert torch.ones(n, n).matmul(torch.ones(n)).sum() == n * n
""",
    "jax": """
import jax

def theirs(n):
    assert jax.jit(lambda x: (x @ x).sum())(jax.numpy.ones((n, n))) == n**3
""",
    "triton": """
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

@triton.jit
def fill(out, n: tl.constexpr):
    tl.store(out + tl.arange(0, n), 1.0)

def theirs(n):
    source = triton.compiler.ASTSource(fill, {"out": "*fp32", "n": "constexpr"}, {"n": n})
    assert "st.global" in triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm["ptx"]
""",
}


@pytest.mark.parametrize("first", ["ours", "theirs"])
@pytest.mark.parametrize("library", THEIRS)
def test_both_compile_and_run_in_one_process(library, first, run, tmp_path):
    if find_spec(library) is None:
        pytest.skip(f"needs {library}")
    parts = [f"{OURS}\nours(32)", f"{THEIRS[library]}\ntheirs(32)"]
    script = [*(parts if first == "ours" else parts[::-1]), "ours(64); theirs(64); print('done')"]
    (tmp_path / "both.py").write_text("\n".join(script))
    caches = {"MLIR_NVGPU_CACHE_DIR": "", "TRITON_CACHE_DIR": str(tmp_path)}
    assert run("python", "both.py", **caches) == "done\n"
