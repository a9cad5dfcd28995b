"""The Hopper GEMM on clusters of two blocks, which load each tile of B once and multicast it."""

import hopper_gemm_builder
from support.gemm import Size, gemm_cases, show_gemm

ARCH = "sm_90a"
# The second size leaves one block of its last cluster wholly outside C.
SIZES = [Size(256, 256, 128), Size(333, 328, 584)]


def source() -> str:
    return hopper_gemm_builder.source(cluster=2)


CASES = gemm_cases(source, ARCH, SIZES)

if __name__ == "__main__":
    show_gemm("Hopper GEMM on clusters", source(), ARCH, SIZES[-1])
