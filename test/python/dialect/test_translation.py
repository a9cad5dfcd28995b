"""The back end's diagnostics, which no pass of nvgpu-opt reaches."""

import mlir_nvgpu as nv
import pytest
from harness import build
from mlir_nvgpu.compiler import pipeline


def test_what_llvm_cannot_select_is_an_error_and_not_an_abort():
    with pytest.raises(nv.CompileError, match="LLVM cannot compile this for sm_80"):
        build(
            {},
            'llvm.call_intrinsic "llvm.nvvm.wgmma.fence.sync.aligned"() : () -> ()',
            arch="sm_80",
        )


def test_a_damaged_libdevice_is_named(tmp_path, monkeypatch):
    damaged = tmp_path / "libdevice.bc"
    damaged.write_text("not bitcode")
    monkeypatch.setattr(pipeline, "find_libdevice", lambda: str(damaged))
    body = """
      %x = memref.load %out[] : memref<f32>
      %y = math.tanh %x : f32
      memref.store %y, %out[] : memref<f32>"""
    with pytest.raises(nv.CompileError, match=f"cannot read libdevice at '{damaged}'"):
        build({"out": "memref<f32>"}, body)
