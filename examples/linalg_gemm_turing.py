"""Compiles linalg_gemm.mlir with the default schedule for Turing, and checks it."""

from linalg_gemm import SIZES, schedule, source
from support.gemm import Size, gemm_cases, show_gemm

ARCH = "sm_75"
CASES = gemm_cases(source, ARCH, SIZES, schedule)

if __name__ == "__main__":
    show_gemm("linalg GEMM", source(), ARCH, Size(250, 264, 520), schedule)
