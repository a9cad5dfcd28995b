"""PTX that is large is read, and PTX that would exhaust the machine is refused at once."""

import mlir_nvgpu as nv
import numpy as np
import pytest
from testing.emulation.kernels import kernel_text, run


def functions(levels, calls):
    bodies = ["", *(f"call f{level};\n" * calls for level in range(levels))]
    return "".join(f".func f{level}() {{\n{body}}}\n" for level, body in enumerate(bodies))


def test_a_long_list_of_variables_that_point_at_one_another():
    nodes = "".join(f".global .u64 n{each + 1} = n{each};\n" for each in range(1000))
    body = f"""mov.u64 %rd0, n1000;
        {"ld.global.u64 %rd0, [%rd0]; " * 1001}
        st.global.u64 [%data], %rd0;"""
    data = np.zeros(1, np.int64)
    run(kernel_text(body, outside=f".global .u64 n0 = 77;\n{nodes}"), data, block=1)
    assert data[0] == 77


@pytest.mark.parametrize(
    ("body", "outside", "words"),
    [
        ("{" * 256 + "}" * 256, "", "braces nest over 256 deep"),
        ("call f40;", functions(40, 2), "the limit is 2,000,000 instructions"),
        ("call f2000;", functions(2000, 1), "calls nest over 64 deep"),
        ("/* never closed\n" * 50_000, "", "expected a statement"),
        ("mov.u64 %rd0, huge;", ".global .b8 huge[2000000000000];", "'huge' is too large"),
    ],
    ids=["braces", "inlining", "calls", "comment", "variable"],
)
def test_refusals(body, outside, words):
    with pytest.raises(nv.CompileError, match=words):
        run(kernel_text(body, outside=outside), None)


def test_the_state_of_a_cluster_is_limited():
    ptx = kernel_text(".local .b8 stack[524288];\nst.local.b8 [stack], 1;")
    with pytest.raises(MemoryError, match="8192 threads, but the emulator's limit is 4 GiB"):
        run(ptx, None, grid=8, cluster=8, block=1024)
