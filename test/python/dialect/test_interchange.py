"""IR goes to and from upstream's mlir-opt in every form, and what release 0.1 wrote still loads.

`interchange/upstream.mlir` has every op, type and attribute that upstream has. The files in
`interchange/release-0.1` were written by that release's nvgpu-opt, and hold all of its ops.
"""

import io
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest
from mlir_nvgpu import ir
from testing.op_examples import EXAMPLES

FILES = Path(__file__).with_name("interchange")
OURS = Path(sysconfig.get_path("scripts"), "nvgpu-opt")
THEIRS = shutil.which("mlir-opt-22")
needs_upstream = pytest.mark.skipif(not THEIRS, reason="there is no mlir-opt-22")

GENERIC = "--mlir-print-op-generic"
TEXTS = {"custom": (), "generic": (GENERIC,)}
# Version 5 brought properties, and version 6 a new form for the sizes of their operand groups.
FORMS = TEXTS | {
    f"bytecode {version}": ("--emit-bytecode", f"--emit-bytecode-version={version}")
    for version in (4, 5, 6)
}
COMMON = (FILES / "upstream.mlir").read_bytes()


def run(tool, source, *flags):
    done = subprocess.run([tool, *flags], input=source, capture_output=True)
    assert (done.returncode, done.stderr.decode()) == (0, "")
    return done.stdout


def op_names(source):
    return set(re.findall(r'"((?:transform\.[\w.]*)?nvgpu\.[\w.]+)"\(', source.decode()))


@needs_upstream
def test_the_common_file_has_all_that_upstream_defines():
    headers = Path(THEIRS).resolve().parents[1] / "include/mlir/Dialect/NVGPU"
    files = "IR/NVGPUOps.h.inc", "TransformOps/NVGPUTransformOps.h.inc"
    declared = "".join((headers / file).read_text() for file in files)
    generic = run(THEIRS, COMMON, GENERIC)
    assert op_names(generic) == set(re.findall(r'StringLiteral\("([\w.]*nvgpu\.[\w.]+)"', declared))
    files = "IR/NVGPUTypeDefs.h.inc", "IR/NVGPUAttrDefs.h.inc"
    declared = "".join((headers / file).read_text() for file in files)
    mnemonics = set(re.findall(r'return \{"([\w.]+)"\}', declared))
    assert set(re.findall(r"(?:!nvgpu\.|#nvgpu<)([\w.]+)", generic.decode())) == mnemonics


@needs_upstream
@pytest.mark.parametrize("form", TEXTS)
def test_we_print_as_upstream_does(form):
    assert run(OURS, COMMON, *FORMS[form]).decode() == run(THEIRS, COMMON, *FORMS[form]).decode()


@needs_upstream
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("writer", "reader"), [(THEIRS, OURS), (OURS, THEIRS)], ids=["in", "out"])
def test_each_loads_what_the_other_writes(writer, reader, form):
    written = run(writer, COMMON, *FORMS[form])
    assert run(reader, written, GENERIC).decode() == run(reader, COMMON, GENERIC).decode()


@needs_upstream
def test_python_exchanges_bytecode_too():
    with ir.Context():
        module = ir.Module.parse(run(THEIRS, COMMON, "--emit-bytecode"))
        before = str(module)
        module.operation.write_bytecode(file := io.BytesIO())
        assert str(module) == before == str(ir.Module.parse(COMMON))
    assert run(THEIRS, file.getvalue()) == run(THEIRS, COMMON)


@needs_upstream
def test_upstream_keeps_the_attributes_that_only_we_know():
    source = COMMON.replace(b"[16, 8, 32]}", b"[16, 8, 32], wrap}")
    source = source.replace(b"{transposeB}", b"{transposeB, noWait}")
    assert b"wrap" in source and b"noWait" in source
    through = run(THEIRS, run(OURS, source, "--emit-bytecode"), "--emit-bytecode")
    assert run(OURS, through).decode() == run(OURS, source).decode()


@pytest.mark.parametrize("name", ["custom.mlir", "generic.mlir", "5.mlirbc", "6.mlirbc"])
def test_what_release_0_1_wrote_loads(name):
    folder = FILES / "release-0.1"
    expected = (folder / "generic.mlir").read_text()
    assert run(OURS, (folder / name).read_bytes(), GENERIC).decode() == expected


@pytest.mark.parametrize("form", FORMS)
def test_every_op_of_ours_comes_back(form):
    with ir.Context():
        texts = [*EXAMPLES.values(), (FILES / "release-0.1/custom.mlir").read_text()]
        modules = [ir.Module.parse(text).operation.get_asm(use_local_scope=True) for text in texts]
    source = "".join(modules).encode()
    written = run(OURS, source, *FORMS[form])
    assert run(OURS, written, GENERIC).decode() == run(OURS, source, GENERIC).decode()


def test_a_lone_op_can_be_written():
    with ir.Context():
        op = ir.Operation.parse("nvgpu.tma.store.wait {pending = 2, read}")
        op.operation.write_bytecode(file := io.BytesIO())
        assert str(op).strip() in str(ir.Module.parse(file.getvalue()))
