"""The names of the chips that code is compiled for."""

import re

from mlir_nvgpu._mlir_libs import _nvgpu
from mlir_nvgpu.errors import CompileError

ARCHITECTURES = tuple(_nvgpu.targets())
DEFAULT_ARCH = "sm_90a"


def usual_spelling(name: str) -> str:
    """Gives "sm_90a" for "SM_90A" and "90a"."""
    return re.sub(r"^(?=\d)", "sm_", str(name).lower())


def canonical_arch(name: str, *, allow_amd: bool = False) -> str:
    """The usual spelling of a target. Any other name is refused."""
    arch = usual_spelling(name)
    # The lowering for AMD's chips knows which of them it takes.
    is_amd = re.fullmatch(r"gfx[0-9a-f]+", arch)
    if is_amd and not allow_amd:
        raise CompileError(
            f"for {arch} the compiler only takes unscheduled kernels to LLVM IR; write that with "
            f"`nvgpu-compile --arch {arch} --emit llvm`, and pass it to llc"
        )
    if not is_amd and arch not in ARCHITECTURES:
        raise CompileError(f"unknown arch {name!r}; choose from {', '.join(ARCHITECTURES)}")
    return arch
