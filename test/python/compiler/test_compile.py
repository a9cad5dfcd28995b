"""Sources, diagnostics, transform sequences and what ptxas reports."""

import os
import pickle
from pathlib import Path
from xml.etree import ElementTree

import mlir_nvgpu as nv
import numpy as np
import pytest
from cuda import pathfinder
from mlir_nvgpu import ir
from mlir_nvgpu.compiler import ptxas, toolkit
from mlir_nvgpu.compiler.ptxas import Assembly, assemble

KERNEL = """\
// Fills a tile; café.
func.func @fill(%out: memref<32xf32>) {
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  %bytes = arith.constant 2048 : i32
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%x, %y, %z) in (%sx = %c32, %sy = %c1, %sz = %c1)
             dynamic_shared_memory_size %bytes
             workgroup(%tile: memref<32xf32, #gpu.address_space<workgroup>>) {
    %value = memref.load %out[%x] : memref<32xf32>
    memref.store %value, %tile[%x] : memref<32xf32, #gpu.address_space<workgroup>>
    gpu.barrier
    %other = arith.xori %x, %c1 : index
    %swapped = memref.load %tile[%other] : memref<32xf32, #gpu.address_space<workgroup>>
    memref.store %swapped, %out[%x] : memref<32xf32>
    gpu.terminator
  }
  return
}
"""

PAYLOAD = """
func.func @main() -> i32 {
  %c0 = arith.constant 0 : index
  %seven = arith.constant 7 : i32
  %cell = memref.alloca() : memref<1xi32>
  memref.store %seven, %cell[%c0] : memref<1xi32>
  %value = memref.load %cell[%c0] : memref<1xi32>
  return %value : i32
}
"""
SEQUENCE = """
transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
  %found = transform.structured.match ops{["func.func"]} in %root
    : (!transform.any_op) -> !transform.any_op
  %name = transform.param.constant "renamed" -> !transform.any_param
  transform.annotate %found "sym_name" = %name : !transform.any_op, !transform.any_param
  transform.yield
}
"""
WITH_SEQUENCE = "module attributes {transform.with_named_sequence}"


def error_text(source, **options):
    with pytest.raises(nv.CompileError) as error:
        nv.compile(source, **options)
    return str(error.value)


@pytest.mark.parametrize(
    ("encoding", "newline"),
    [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("latin-1", "\n"), ("utf-8", "\r")],
)
def test_file_as_people_save_it(tmp_path, encoding, newline):
    expected = nv.compile(KERNEL).ptx
    path = tmp_path / "my fill (é 程).MLIR"
    path.write_text(KERNEL.rstrip(), encoding=encoding, newline=newline)
    escaped = "".join(chr(byte) if byte < 128 else f"\\{byte:o}" for byte in bytes(path))
    for source in (path, str(path)):
        assert nv.compile(source).ptx == expected.replace("<source>", escaped)
    path.write_text(KERNEL.replace("xori", "addf"), encoding=encoding, newline=newline)
    assert error_text(path).startswith(f"{path}:13:14: error:")

    path.write_text(f"// café\n{expected.replace('<source>', 'é')}", encoding, newline=newline)
    for source in (path, str(path), path.read_bytes()):
        module = nv.load_ptx(source, "emulator")
        assert list(module) == ["fill_kernel"]
    assert assemble(module.ptx, module.arch).resources().keys() == {"fill_kernel"}


def test_bytecode_in_a_file_and_in_memory(tmp_path):
    path = tmp_path / "fill"
    with ir.Context(), path.open("wb") as file:
        ir.Module.parse(KERNEL).operation.write_bytecode(file)
    for source in (path, str(path), path.read_bytes()):
        values = np.arange(32, dtype=np.float32)
        nv.compile(source, device="emulator")["fill"](values)
        assert (values == np.arange(32) ^ 1).all()


def test_names_that_are_not_utf8(tmp_path):
    path = tmp_path / os.fsdecode(b"\xe9.mlir")
    path.write_text(KERNEL.replace("%c1 : index", r'%c1 : index loc("\E9":1:1)'))
    assert nv.compile(path).cubin
    assert error_text(r'func.return loc("50%41\\ \E9":1:1)').startswith("50%41\\ \ufffd:1:1: error")
    assert "not UTF-8" in error_text(KERNEL.replace("@fill", r'@"\E9"'))
    assert "nor text in UTF-8" in error_text(KERNEL.encode("utf-16"))


