"""Each route agrees with NumPy on random kernels.

`CONTRACTION_ROUNDS=10` tries ten times as many, and has ptxas assemble each.
"""

import os
import zlib

import numpy as np
import pytest
from testing.random_contractions import Kernel
from testing.routes import NVGPU, RDNA3, RDNA3_HIGH, WMMA, Route

ROUNDS = int(os.environ.get("CONTRACTION_ROUNDS", "1"))
HALVES = [("f16", "f16", "f16"), ("f16", "f16", "f32")]
BYTES = [("i8", "i8", "i32"), ("u8", "u8", "i32"), ("u8", "i8", "i32"), ("i8", "u8", "i16")]
COMMON = [*HALVES, ("bf16", "bf16", "f32"), ("bf16", "bf16", "bf16"), *BYTES]
WIDE = [("f32", "f32", "f32"), ("f64", "f64", "f64")]
NARROW = [("f8E4M3FN", "f8E4M3FN", "f32"), ("f8E4M3FN", "f8E5M2", "f32")]
NARROW += [("f8E5M2", "f8E5M2", "f16"), ("i4", "i4", "i32"), ("u4", "i4", "i32")]
ROUTES = {
    "wmma": (WMMA, 2 * (COMMON + WIDE) + NARROW),
    "wmma-sm_70": (Route("arch=sm_70", "sm_70"), 2 * HALVES),
    "nvgpu": (NVGPU, 2 * (COMMON + WIDE + NARROW)),
    "nvgpu-sm_70": (Route("use-nvgpu arch=sm_70", "sm_70"), 2 * HALVES),
    "nvgpu-sm_75": (
        Route("use-nvgpu arch=sm_75", "sm_75"),
        [HALVES[1], BYTES[2], NARROW[0], NARROW[4]],
    ),
    "nvgpu-sm_90": (Route("use-nvgpu arch=sm_90", "sm_90"), 2 * WIDE[1:]),
    "rdna3": (RDNA3, [*COMMON, NARROW[1]]),
    "rdna3-high": (RDNA3_HIGH, 2 * [COMMON[0], COMMON[3]]),
}
CASES = [
    (name, turn * len(types) + number, each)
    for name, (_, types) in ROUTES.items()
    for turn in range(ROUNDS)
    for number, each in enumerate(types)
]


def make_kernel(name, number, types):
    return Kernel([zlib.crc32(name.encode()), number], types)


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case[0]}-{case[1]}-{'-'.join(case[2])}")
def test_it_agrees_with_numpy(case):
    route, kernel = ROUTES[case[0]][0], make_kernel(*case)
    program = route.compile(kernel.source("main"))
    program["main"](*kernel.arguments)
    np.testing.assert_array_equal(kernel.output.astype(np.float64), kernel.expected)
    assert route.ran_on_tensor_cores(program)
    assert ROUNDS == 1 or program.cubin


@pytest.mark.parametrize("name", ["wmma", "nvgpu"])
def test_the_kernels_have_every_feature(name):
    features = set().union(*(make_kernel(*case).features for case in CASES if case[0] == name))
    many = set().union(*(Kernel(seed, HALVES[1]).features for seed in range(200)))
    assert features == many
