import re
from functools import cache

import ampere_gemm
import hopper_gemm
import hopper_gemm_builder
import hopper_gemm_cluster
import mlir_nvgpu as nv
import numpy as np
import pytest
import transformed_gemm
from support.gemm import Size, check_gemm

HOPPER = [hopper_gemm, hopper_gemm_builder, hopper_gemm_cluster]
GEMMS = [*HOPPER, ampere_gemm]


def each(examples):
    return pytest.mark.parametrize("example", examples, ids=lambda example: example.__name__)


@cache
def compiled(example, **options):
    return nv.compile(example.source(), arch=example.ARCH, device="emulator", **options)


@each(GEMMS)
@pytest.mark.parametrize(
    "size",
    [
        Size(1, 8, 8),
        Size(64, 72, 128),
        Size(129, 264, 256),
        Size(100, 40, 1096),
        # More rows of tiles than one band holds, and a last band that is not full.
        Size(2400, 264, 16),
    ],
    ids=str,
)
def test_sizes(example, size):
    assert check_gemm(compiled(example), size) < 0.01


@each([*GEMMS, transformed_gemm])
@pytest.mark.parametrize(
    ("shapes", "reason"),
    [
        ([(8, 12), (12, 8), (8, 8)], "multiples? of 8"),
        ([(8, 8), (8, 12), (8, 12)], "multiples? of 8"),
        ([(8, 8), (16, 8), (8, 8)], "B must have as many rows"),
        ([(8, 8), (8, 8), (9, 8)], "C must have as many rows"),
        ([(8, 8), (8, 8), (8, 16)], "C must have as many columns"),
    ],
)
def test_sizes_that_it_cannot_take_are_refused(example, shapes, reason):
    with pytest.raises(nv.KernelError, match=reason):
        compiled(example)["gemm"](*(np.zeros(shape, np.float16) for shape in shapes))


@each(GEMMS)
def test_it_is_a_launch_plan_that_keeps_to_its_registers(example):
    program = compiled(example)
    assert program["gemm"].plan is not None
    [resources] = program.resources.values()
    assert (resources.spill_bytes, resources.stack_bytes, list(resources.notes)) == (0, 0, [])


@each(HOPPER)
def test_hopper_sass_keeps_four_wide_products_back_to_back(example):
    sass = compiled(example).sass
    for opcode in ("UTMALDG", "UTMASTG", "STSM", "USETMAXREG"):
        assert opcode in sass
    # Each step is a fence, four products, and a wait that leaves them running.
    steps = re.findall(r"WARPGROUP\.ARRIVE(.*?)WARPGROUP\.DEPBAR\.LE gsb0, 0x(\d)", sass, re.S)
    assert steps
    for code, running in steps:
        assert (code.count("HGMMA.64x256x16.F32"), running) == (4, "1")
        assert "R2UR" not in code


@each(GEMMS)
def test_no_access_has_a_bank_conflict(example):
    program = compiled(example, profile=True)
    check_gemm(program, Size(128, 256, 128))
    [profile] = program.profiles
    assert profile.total.shared_passes > 0
    assert profile.total.bank_conflicts == 0


@pytest.mark.parametrize(
    ("example", "needed", "instead"),
    [
        (hopper_gemm, "waitGroup = 1", "waitGroup = 2"),
        (hopper_gemm, "nvgpu.fence.proxy.async", ""),
        (hopper_gemm, "nvgpu.named_barrier.sync %c1, %c256", ""),
        (hopper_gemm, "nvgpu.tma.store.wait {read}", ""),
        (ampere_gemm, "numGroups = 2", "numGroups = 3"),
        (ampere_gemm, "gpu.barrier", ""),
    ],
)
def test_the_emulator_finds_a_missing_synchronisation(example, needed, instead):
    source = example.source().read_text().replace(needed, instead)
    with pytest.raises(nv.KernelError, match=r": (race|missing-fence|uninitialized) in "):
        check_gemm(nv.compile(source, arch=example.ARCH, device="emulator"), Size(128, 256, 384))


def test_ampere_sass_uses_the_tensor_cores_and_asynchronous_copies():
    sass = compiled(ampere_gemm).sass
    for opcode in ("HMMA.16816.F32", "LDSM", "LDGSTS"):
        assert opcode in sass
