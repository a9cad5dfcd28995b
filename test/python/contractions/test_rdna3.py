"""The output for RDNA3 goes through `llc`. Other files test its numbers, on a model."""

import re
import shutil
import subprocess

import mlir_nvgpu as nv
import numpy as np
import pytest
from mlir_nvgpu.compiler.pipeline import Compilation
from mlir_nvgpu.compiler.source import read_source
from probes import launcher
from testing.fragments import RDNA3_FORMS, product
from testing.random_contractions import Kernel
from testing.routes import RDNA3, convert

LLC = shutil.which("llc-22")
needs_llc = pytest.mark.skipif(not LLC, reason="there is no llc-22")


def to_llvm(source, chip="gfx1100"):
    return Compilation(read_source(source), chip).llvm


def assemble(source, chip="gfx1100"):
    done = subprocess.run(
        [LLC, "-o", "-"], input=to_llvm(source, chip), capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def plain_product(types=("f16", "f16", "f32"), shape=(16, 16, 16), attributes=""):
    return product("main", types, shape, [0, 1, 0, 1], np.random.default_rng(0), attributes)[0]


@needs_llc
@pytest.mark.parametrize(("types", "shape"), RDNA3_FORMS, ids=lambda each: "-".join(map(str, each)))
def test_each_form_is_one_instruction(types, shape):
    assembly = assemble(plain_product(types, shape))
    [line] = re.findall(r"v_wmma_.*", assembly)
    assert line.startswith(f"v_wmma_{types[2]}_16x16x16_{re.sub('[su]i8', 'iu8', types[0])} ")
    signs = [int(element == "si8") for element in types]
    assert any(signs) == ("neg_lo:[{},{},0]".format(*signs) in line)
    assert ".wavefront_size: 32" in assembly and "scratch_" not in assembly


@needs_llc
@pytest.mark.parametrize("element", ["f16", "bf16"])
@pytest.mark.parametrize("half", [0, 1])
def test_opselect_reaches_the_instruction(element, half):
    lowered = convert(plain_product([element] * 3), f"--convert-gpu-wmma-to-amdgpu=opselect={half}")
    [line] = re.findall(r"v_wmma_.*", assemble(lowered, "gfx1151"))
    assert ("op_sel:[0,0,1]" in line) == half


@needs_llc
def test_random_contractions_assemble():
    sources = [
        Kernel(seed, types).source(f"f{seed}")
        for seed, types in enumerate(
            2 * [("f16", "f16", "f32"), ("bf16", "bf16", "bf16"), ("u8", "i8", "i32")]
        )
    ]
    assembly = assemble(convert("".join(sources), RDNA3.flag))
    kernels = re.split(r"^f\d+_kernel:", assembly, flags=re.M)[1:]
    assert len(kernels) == len(sources) and all("v_wmma_" in kernel for kernel in kernels)


@needs_llc
def test_ordinary_ops_assemble_in_a_large_block():
    body = """
      %own = memref.alloca() : memref<64xf32>
      %x = memref.load %data[%thread] : memref<?xf32>
      memref.store %x, %own[%i] : memref<64xf32>
      %is_small = arith.cmpi ult, %i, %c64 : index
      cf.assert %is_small, "the index is too large"
      %y = memref.load %own[%c3] : memref<64xf32>
      %sum = gpu.all_reduce add %y {} : (f32) -> f32
      memref.store %sum, %data[%thread] : memref<?xf32>"""
    assembly = assemble(
        launcher("main", {"data": "memref<?xf32>", "i": "index"}, body, threads=512)
    )
    assert ".max_flat_workgroup_size: 512" in assembly and "s_trap" in assembly


@pytest.mark.parametrize(
    ("source", "chip", "words"),
    [
        (plain_product(), "gfx1201", "is for RDNA3: gfx1100, gfx1101"),
        (
            plain_product(shape=(32, 8, 16)),
            "gfx1100",
            "gfx1100 has, as MxNxK: f16 into f16 or f32 at 16x16x16",
        ),
        (
            plain_product(attributes="b_transpose"),
            "gfx1100",
            "transpose on the operand's load does the work",
        ),
        (
            launcher("main", {}, "nvgpu.cluster.wait", threads=32),
            "gfx1100",
            "is for NVIDIA's chips",
        ),
    ],
    ids=["chip", "shape", "transpose", "nvgpu"],
)
def test_a_refusal_has_the_way_out(source, chip, words):
    with pytest.raises(nv.CompileError, match=re.escape(words)):
        to_llvm(source, chip)


def test_only_llvm_comes_out():
    with pytest.raises(nv.CompileError, match="--arch gfx1100 --emit llvm"):
        nv.compile(plain_product(), arch="gfx1100")
    with pytest.raises(nv.CompileError, match="--arch gfx1100 --emit llvm"):
        _ = Compilation(read_source(plain_product()), "gfx1100").ptx
