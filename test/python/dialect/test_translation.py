"""The back end's diagnostics, which no pass of nvgpu-opt reaches."""

import mlir_nvgpu as nv
import numpy as np
import pytest
from mlir_nvgpu.compiler import pipeline
from testing.emulation.witnesses import aligned
from testing.harness import build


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


@pytest.mark.parametrize(
    "add_up",
    [
        """%all = vector.load %x[%c0] : memref<3xi32>, vector<3xi32>
        %sum = vector.reduction <add>, %all : vector<3xi32> into i32""",
        """%first = memref.load %x[%c0] : memref<3xi32>
        %second = memref.load %x[%c1] : memref<3xi32>
        %third = memref.load %x[%c2] : memref<3xi32>
        %two = arith.addi %first, %second : i32
        %sum = arith.addi %two, %third : i32""",
    ],
    ids=["a vector", "neighbours"],
)
def test_three_aligned_words_are_not_loaded_as_four(add_up, random):
    body = f"""%x = memref.assume_alignment %in, 16 : memref<3xi32>
      {add_up}
      memref.store %sum, %out[] : memref<i32>"""
    x, out = aligned(random.integers(0, 99, 3, np.int32)), np.zeros((), np.int32)
    build({"in": "memref<3xi32>", "out": "memref<i32>"}, body, threads=1)["main"](x, out)
    assert out == x.sum()
