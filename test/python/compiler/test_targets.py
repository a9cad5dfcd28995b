"""Targets are sets of features, and one rule picks the tensor cores."""

import pytest
from mlir_nvgpu.schedules import Target


def test_features():
    assert Target("SM_90").has("tma") and not Target("sm_90").has("wgmma")
    assert Target("sm_90a").supports("sm_89") and not Target("sm_90").supports("sm_90a")
    assert not Target("sm_80").supports("sm_86")
    with pytest.raises(ValueError, match=r"unknown feature 'TMA'.* tma,"):
        Target("sm_90").has("TMA")


@pytest.mark.parametrize(
    ("arch", "types", "shape", "units"),
    [
        ("sm_90a", "f16 f16 f32", (64, 24, 32), {"wgmma": (64, 8, 16), "mma_sync": (16, 8, 16)}),
        ("sm_90a", "i8 ui8 i32", (64, 40, 32), {"wgmma": (64, 16, 32), "mma_sync": (16, 8, 32)}),
        ("sm_90a", "f64 f64 f64", (8, 8, 4), {"mma_sync": (8, 8, 4)}),
        ("sm_90", "f32 f32 f32", (64, 64, 4), {"mma_sync": (16, 8, 4)}),
        ("sm_75", "f16 f16 f16", (64, 64, 64), {"mma_sync": (16, 8, 8)}),
        ("sm_75", "bf16 bf16 f32", (64, 64, 64), {}),
        ("sm_90a", "i16 i16 i32", (64, 64, 64), {}),
    ],
)
def test_tensor_units(arch, types, shape, units):
    assert [*Target(arch).tensor_units(*types.split(), shape).items()] == [*units.items()]
