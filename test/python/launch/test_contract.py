"""What tile ops assume of their buffers is checked at each call, however they are launched."""

import mlir_nvgpu as nv
import numpy as np
import pytest
from testing.tile_kernels import build, kernel

MATRIX, TILE = "memref<?x?xf32, strided<[?, 1], offset: ?>>", "tensor<64x64xf32>"
ARGUMENTS = {"a": MATRIX, "b": MATRIX}
COPY = f"""
    %tile = nvgpu.tile.load %a[%c0, %c0] : {MATRIX} -> {TILE}
    nvgpu.tile.store %tile, %b[%c0, %c0] : {TILE} to {MATRIX}"""
LAUNCH = kernel(ARGUMENTS, COPY)
SOURCES = {
    "launch": LAUNCH,
    "gpu.func": f"""
    module attributes {{gpu.container_module}} {{
      gpu.module @kernels {{
        gpu.func @copy(%b: {MATRIX}, %a: {MATRIX}) kernel
            attributes {{known_block_size = array<i32: 128, 1, 1>}} {{
          %c0 = arith.constant 0 : index
          {COPY}
          gpu.return
        }}
      }}
      func.func @main(%a: {MATRIX}, %b: {MATRIX}) {{
        %c1 = arith.constant 1 : index
        %c128 = arith.constant 128 : index
        gpu.launch_func @kernels::@copy blocks in (%c1, %c1, %c1) threads in (%c128, %c1, %c1)
            args(%b : {MATRIX}, %a : {MATRIX})
        return
      }}
    }}""",
    "host program": LAUNCH.replace("return", 'vector.print str ""\n return'),
}
CALLER = f"""
    func.func @main(%a: {MATRIX}, %b: {MATRIX}) {{
      call @inner(%a, %b) : ({MATRIX}, {MATRIX}) -> ()
      return
    }}"""
CALLED = LAUNCH.replace("@main", "@inner") + CALLER


def numbers(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


@pytest.mark.parametrize("name", SOURCES)
def test_arguments_may_interleave_or_be_one_but_not_overlap(name):
    main, x = build(SOURCES[name])["main"], numbers(65, 128)
    main(x[:, :64], x[:, 64:])
    main(x, x)
    np.testing.assert_array_equal(x[:64], np.tile(numbers(64, 128)[:, :64], 2))
    with pytest.raises(ValueError, match="argument 1 of main is written, and overlaps argument 0"):
        main(x[:-1], x[1:])
    with pytest.raises(ValueError, match="its elements share memory"):
        main(x, np.lib.stride_tricks.as_strided(numbers(64), (64, 64), (0, 4)))


@pytest.mark.parametrize("is_stated", [False, True])
def test_host_code_checks_the_functions_that_it_calls(is_stated):
    stated = f"""func.func @inner(%a: {MATRIX}, %b: {MATRIX} {{nvgpu.disjoint = array<i64: 0>}}) {{
      vector.print str ""
      return
    }}"""
    main, x = build(stated + CALLER if is_stated else CALLED)["main"], numbers(65, 64)
    main(x, x.copy())
    with pytest.raises(nv.KernelError, match="overlap"):
        main(x[:-1], x[1:])


def test_a_buffer_that_the_kernel_chooses_is_checked():
    body = f"%out = arith.select %flag, %b, %c : {MATRIX}" + COPY.replace("%b[", "%out[")
    main, x = build(kernel({**ARGUMENTS, "c": MATRIX, "flag": "i1"}, body))["main"], numbers(65, 64)
    with pytest.raises(ValueError, match="argument 2 of main is written, and overlaps argument 0"):
        main(x[:-1], x.copy(), x[1:], False)


def test_accesses_through_one_view_keep_their_order():
    body = f"""{COPY.replace("%b[%c0,", "%b[%c1,")}
      %again = nvgpu.tile.load %a[%c0, %c0] : {MATRIX} -> {TILE}
      nvgpu.tile.store %again, %out[%c0, %c0] : {TILE} to {MATRIX}"""
    x, out = numbers(65, 64), numbers(64, 64)
    expected = np.concatenate([x[:1], x[:63]])
    build(kernel({**ARGUMENTS, "out": MATRIX}, body))["main"](x, x, out)
    np.testing.assert_array_equal(out, expected)


def test_only_what_may_be_one_view_pays_for_a_barrier():
    shift = COPY.replace("%b[%c0,", "%b[%c1,")
    stated = build(kernel({"a": MATRIX, "b": MATRIX + " {nvgpu.disjoint = array<i64: 0>}"}, shift))
    assert "bar" in build(kernel(ARGUMENTS, shift)).ptx
    assert "bar" not in stated.ptx + build(LAUNCH).ptx
    x = numbers(65, 64)
    with pytest.raises(ValueError, match="overlaps"):
        stated["main"](x, x)


def test_a_tma_store_cannot_run_in_place():
    source = LAUNCH.replace("%b[%c0, %c0]", "%b[%c0, %c0] {tma}")
    main, x = build(source, "sm_90a")["main"], numbers(64, 64)
    main(x, out := np.zeros_like(x))
    np.testing.assert_array_equal(out, x)
    with pytest.raises(ValueError, match="overlaps"):
        main(x, x)


@pytest.mark.parametrize("value", ["1", "array<i64: 2>", "array<i64: -1>"])
def test_an_attribute_that_names_no_argument_is_refused(value):
    source = (
        f"func.func @main(%a: {MATRIX} {{nvgpu.disjoint = {value}}}, %b: {MATRIX}) {{ return }}"
    )
    with pytest.raises(nv.CompileError, match="positions of memref arguments"):
        build(source)["main"]
