"""nvgpu-opt on files as people save them."""

import codecs
import subprocess
import sysconfig
from pathlib import Path

import pytest

TEXT = """// Größe ≤ 32
func.func @main(%x: memref<32xf32>) {
  %c1 = arith.constant 1 : index
  gpu.launch blocks(%i, %j, %k) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%t, %u, %v) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    gpu.terminator
  }
  return
}
""".encode()


def opt(*arguments, stdin=b""):
    tool = Path(sysconfig.get_path("scripts"), "nvgpu-opt")
    return subprocess.run([tool, *arguments], input=stdin, capture_output=True)


def test_every_form_gives_the_same_module(tmp_path):
    expected = opt(stdin=TEXT).stdout
    assert b"gpu.launch" in expected
    path = tmp_path / "my kernel.mlir"
    windows = codecs.BOM_UTF8 + TEXT.replace(b"\n", b"\r\n").rstrip()
    for contents in (windows, opt("--emit-bytecode", stdin=TEXT).stdout):
        path.write_bytes(contents)
        assert opt(path).stdout == opt(stdin=contents).stdout == expected


@pytest.mark.parametrize(
    "flag",
    [
        "--nvgpu-lower-kernels=arch={}",
        "--convert-vector-to-gpu=arch={}",
        "--gpu-lower-to-nvvm-pipeline=cubin-format=isa cubin-chip={}",
    ],
)
def test_spellings_of_a_target(flag):
    runs = [
        opt("--nvgpu-outline-kernels", flag.format(name), stdin=TEXT)
        for name in ("sm_90a", "SM_90A", "90a", "90b")
    ]
    assert [run.returncode for run in runs] == [0, 0, 0, 1]
    assert runs[0].stdout == runs[1].stdout == runs[2].stdout


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (codecs.BOM_UTF8 + b"nonsense", b":1:1: error: custom op 'nonsense' is unknown"),
        (TEXT.decode().encode("utf-16"), b"save it as UTF-8"),
        (b"\nmodule {" * 10000, b":258:8: error: brackets nest 257 deep here"),
        (b"!t = " + b"tuple<" * 10000, b"the limit is 256"),
    ],
    ids=["syntax", "utf-16", "regions", "types"],
)
def test_a_failure_leaves_the_output_as_it_was(tmp_path, contents, message):
    path = tmp_path / "kernel.mlir"
    path.write_bytes(contents)
    run = opt(path, "-o", path)
    assert (run.returncode, path.read_bytes()) == (1, contents)
    assert message in run.stderr


def test_only_real_brackets_nest():
    head = f"#set{{}} = affine_set<(i) : (i <= 0)> // {'(' * 300}\n"
    text = "".join(map(head.format, range(300)))
    text += "module {" * 254 + f'module attributes {{a.b = "\\"{"[" * 300}"}} {{' + "}" * 255
    assert opt(stdin=text.encode()).returncode == 0


def test_files_that_cannot_be_used(tmp_path):
    for arguments in ([tmp_path / "missing.mlir"], ["-o", tmp_path / "missing" / "out.mlir"]):
        run = opt(*arguments, stdin=TEXT)
        assert (run.returncode, run.stderr.count(b"\n")) == (1, 1)
        assert b"No such file" in run.stderr
