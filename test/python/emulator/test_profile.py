import mlir_nvgpu as nv
import numpy as np
import pytest
from testing.emulation.kernels import kernel_text, run
from testing.emulation.witnesses import aligned, text_of


def row_of(statement, stride):
    """The row for one access by a warp whose lanes are `stride` bytes apart."""
    body = f"""
        mul.wide.u32 %rd0, %thread, {stride};
        add.u64 %rd1, %data, %rd0;
        mov.u64 %rd2, tile;
        add.u64 %rd2, %rd2, %rd0;
        .loc 1 7 0
        {statement};
        .loc 1 8 0
    """
    ptx = kernel_text(body, outside='.file 1 "a.cu"\n.shared .align 128 .b8 tile[8192];')
    (profile,) = run(ptx, aligned(np.zeros(8192, np.uint8)), profile=True, check=False).profiles
    (row,) = [row for row in profile.rows if row.location == ("a.cu", 7)]
    return row


WORD, VECTOR = "ld.shared.b32 %r0, [%rd2]", "st.shared.v4.b32 [%rd2], {0, 0, 0, 0}"
MATRICES = "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r0, %r1, %r2, %r3}, [%rd2]"


@pytest.mark.parametrize(
    ("statement", "stride", "passes", "conflicts"),
    [
        (WORD, 0, 1, 0),
        (WORD, 4, 1, 0),
        (WORD, 8, 2, 1),
        (WORD, 128, 32, 31),
        (WORD, 132, 1, 0),
        (VECTOR, 16, 4, 0),
        (VECTOR, 64, 16, 12),
        (MATRICES, 128, 32, 28),
        (MATRICES, 144, 4, 0),
    ],
)
def test_bank_conflicts(statement, stride, passes, conflicts):
    row = row_of(statement, stride)
    assert (row.instructions, row.shared_passes, row.bank_conflicts) == (1, passes, conflicts)


@pytest.mark.parametrize(
    ("stride", "offset", "fetched"), [(4, 0, 4), (4, 4, 5), (8, 0, 8), (256, 0, 32)]
)
def test_global_sectors(stride, offset, fetched):
    row = row_of(f"ld.global.b32 %r0, [%rd1+{offset}]", stride)
    assert (row.bytes_moved, row.global_sectors_used) == (128, 4)
    assert row.global_sectors_fetched == fetched


def test_the_report_of_a_whole_kernel():
    module = nv.load_ptx(text_of("nvcc/wmma"), device="emulator", profile=True)
    a, b, c = (aligned(np.zeros((64, 64), dtype)) for dtype in ("f2", "f2", "f4"))
    module["staged_relu"].launch(a, b, c, np.int32(64), grid=1, block=512)
    (profile,) = module.profiles
    assert profile.total.tensor_core_instructions == 16 * 4
    assert profile.total.global_bytes_used == a.nbytes + b.nbytes + c.nbytes

    title, heading, *lines, total = str(profile).splitlines()
    assert title == "profile of staged_relu"
    assert heading.split()[:2] == ["line", "instructions"]
    assert all(line.startswith("<ptx>:") and len(line) == len(heading) for line in lines)
    assert total.split()[:3] == ["total", f"{profile.total.instructions:,}", "64"]


def test_there_is_no_profile_unless_asked_for():
    assert run(kernel_text(""), None).profiles == []
