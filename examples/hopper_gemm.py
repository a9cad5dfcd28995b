"""Compiles hopper_gemm.mlir, a warp-specialised TMA + wgmma GEMM, and checks it against NumPy."""

from pathlib import Path

from support.gemm import Size, gemm_cases, show_gemm

ARCH = "sm_90a"
# Fewer K tiles than the ring's four stages, more of them, and edges that cut every tile.
SIZES = [Size(128, 256, 64), Size(256, 512, 704), Size(333, 328, 328)]


def source() -> Path:
    return Path(__file__).with_suffix(".mlir")


CASES = gemm_cases(source, ARCH, SIZES)

if __name__ == "__main__":
    show_gemm("Hopper GEMM", source(), ARCH, Size(500, 520, 1000))
