"""How a script finds its payload, and is built from Python."""

import re

import mlir_nvgpu as nv
import numpy as np
import pytest
import transformed_gemm
from mlir_nvgpu import ir
from mlir_nvgpu.dialects import transform
from mlir_nvgpu.dialects.transform import nvgpu, structured
from testing.harness import REPOSITORY, opt
from testing.scripting import ERASE, Kernel, integers

PLAIN, _, _ = transformed_gemm.source().read_text().partition("!op =")


def test_the_examples_script_does_all_that_it_says():
    text = opt(transformed_gemm.source().read_text(), "--transform-interpreter", ERASE)
    assert not any(word in PLAIN.partition("func.func")[2] for word in ("async", "barrier", "xori"))
    kernel = Kernel(text, entry="gemm")
    a, b = integers(64, 320, dtype=np.float16) % 4, integers(320, 64, dtype=np.float16) % 4
    np.testing.assert_array_equal(kernel(a, b, np.zeros((64, 64), np.float16))[-1], a @ b)
    assert kernel.count("global_bytes_used", "async_copy") == a.nbytes + b.nbytes
    assert kernel.count("bank_conflicts") == 0
    assert kernel.shared_bytes == 4 * 8192
    assert text.count("gpu.barrier") == 1
    assert "cp.async.cg" in kernel.program.ptx


def test_the_manuals_script_is_the_examples():
    [script] = re.findall(
        r"```mlir\n(.*?)```", (REPOSITORY / "docs/transforms.md").read_text(), re.S
    )
    sources = PLAIN + script, transformed_gemm.source().read_text()
    manual, example = (opt(source, "--transform-interpreter", ERASE) for source in sources)
    assert manual == example


def test_the_python_builders_make_a_script_that_runs():
    with ir.Context(), ir.Location.unknown():
        module = ir.Module.parse(PLAIN)
        module.operation.attributes["transform.with_named_sequence"] = ir.UnitAttr.get()
        handle = transform.AnyOpType.get()
        with ir.InsertionPoint(module.body):
            readonly = [{"transform.readonly": ir.UnitAttr.get()}]
            sequence = transform.NamedSequenceOp(
                "__transform_main", [handle], [], arg_attrs=readonly
            )
        with ir.InsertionPoint(sequence.body):
            root = sequence.bodyTarget
            function = structured.MatchOp.match_op_names(root, ["func.func"])
            nvgpu.CreateAsyncGroupsOp(handle, function, bypass_l1=True)
            loop = structured.MatchOp.match_op_names(root, ["scf.for"])
            mode = transform.FailurePropagationMode.Propagate
            nvgpu.nvgpu_pipeline_shared_memory_copies(
                handle, loop, 3, peel_epilogue=True, failure_propagation_mode=mode
            )
            nvgpu.RewriteCopyAsTmaOp(structured.MatchOp.match_op_names(root, ["linalg.copy"]))
            transform.YieldOp()
        program = nv.compile(module, arch="sm_80", device="emulator")
    assert "cp.async.cg" in program.ptx
    assert [used.static_shared_bytes for used in program.resources.values()] == [3 * 8192]


def test_a_refusal_names_the_users_line():
    source = transformed_gemm.source().read_text()
    store = "memref.store %zero, %a[%c0, %c0] : !matrix"
    source = source.replace("} {along_k}", f"{store}\n}} {{along_k}}")
    with pytest.raises(nv.CompileError) as caught:
        nv.compile(source, arch="sm_80")
    assert store in str(caught.value)
