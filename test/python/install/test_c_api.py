import importlib
import re
import sysconfig
from pathlib import Path

import mlir_nvgpu as nv
import pybind11
import pytest
from mlir_nvgpu import capi, ir
from support.gemm import Size, check_gemm


def test_an_outside_extension_reads_and_rewrites_our_ir(run, examples, tmp_path, monkeypatch):
    includes = [capi.include_dir(), pybind11.get_include(), sysconfig.get_path("include")]
    source = Path(__file__).with_name("extension.cpp")
    flags = ["-std=c++17", "-shared", "-fPIC", *(f"-I{folder}" for folder in includes)]
    run("c++", *flags, source, capi.library(), "-o", "extension.so")
    monkeypatch.syspath_prepend(tmp_path)
    extension = importlib.import_module("extension")

    with ir.Context():
        module = ir.Module.parse((examples / "hopper_gemm.mlir").read_text())
        tiles = extension.tensor_map_tiles(module.operation)
        assert [ir.MemRefType(tile).shape for tile in tiles] == [[128, 64], [64, 64], [64, 64]]

        gathered = extension.after_passes(module.operation, "nvgpu-gather-device-code,cse")
        assert "gpu.launch_func" in str(gathered) and "gpu.launch_func" not in str(module)
        check_gemm(nv.compile(gathered), Size(128, 256, 64))

        with pytest.raises(ValueError, match="incorrect name"):
            extension.tensor_map_tiles(tiles[0])


def test_the_headers_are_c_and_the_library_has_all_that_they_declare(run, tmp_path):
    folder = capi.include_dir()
    headers = sorted(str(header.relative_to(folder)) for header in folder.rglob("*.h"))
    headers.sort(key=lambda header: header != "mlir-nvgpu-c/Interop.h")
    (tmp_path / "all.c").write_text("".join(f'#include "{header}"\n' for header in headers))
    compile_c = ["cc", "-std=c11", f"-I{folder}", f"-I{sysconfig.get_path('include')}", "all.c"]
    run(*compile_c, "-Werror", "-fsyntax-only")

    exported = r'visibility\("default"\)\)\)[^;(]*\b((?:mlir|nvgpu)\w+)\s*\('
    declared = set(re.findall(exported, run(*compile_c, "-E", "-P")))
    assert {"mlirContextCreate", "nvgpuMBarrierGroupGet", "nvgpuForEachTarget"} <= declared
    assert not declared - set(run("nm", "--dynamic", "--defined-only", capi.library()).split())
