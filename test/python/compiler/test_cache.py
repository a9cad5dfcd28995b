"""The disk cache gives what the tools would, whatever has happened to its folder."""

import errno
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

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
LAYER = Path(__file__).parents[3] / "examples" / "bias_relu.mlir"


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


def test_full_disk_leaves_no_partial_entry(folder, monkeypatch):
    def write_half(path, data):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_half)
    assert "12345" in nv.compile(KERNEL).ptx
    assert not entries(folder)


def test_a_hit_runs_the_script_and_nothing_else(passes, capfd):
    def tiled(m, *, prints=False):
        def script(payload):
            [matmul] = payload.bufferize().match_contractions()
            matmul.tile_result(m, 8).fuse_elementwise().tile_reduction(8).map_to_blocks(1)
            if prints:
                matmul.print("here")

        return nv.compile(LAYER, schedule=script).ptx

    first = tiled(8)
    passes.clear()
    assert (tiled(8), passes) == (first, [])
    assert tiled(16) != first
    for _ in range(2):
        tiled(8, prints=True)
        assert "here" in capfd.readouterr().out


def test_a_hit_repeats_the_warnings(passes, caplog):
    source = f"""module attributes {{transform.with_named_sequence}} {{ {KERNEL}
    transform.named_sequence @__transform_main(%root: !transform.any_op {{transform.readonly}}) {{
      transform.debug.emit_remark_at %root, "take note" : !transform.any_op
      transform.yield
    }} }}"""
    for _ in range(2):
        passes.clear()
        nv.compile(source)
    assert not passes
    assert ["remark: take note" in each for each in caplog.messages] == [True, True]


def test_threads_and_processes_share_the_folder(monkeypatch):
    def build(number):
        program = nv.compile(KERNEL.replace("12345", str(number)))
        return program.ptx, program.cubin

    numbers = [70001, 70002, 70003] * 3
    code = f"import mlir_nvgpu as nv\nfor n in {numbers}:\n"
    code += f" print(nv.compile({KERNEL!r}.replace('12345', str(n))).cubin.hex())"
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as other:
        with ThreadPoolExecutor(4) as pool:
            built = list(pool.map(build, numbers))
        assert other.stdout.read().decode().split() == [cubin.hex() for _, cubin in built]
    monkeypatch.setenv("MLIR_NVGPU_CACHE_DIR", "")
    assert built == [*map(build, numbers[:3])] * 3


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
