"""Compiles transformed_gemm.mlir, a plain GEMM with a script that schedules it, and checks it."""

from pathlib import Path

from support.gemm import Size, gemm_cases, show_gemm

ARCH = "sm_80"
# One step of K, fewer steps than stages, and more of them with edges that cut every tile.
SIZES = [Size(64, 64, 32), Size(128, 64, 96), Size(133, 200, 168)]


def source() -> Path:
    return Path(__file__).with_suffix(".mlir")


CASES = gemm_cases(source, ARCH, SIZES)

if __name__ == "__main__":
    show_gemm("Transformed GEMM", source(), ARCH, Size(250, 264, 520))
