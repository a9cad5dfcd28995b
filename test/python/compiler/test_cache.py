"""The disk cache gives what the tools would, whatever has happened to its folder."""

import mlir_nvgpu as nv
import pytest
from mlir_nvgpu.compiler import cache, pipeline, ptxas

KERNEL = """
gpu.module @kernels {
  gpu.func @store(%out: memref<i32>) kernel {
    %value = arith.constant 12345 : i32
    memref.store %value, %out[] : memref<i32>
    gpu.return
  }
}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MLIR_NVGPU_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def passes(monkeypatch):
    """The pipelines that outline or lower, as they are run."""
    runs, run_passes = [], pipeline.run_passes
    monkeypatch.setattr(pipeline, "run_passes", lambda *a: runs.append(a[1]) or run_passes(*a))
    return runs


def entries(folder):
    return list(folder.glob("*/*"))


def test_second_compile_runs_neither_llvm_nor_ptxas(monkeypatch):
    first = nv.compile(KERNEL)
    expected = first.ptx, first.cubin, first.resources
    monkeypatch.delattr(pipeline._nvgpu, "translate")
    monkeypatch.delattr(ptxas, "run_tool")
    second = nv.compile(KERNEL)
    assert (second.ptx, second.cubin, second.resources) == expected


def test_key_covers_source_locations_target_and_compiler(passes, monkeypatch):
    nv.compile(KERNEL)
    nv.compile(KERNEL)
    assert "54321" in nv.compile(KERNEL.replace("12345", "54321")).ptx
    nv.compile("\n" + KERNEL)
    assert ".target sm_80" in nv.compile(KERNEL, arch="sm_80").ptx
    monkeypatch.setattr(pipeline, "_COMPILER_IDENTITY", "another build")
    nv.compile(KERNEL)
    assert sum("nvgpu-lower-kernels" in each for each in passes) == 5


def test_identity_changes_with_the_file(tmp_path):
    tool = tmp_path / "tool"
    tool.write_text("one")
    before = cache.identity(tool)
    tool.write_text("other")
    assert cache.identity(tool) != before


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: b""])
def test_damaged_entry_is_made_again(folder, damage):
    expected = nv.compile(KERNEL).ptx
    whole = {entry: entry.read_bytes() for entry in entries(folder)}
    for entry, contents in whole.items():
        entry.write_bytes(damage(contents))
    assert nv.compile(KERNEL).ptx == expected
    assert {entry: entry.read_bytes() for entry in entries(folder)} == whole


def test_unusable_folder_only_costs_time(folder):
    folder.write_text("a file in the way")
    assert "12345" in nv.compile(KERNEL).ptx


def test_empty_setting_turns_the_cache_off(tmp_path, monkeypatch):
    monkeypatch.setenv("MLIR_NVGPU_CACHE_DIR", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    nv.compile(KERNEL)
    assert not list(tmp_path.iterdir())


def test_old_entries_go_and_other_files_stay(folder, monkeypatch):
    monkeypatch.setattr(cache, "_FOLDER_LIMIT_BYTES", 0)
    cache.cached(("first",), lambda: (b"output", ""))
    [first] = entries(folder)
    bystander = first.with_name("notes.txt")
    bystander.write_text("not the cache's")
    for number in range(2000):
        cache.cached((str(number),), lambda: (b"output", ""))
        if not first.exists():
            break
    assert not first.exists()
    assert bystander.exists()
