"""No pass aborts. `make sweep` tries all of them; these are ours, and those that once did."""

import re

import numpy as np
from testing import sweep
from testing.harness import kernel, opt, try_opt

OWN = re.compile("nvgpu|wmma|vector-to-gpu|^fold-memref|nvvm-pipeline")
ONCE_ABORTED = ["convert-gpu-to-nvvm", "convert-to-llvm", "generate-runtime-verification"]


def test_the_sweep_reports_an_abort_and_goes_on(monkeypatch):
    victims = list(sweep.inputs())[1:4:2]

    def run(name, module):
        if any(module is sweep.inputs()[place] for place in victims):
            sweep.os.kill(sweep.os.getpid(), sweep.signal.SIGKILL)

    monkeypatch.setattr(sweep, "run", run)
    assert list(sweep.aborts("cse")) == victims


def test_no_pass_aborts():
    own = [name for name in sweep.registered_passes() if OWN.search(name)]
    assert len(own) > 25
    found = {name: sweep.aborts(name) for name in [*own, *ONCE_ABORTED]}
    assert {name: places for name, places in found.items() if places} == {}


def test_convert_to_llvm_refuses_to_erase_the_op_that_it_runs_on():
    source = "func.func @f() { return }"
    result = try_opt(source, "--pass-pipeline=builtin.module(func.func(convert-to-llvm))")
    assert "run it on the module around it" in result.stderr
    assert "llvm.func" in opt(source, "--convert-to-llvm=filter-dialects=func")
    assert "llvm.func" not in opt(source, "--convert-to-llvm=filter-dialects=arith")


def test_the_range_of_a_remainder_that_wraps_round():
    body = """
      %id = gpu.thread_id x upper_bound 4
      %next = affine.apply affine_map<(id) -> ((id + 1) mod 4)>(%id)
      %is_low = arith.cmpi ult, %next, %c2 : index
      %low = arith.extui %is_low : i1 to i32
      memref.store %low, %out[%id] : memref<4xi32>"""
    out = np.zeros(4, np.int32)
    kernel({"out": "memref<4xi32>"}, body, threads=4, passes=["--int-range-optimizations"])(out)
    assert out.tolist() == [1, 0, 0, 1]


def test_a_masked_read_keeps_its_mask_where_its_index_is_folded():
    body = """
      %mask = vector.create_mask %rows, %c3 : vector<2x4xi1>
      %padding = arith.constant -1 : i32
      %read = vector.mask %mask {
        vector.transfer_read %in[%c0, %c0], %padding {in_bounds = [true, true]}
            : memref<2x4xi32>, vector<2x4xi32>
      } : vector<2x4xi1> -> vector<2x4xi32>
      vector.store %read, %out[%c0, %c0] : memref<2x4xi32>, vector<2x4xi32>"""
    parameters = {"in": "memref<2x4xi32>", "out": "memref<2x4xi32>", "rows": "index"}
    values, out = np.arange(8, dtype=np.int32).reshape(2, 4), np.zeros((2, 4), np.int32)
    kernel(parameters, body, threads=1, passes=["--nvgpu-simplify-for-llvm"])(values, out, 1)
    assert out.tolist() == [[0, 1, 2, -1], [-1] * 4]
