import shutil

import mlir_nvgpu as nv

# A line that ends in an ignore must be an error, or mypy reports the ignore as unused.
USERS_PROGRAM = """
from pathlib import Path
from typing import assert_type

import mlir_nvgpu as nv
from mlir_nvgpu import ir
from mlir_nvgpu.dialects import arith, nvgpu
from mlir_nvgpu.passmanager import PassManager

program = nv.compile(Path("gemm.mlir"), arch="sm_90a", schedule=nv.schedules.matmul())
assert_type(program, nv.Program)
assert_type(program.ptx, str)
assert_type(program.cubin, bytes)
nv.compile(Path("gemm.mlir"), arch=90.0)  # type: ignore[arg-type]
nv.compiled  # type: ignore[attr-defined]

try:
    with ir.Context(), ir.Location.unknown():
        module = ir.Module.parse("module {}")
        assert_type(module.body, ir.Block)
        PassManager.parse("builtin.module(cse)").run(module.operation)
        PassManager.parse("builtin.module(cse)").run("module {}")  # type: ignore[arg-type]
        group = nvgpu.MBarrierGroupType.get(ir.Attribute.parse("3"), 4)
        assert_type(group.num_barriers, int)
        assert_type(nvgpu.ElectOp().operation, ir.Operation)
        one = arith.constant(ir.IndexType.get(), 1)  # redefines a generated builder
        nvgpu.warpgroup_generate_descriptor(one.type, one, one)
        nvgpu.warpgroup_generate_descriptor(one.type)  # type: ignore[call-arg]
except ir.MLIRError as error:
    assert_type(error.message, str)
"""


def test_mypy_knows_the_package_in_a_users_project(run, tmp_path):
    # An editable install keeps the sources apart from what the build made.
    for part in nv.__path__:
        skipped = shutil.ignore_patterns("*.so", "__pycache__")
        shutil.copytree(part, tmp_path / "site/mlir_nvgpu", ignore=skipped, dirs_exist_ok=True)
    (tmp_path / "program.py").write_text(USERS_PROGRAM)
    checks = ["--warn-unused-ignores", "--disallow-any-unimported", "--no-implicit-reexport"]
    assert "Success" in run("mypy", *checks, "program.py", PYTHONPATH=str(tmp_path / "site"))


def test_every_public_name_loads():
    assert [name for name in nv.__all__ if not hasattr(nv, name)] == []
    assert not hasattr(nv, "compiled")