@pytest.mark.parametrize("arch", ["SM_90A", "90a"])
def test_spellings_of_a_target(arch):
    program = nv.compile(KERNEL, arch)
    assert (program.arch, program.ptx) == ("sm_90a", nv.compile(KERNEL, "sm_90a").ptx)
    assert nv.schedules.Target(arch) == nv.schedules.Target("sm_90a")
    assert nv.schedules.Target("sm_90a").supports(arch)


def test_nesting_up_to_the_limit_compiles_and_more_is_refused():
    def nested(depth):
        body = "scf.if %c { // {{{\n" * depth + 'cf.assert %c, "(((" ' + "}" * depth
        sets = "affine_set<(d0) : (d0 <= 5, d0 >= 0)>, " * 300
        return f"func.func @f(%c: i1) attributes {{a = [{sets} 0]}} {{\n{body}\nreturn }}"

    nv.compile(nested(255), device="emulator")["f"](True)
    assert error_text(nested(100_000)).startswith("<source>:257:11: error: brackets nest 257 deep")


def test_long_chains_of_calls_and_locations():
    calls = "call @f{0}(%a) : (memref<1xi8>) -> ()\n" * 2
    text = "func.func @f0(%a: memref<1xi8>) { return }\n"
    for n in range(40):
        text += f"func.func @f{n + 1}(%a: memref<1xi8>) {{ {calls.format(n)} return }}\n"
    assert not nv.compile(text)["f40"].signature.used_on_host
    text = '#l0 = loc("a":1:1)\n'
    text += "".join(f"#l{n + 1} = loc(callsite(#l{n} at #l0))\n" for n in range(1500))
    assert error_text(text + "func.return loc(#l1500)").startswith("a:1:1: error")


def test_the_caret_allows_for_wide_characters_and_long_lines():
    _, line, caret = error_text('module attributes {a.b = "程é", a.c = %x} {}').splitlines()
    assert len(caret) - 1 == line.index(" %x") + 1
    _, line, caret = error_text(f"module attributes {{a.b = [{'1, ' * 9999}%x]}} {{}}").splitlines()
    assert len(caret) - 1 == line.index(" %x") < 200


def test_a_missing_tool_is_named_with_its_wheel(monkeypatch):
    monkeypatch.setattr(toolkit, "find_spec", lambda name: None)
    monkeypatch.setattr("cuda.pathfinder.find_nvidia_binary_utility", lambda name: None)
    monkeypatch.setattr(ptxas, "find_tool", toolkit.find_tool.__wrapped__)
    with pytest.raises(nv.CompileError, match=r"ptxas was not found.*pip install nvidia-cuda-nvcc"):
        assemble("", "sm_90a")


def test_the_wheels_tools_are_those_that_pathfinder_finds():
    assert toolkit.find_tool("ptxas") == pathfinder.find_nvidia_binary_utility("ptxas")
    assert toolkit.find_libdevice() == pathfinder.find_bitcode_lib("device")


def test_tensors_without_a_schedule():
    layer = Path(__file__).parents[3] / "examples" / "bias_relu.mlir"
    assert "a function on tensors needs a schedule" in error_text(layer)


def test_names_stay_text_in_ptx_and_svg(tmp_path):
    name, path = "--help; $(x) <b>&", tmp_path / '-o <i>& "q" \\\n\t.mlir'
    path.write_text(KERNEL.replace("@fill", f'@"{name}"'))
    program = nv.compile(path, profile=True)
    program[name](np.zeros(32, np.float32))
    [kernel] = program.resources
    assert kernel.isidentifier()
    texts = ElementTree.fromstring(program.profiles[0].svg()).itertext()
    assert any("= memref.load %out[%x] : memref<32xf32>" in text for text in texts)


def test_module_is_left_as_it_was():
    with ir.Context():
        module = ir.Module.parse(KERNEL)
    before = module.operation.get_asm(enable_debug_info=True)
    assert ".entry" in nv.compile(module).ptx
    assert module.operation.get_asm(enable_debug_info=True) == before


def test_syntax_error_shows_the_line_and_a_caret(tmp_path):
    path = tmp_path / "bad.mlir"
    path.write_bytes(b"\xef\xbb\xbffunc.func @f() {\r\n\treturn %nothing : i32\r\n}\r\n")
    assert error_text(path).splitlines() == [
        f"{path}:2:9: error: use of undeclared SSA value name",
        "\treturn %nothing : i32",
        "\t       ^",
    ]


