"""LLVM's own integration programs print what their CHECK lines expect."""

from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[4] / "shared/upstream-tests/Integration/GPU/CUDA"

pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="upstream's tests are not at hand")


@pytest.mark.parametrize("path", sorted(FOLDER.rglob("*.mlir")), ids=lambda path: path.stem)
def test_prints_its_check_lines(command, path):
    done = command("nvgpu-run", path, "--no-check", "--device", "emulator")
    assert done.returncode == 0, done.stderr
    checked = command("filecheck", path, stdin=done.stdout)
    assert checked.returncode == 0, checked.stderr


def test_announcing_half_the_bytes_is_a_finding(command):
    path = FOLDER / "sm90/tma_load_128x64_swizzle128b.mlir"
    done = command("nvgpu-run", path, "--device", "emulator")
    assert done.returncode == 1
    assert f"{path.name}:" in done.stderr
