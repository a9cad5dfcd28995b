"""Compiles ampere_gemm.mlir, a cp.async + ldmatrix + mma.sync GEMM, and checks it against NumPy."""

from pathlib import Path

from support.gemm import Size, gemm_cases, show_gemm

ARCH = "sm_80"
# Fewer K tiles than the ring's four stages, more of them, and edges that cut every tile.
SIZES = [Size(128, 128, 32), Size(256, 256, 352), Size(133, 200, 168)]


def source() -> Path:
    return Path(__file__).with_suffix(".mlir")


CASES = gemm_cases(source, ARCH, SIZES)

if __name__ == "__main__":
    show_gemm("Ampere GEMM", source(), ARCH, Size(250, 264, 520))
