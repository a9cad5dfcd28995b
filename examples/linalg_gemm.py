"""Compiles linalg_gemm.mlir with the default schedule, and checks it for three chips."""

from pathlib import Path

import mlir_nvgpu as nv
from support.gemm import Size, gemm_cases, show_gemm

ARCH = "sm_90a"
# Fewer steps of K than stages, more of them, and rows that must be repacked.
SIZES = [Size(128, 256, 64), Size(200, 264, 456), Size(129, 17, 131)]
schedule = nv.schedules.matmul()


def source() -> Path:
    return Path(__file__).with_suffix(".mlir")


CASES = {
    f"{size} on {arch}": case
    for arch in (ARCH, "sm_75", "sm_80")
    for size, case in gemm_cases(source, arch, SIZES, schedule).items()
}

if __name__ == "__main__":
    show_gemm("linalg GEMM", source(), ARCH, Size(250, 264, 520), schedule)
