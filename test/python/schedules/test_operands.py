"""An operand is repacked only if it must be, and what fusing relies on is asserted."""

import functools

import mlir_nvgpu as nv
import numpy as np
import pytest
from testing.payloads import Matmul

SMALL = nv.schedules.matmul(tile=(64, 64, 32), stages=2)
ROWS = Matmul(layout="strided<[?, 1], offset: ?>")
ANY = Matmul(layout="strided<[?, ?], offset: ?>")
SIZES = (24, 40, 56)

each_arch = pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])


@functools.cache
def compiled(matmul, arch):
    return matmul.compile(SMALL, arch)


def within(array, pitch, start=0):
    """The same values, in rows that are `pitch` apart and begin at column `start`."""
    view = np.full((len(array), pitch), np.nan, array.dtype)[:, start : start + array.shape[1]]
    view[...] = array
    return view


def copies(matmul, arch, sizes, place_a=None, place_b=None):
    program = compiled(matmul, arch)
    a, b, c = matmul.arguments(sizes)
    matmul.check(program, sizes, [place_a(a) if place_a else a, place_b(b) if place_b else b, c])
    return len(program.profiles) - 1


@each_arch
@pytest.mark.parametrize(
    ("sizes", "expected"), [((17, 40, 56), 0), ((17, 40, 57), 1), ((17, 41, 56), 1), ((8, 9, 7), 2)]
)
def test_dense_operands(arch, sizes, expected):
    assert copies(Matmul(), arch, sizes) == expected


@each_arch
@pytest.mark.parametrize(
    ("k", "pitch", "start", "expected"),
    [(56, 64, 8, 0), (56, 60, 0, 1), (56, 64, 4, 1), (56, 64, 1, 1)],
)
def test_slices_of_a_wider_array(arch, k, pitch, start, expected):
    assert copies(ROWS, arch, (24, 40, k), lambda a: within(a, pitch, start)) == expected


@pytest.mark.parametrize(("arch", "expected"), [("sm_80", 1), ("sm_90a", 0)])
def test_only_tma_reads_rows_that_end_within_16_bytes(arch, expected):
    assert copies(ROWS, arch, (24, 40, 53), lambda a: within(a, 64, 0)) == expected


@each_arch
@pytest.mark.parametrize(
    ("place", "expected"),
    [
        (None, 0),
        (lambda b: b[::-1].copy()[::-1], None),
        (lambda b: np.repeat(b, 2, axis=1)[:, ::2], 1),
        (np.asfortranarray, 1),
        (lambda b: np.broadcast_to(b[0], b.shape), None),
    ],
    ids=["dense", "reversed", "every-other", "column-major", "broadcast"],
)
def test_strides_that_only_the_launch_knows(arch, place, expected):
    assert copies(ANY, arch, SIZES, place_b=place) in ((0, 1) if expected is None else (expected,))


@pytest.mark.parametrize(("transposed", "expected"), [("b", 0), ("", 1), ("a", 2)])
def test_wgmma_reads_fp8_only_along_k(transposed, expected):
    matmul = Matmul("f8E4M3FN", "f8E4M3FN", transposed=transposed)
    assert copies(matmul, "sm_90a", (32, 48, 64)) == expected


@each_arch
def test_sizes_that_disagree(arch):
    a, b, c = Matmul().arguments(SIZES)
    for arguments in [(a, b[:48], c), (a, b, c[:16]), (a[:16], b, c)]:
        with pytest.raises(nv.KernelError, match="to be as long as") as error:
            compiled(Matmul(), arch)["f"](*arguments)
        assert error.value.kind == "assertion"


@each_arch
def test_fused_ops_may_work_in_place(arch):
    matmul = Matmul(fill=True, epilogue="f32")
    a, b, c, bias, residual, _ = matmul.arguments(SIZES)
    matmul.check(compiled(matmul, arch), SIZES, [a, b, c, bias, residual, residual])


@each_arch
@pytest.mark.parametrize("overlap", ["out is a", "out is the residual, a row later", "c has bias"])
def test_overlap_that_fusing_would_change_is_refused(arch, overlap):
    matmul = Matmul(fill=True, epilogue="f16" if overlap == "out is a" else "f32")
    a, b, c, bias, residual, out = matmul.arguments((72, 72, 72))
    if overlap == "out is a":
        out = a
    elif overlap == "c has bias":
        bias = c[5]
    else:
        both = np.concatenate([residual, residual[:1]])
        residual, out = both[:-1], both[1:]
    before = out.copy()
    with pytest.raises(nv.KernelError, match="overlap") as error:
        compiled(matmul, arch)["f"](a, b, c, bias, residual, out)
    assert error.value.kind == "assertion"
    np.testing.assert_array_equal(out, before)


def misaligned(array):
    shifted = np.empty(array.size + 1, array.dtype)[1:].reshape(array.shape)
    shifted[...] = array
    return shifted


@each_arch
def test_arrays_that_start_anywhere(arch):
    matmul = Matmul(epilogue="f16")
    arguments = [misaligned(array) for array in matmul.arguments(SIZES)]
    matmul.check(compiled(matmul, arch), SIZES, arguments)


@each_arch
def test_an_operand_whose_type_suits_has_no_repacking_kernel_and_must_be_aligned(arch):
    matmul = Matmul(static=SIZES)
    program, (a, b, c) = compiled(matmul, arch), matmul.arguments(SIZES)
    assert len(program.resources) == 1
    with pytest.raises(nv.KernelError, match="2 bytes past a multiple of 16"):
        program["f"](misaligned(a), b, c)


@each_arch
def test_both_operands_share_the_kernel_that_repacks(arch):
    assert sorted(compiled(Matmul(), arch).resources) == ["f_kernel", "repack"]
