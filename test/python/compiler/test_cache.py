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


def entries(folder):
    return list(folder.glob("*/*"))


def test_second_compile_runs_neither_llvm_nor_ptxas(monkeypatch):
    first = nv.compile(KERNEL)
    expected = first.ptx, first.cubin, first.resources
    monkeypatch.delattr(pipeline._nvgpu, "translate")
    monkeypatch.delattr(ptxas, "run_tool")
    second = nv.compile(KERNEL)
    assert (second.ptx, second.cubin, second.resources) == expected


def test_key_covers_source_locations_target_and_compiler(folder, monkeypatch):
    nv.compile(KERNEL)
    assert "54321" in nv.compile(KERNEL.replace("12345", "54321")).ptx
    nv.compile("\n" + KERNEL)
    assert ".target sm_80" in nv.compile(KERNEL, arch="sm_80").ptx
    monkeypatch.setattr(pipeline, "_COMPILER_IDENTITY", "another build")
    nv.compile(KERNEL)
    assert len(entries(folder)) == 5


def test_identity_changes_with_the_file(tmp_path):
    tool = tmp_path / "tool"
    tool.write_text("one")
    before = cache.identity(tool)
    tool.write_text("other")
    assert cache.identity(tool) != before


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: b""])
def test_damaged_entry_is_made_again(folder, damage):
    expected = nv.compile(KERNEL).ptx
    [entry] = entries(folder)
    whole = entry.read_bytes()
    entry.write_bytes(damage(whole))
    assert nv.compile(KERNEL).ptx == expected
    assert entry.read_bytes() == whole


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