def test_verifier_error_has_no_dump_of_the_op():
    text = error_text("func.func @f() -> i32 {\n  return\n}")
    assert text.startswith("<source>:2:3: error: 'func.return' op has 0 operands")
    assert text.endswith("\n  return\n  ^")


def test_error_in_a_built_module_points_at_its_location(tmp_path):
    script = tmp_path / "build.py"
    script.write_text("first line\nsecond line\n")
    with ir.Context(), ir.Location.name("f", ir.Location.file(str(script), 2, 8)):
        module = ir.Module.create()
        ir.Operation.create("func.return", ip=ir.InsertionPoint(module.body))
    text = error_text(module)
    assert text.startswith(f"{script}:2:8: error:")
    assert text.endswith("second line\n       ^")


def test_wrong_kind_of_input():
    assert "choose from sm_70" in error_text(KERNEL, arch="sm_9")
    with pytest.raises(TypeError, match="must be a path, MLIR text or"):
        nv.compile(7)
    with pytest.raises(FileNotFoundError):
        nv.compile("missing.mlir")


@pytest.mark.parametrize(
    "source",
    [
        f"{WITH_SEQUENCE} {{ {PAYLOAD} {SEQUENCE} }}",
        f"{PAYLOAD} {WITH_SEQUENCE} {{ {SEQUENCE} }}",
        f"module {{ {PAYLOAD} }} {WITH_SEQUENCE} {{ {SEQUENCE} }}",
    ],
    ids=["one module", "sequence nested", "both nested"],
)
def test_transform_sequence_is_applied_and_dropped(source):
    assert nv.compile(source, device="emulator")["renamed"]() == 7


def test_transform_sequence_with_no_entry_point():
    sequence = SEQUENCE.replace("__transform_main", "other")
    assert "__transform_main" in error_text(f"{WITH_SEQUENCE} {{ {PAYLOAD} {sequence} }}")


@pytest.mark.parametrize("arch", ["sm_70", "sm_80", "sm_90a"])
def test_cubin_sass_and_resources(arch):
    program = nv.compile(KERNEL, arch=arch)
    assert program.cubin.startswith(b"\x7fELF")
    assert "BAR.SYNC" in program.sass
    [used] = program.resources.values()
    assert 0 < used.registers < 32
    assert (used.static_shared_bytes, used.dynamic_shared_bytes) == (128, 2048)
    assert (used.spill_bytes, used.notes) == (0, ())


def test_spills_and_notes_go_to_their_kernel():
    note = "(C7510) Potential Performance Loss: wgmma is serialized in the function 'slow'"
    log = f"""\
ptxas info    : {note}
ptxas info    : Compiling entry function 'slow' for 'sm_90a'
ptxas info    : Function properties for slow
    24 bytes stack frame, 20 bytes spill stores, 16 bytes spill loads
ptxas info    : Used 255 registers, used 1 barriers, 64 bytes smem
ptxas info    : Compiling entry function 'fast' for 'sm_90a'
ptxas info    : Function properties for fast
    0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads
ptxas info    : Used 8 registers, used 0 barriers
"""
    slow, fast = Assembly(b"", log).resources().values()
    assert (slow.registers, slow.stack_bytes, slow.spill_bytes) == (255, 24, 36)
    assert slow.notes == (note,)
    assert (fast.registers, fast.static_shared_bytes, fast.notes) == (8, 0, ())


def ptx_with(instruction):
    return f"""\
.version 8.0
.target sm_90a
.address_size 64
.file 1 "kernel.mlir"
.visible .entry kernel() {{
  .loc 1 41 12
  {instruction}
  ret;
}}
"""


def test_real_ptxas_note_is_reported():
    assembly = assemble(ptx_with("setmaxnreg.inc.sync.aligned.u32 232;"), "sm_90a")
    [note] = assembly.resources()["kernel"].notes
    assert "setmaxnreg" in note


def test_ptxas_error_is_moved_to_the_source_line():
    with pytest.raises(nv.CompileError) as error:
        assemble(ptx_with("mov.u32 %missing, 0;"), "sm_90a")
    assert "kernel.mlir:41:12: error:" in str(error.value)
    assert "PTX line 7: mov.u32 %missing, 0;" in str(error.value)


def test_kernel_error_survives_pickling():
    error = nv.KernelError("race", "two writes")
    error.output = "printed"
    copy = pickle.loads(pickle.dumps(error))
    assert (copy.kind, str(copy), copy.output) == ("race", "two writes", "printed")
