"""What the ready ops aim for on an H100 or H200."""

import statistics
from collections.abc import Iterator
from typing import Any, NamedTuple

_CUBES = [(size, size, size) for size in (2048, 4096, 8192)]
# N and K of the attention's input and output, and of the MLP's, in Llama 3 at 8B and 70B.
_LLAMA = [
    *[(6144, 4096), (4096, 4096), (28672, 4096), (4096, 14336)],
    *[(10240, 8192), (8192, 8192), (57344, 8192), (8192, 28672)],
]


class Target(NamedTuple):
    work: str  # a function of `on_gpu.py`
    sizes: list[tuple[int, ...]]
    ratios: dict[str, float]  # the geometric mean that is wanted against each peer
    least: float = 0.0  # for any one size


TARGETS = {
    "bf16 matmul": Target(
        "bf16", [*dict.fromkeys(_CUBES + [(4096, *each) for each in _LLAMA])], {"cuBLAS": 1.05}, 0.9
    ),
    "bf16 matmul of 16 rows": Target("bf16", [(16, *each) for each in _LLAMA[:4]], {"cuBLAS": 1.0}),
    "f32 matmul as tf32x3": Target("f32", [*_CUBES], {"cuBLAS": 2.0}),
    "matmul, bias, GELU, residual": Target(
        "fused", [(8192, 4096, k) for k in (256, 512, 1024)], {"PyTorch eager": 2.0}
    ),
    "fp8 matmul": Target("fp8", [*_CUBES], {"torch._scaled_mm": 1.05}),
    "attention, head 128": Target(
        "attention",
        [(16384 // n, n, causal) for n in (4096, 8192, 16384) for causal in (False, True)],
        {"cuDNN": 1.0, "flash": 1.8},
    ),
    "host time of a warm launch": Target("warm_launch", [()], {"Triton": 2.0}),
}


def summarize(results: list[dict[str, Any]]) -> Iterator[str]:
    """A table of the peer's time over ours. A target with a size missing counts as not met."""
    yield "| Work | Against | Target | Geometric mean | Least | Met |"
    yield "|---" * 6 + "|"
    for name, target in TARGETS.items():
        measured = [
            each["ratios"]
            for result in results
            if result.get("target") == name
            for each in result.get("measured", ())
        ]
        for peer, wanted in target.ratios.items():
            cells = "not measured | |"
            if ratios := [each[peer] for each in measured]:
                mean, is_whole = statistics.geometric_mean(ratios), len(ratios) == len(target.sizes)
                is_met = is_whole and mean >= wanted and min(ratios) >= target.least
                cells = f"{mean:.2f} | {min(ratios):.2f} | {'yes' if is_met else 'no'}"
            yield f"| {name} | {peer} | {wanted} | {cells} |"
