"""A kernel cannot reach the host's memory, so a schedule moves its buffers, or refuses."""

import mlir_nvgpu as nv
import numpy as np
import pytest

HALVES, SUMS = "memref<32x32xf16>", "memref<32x32xf32>"
SIGNATURE = f"%a: {HALVES}, %b: {HALVES}, %out: {SUMS}"
MULTIPLY = f"linalg.matmul ins(%a, %b : {HALVES}, {HALVES}) outs(%c : {SUMS})"
FETCH, DELIVER = (f"memref.copy {x} : {SUMS} to {SUMS}" for x in ("%out, %c", "%c, %out"))
A, B = np.random.default_rng(0).integers(-4, 5, (2, 32, 32)).astype(np.float16)
PAYLOADS = {
    "freed by the caller": f"""
    func.func private @product({SIGNATURE}) -> {SUMS} {{
      %c = memref.alloc() : {SUMS}
      {FETCH}
      {MULTIPLY}
      return %c : {SUMS}
    }}
    func.func @main({SIGNATURE}) {{
      %c = call @product(%a, %b, %out) : ({HALVES}, {HALVES}, {SUMS}) -> {SUMS}
      {DELIVER}
      memref.dealloc %c : {SUMS}
      return
    }}""",
    "allocated by the caller": f"""
    func.func private @product(%a: {HALVES}, %b: {HALVES}, %c: {SUMS}) {{
      {MULTIPLY}
      return
    }}
    func.func @main({SIGNATURE}) {{
      %c = memref.alloc() : {SUMS}
      {FETCH}
      call @product(%a, %b, %c) : ({HALVES}, {HALVES}, {SUMS}) -> ()
      {DELIVER}
      memref.dealloc %c : {SUMS}
      return
    }}""",
    "a view of a constant": f"""
    memref.global "private" constant @weights : memref<1024xf16> = dense<{B.ravel().tolist()}>
    func.func @main(%a: {HALVES}, %unused: {HALVES}, %c: {SUMS}) {{
      %flat = memref.get_global @weights : memref<1024xf16>
      %b = memref.expand_shape %flat [[0, 1]] output_shape [32, 32] : memref<1024xf16> into {HALVES}
      {MULTIPLY}
      return
    }}""",
}


def compile_scheduled(source, arch="sm_90a"):
    return nv.compile(source, arch, schedule=nv.schedules.matmul(), device="emulator")


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])
@pytest.mark.parametrize("name", PAYLOADS)
def test_buffers_move(name, arch):
    out = np.ones((32, 32), np.float32)
    compile_scheduled(PAYLOADS[name], arch)["main"](A, B, out)
    np.testing.assert_array_equal(out, A.astype(np.float32) @ B + 1)


@pytest.mark.parametrize("source", ["memref.alloca()", "memref.get_global @sums"])
def test_memory_that_cannot_move_is_refused(source):
    with pytest.raises(nv.CompileError, match="a kernel cannot reach the memory of this memref"):
        compile_scheduled(f"""
        memref.global "private" @sums : {SUMS} = dense<1.0>
        func.func @main({SIGNATURE}) {{
          %c = {source} : {SUMS}
          {MULTIPLY}
          {DELIVER}
          return
        }}""")
