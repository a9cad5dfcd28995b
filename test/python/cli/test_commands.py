"""The three commands, run as a user runs them."""

import os
import signal
import sysconfig
from pathlib import Path
from subprocess import PIPE, Popen

import pytest

PROGRAM = """
func.func @main() -> i32 {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  vector.print str "before\\n"
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%x, %y, %z) in (%sx = %c2, %sy = %c1, %sz = %c1) {
    gpu.printf "thread %lld\\n", %x : index
    gpu.terminator
  }
  vector.print str "after\\n"
  %answer = arith.constant 42 : i32
  return %answer : i32
}
func.func @fail() {
  %false = arith.constant false
  cf.assert %false, "as expected"
  return
}
func.func @needs(%n: index) {
  return
}
"""


def test_opt_is_the_native_tool(command):
    done = command("nvgpu-opt", "--nvgpu-outline-kernels", stdin=PROGRAM)
    assert (done.returncode, "gpu.launch_func" in done.stdout) == (0, True)
    assert command("nvgpu-opt", stdin="nonsense").returncode == 1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ((), ".target sm_90a"),
        (("--emit", "nvvm"), "nvvm.read.ptx.sreg.tid.x"),
        (("--emit", "llvm"), "ptx_kernel"),
        (("--emit", "sass", "--arch", "sm_80"), "EXIT"),
    ],
)
def test_compile_stages(command, options, words):
    assert words in command("nvgpu-compile", "-", *options, stdin=PROGRAM).stdout


def test_compile_writes_its_file_only_on_success(command, tmp_path):
    source, cubin = tmp_path / "kernel.mlir", tmp_path / "kernel.cubin"
    source.write_text("func.func @f() {\n  oops\n}")
    failed = command("nvgpu-compile", source, "--emit", "cubin", "-o", cubin)
    assert (failed.returncode, cubin.exists()) == (1, False)
    assert failed.stderr.startswith(f"{source}:2:3: error:")
    source.write_text(PROGRAM)
    assert command("nvgpu-compile", source, "--emit", "cubin", "-o", cubin).returncode == 0
    assert cubin.read_bytes().startswith(b"\x7fELF")


def test_run_prints_in_order_and_says_its_device_once(command):
    done = command("nvgpu-run", "-", stdin=PROGRAM)
    assert (done.returncode, done.stdout) == (0, "before\nthread 0\nthread 1\nafter\n42\n")
    [choice] = done.stderr.splitlines()
    assert choice.startswith("mlir-nvgpu: running on")


def test_run_profile_goes_to_stderr(command):
    done = command("nvgpu-run", "-", "--profile", stdin=PROGRAM)
    assert done.stdout.endswith("after\n42\n")
    assert "main_kernel" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "stdin", "words"),
    [
        (("nvgpu-run", "-", "--entry", "fail"), PROGRAM, "assertion failed: as expected"),
        (("nvgpu-run", "-", "--entry", "needs"), PROGRAM, "@needs(index) takes 1 argument, not 0"),
        (("nvgpu-run", "-", "--entry", "other"), PROGRAM, "--entry may name: main, fail, needs"),
        (("nvgpu-run", "missing.mlir"), "", "No such file"),
        (("nvgpu-compile", "-"), "", "has no device code"),
    ],
    ids=["assertion", "arguments", "entry", "file", "empty"],
)
def test_failure_is_a_message_and_status_1(command, arguments, stdin, words):
    done = command(*arguments, stdin=stdin)
    assert done.returncode == 1
    assert words in done.stderr
    assert "Traceback" not in done.stderr


MATMUL = """
func.func @main() -> f32 {
  %c0 = arith.constant 0 : index
  %one = arith.constant 1.0 : f16
  %zero = arith.constant 0.0 : f32
  %a = memref.alloc() : memref<40x40xf16>
  %c = memref.alloc() : memref<40x40xf32>
  linalg.fill ins(%one : f16) outs(%a : memref<40x40xf16>)
  linalg.fill ins(%zero : f32) outs(%c : memref<40x40xf32>)
  linalg.matmul ins(%a, %a : memref<40x40xf16>, memref<40x40xf16>) outs(%c : memref<40x40xf32>)
  %corner = memref.load %c[%c0, %c0] : memref<40x40xf32>
  return %corner : f32
}
"""


def test_a_schedule_goes_to_both_commands_and_replays(command, tmp_path):
    (tmp_path / "options.py").write_text("STAGES = 2")
    script, printed = tmp_path / "script.py", tmp_path / "script.mlir"
    script.write_text(
        "import mlir_nvgpu as nv, options\nschedule = nv.schedules.matmul(stages=options.STAGES)"
    )
    options = "-", "--schedule", script
    assert "wgmma" in command("nvgpu-compile", *options, stdin=MATMUL).stdout
    assert command("nvgpu-run", *options, "--device", "emulator", stdin=MATMUL).stdout == "40.0\n"
    command("nvgpu-compile", *options, "--emit", "transform", "-o", printed, stdin=MATMUL)
    library = f"--transform-preload-library=transform-library-paths={printed}"
    replayed = command("nvgpu-opt", library, "--transform-interpreter", stdin=MATMUL).stdout
    assert "nvgpu.tile.dot" in replayed
    assert command("nvgpu-run", "-", "--device", "emulator", stdin=replayed).stdout == "40.0\n"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (None, "No such file"),
        ("def script(payload): pass", "has no function called schedule"),
        ("def schedule(payload)", "SyntaxError"),
        ("def schedule(payload):\n  payload.tile()", 'script.py", line 2, in schedule'),
    ],
)
def test_a_script_that_is_wrong(call, text, words):
    Path("program.mlir").write_text(PROGRAM)
    if text is not None:
        Path("script.py").write_text(text)
    with pytest.raises(SystemExit, match=words) as ending:
        call("compile", "program.mlir", "--schedule", "script.py")
    assert "mlir_nvgpu/" not in str(ending.value)


def test_a_script_from_a_pipe_with_a_byte_order_mark(call):
    Path("a é.mlir").write_text(MATMUL)
    reading, writing = os.pipe()
    script = "def schedule(payload):  # é\r\n"
    script += "  payload.bufferize().match_contractions()[0].tile_result(0, 1)"
    os.write(writing, script.encode("utf-8-sig"))
    os.close(writing)
    with pytest.raises(SystemExit) as ending:
        call("compile", "a é.mlir", "--arch", "90A", "--schedule", f"/dev/fd/{reading}")
    os.close(reading)
    place, line, caret = str(ending.value).splitlines()[-3:]
    assert place.startswith(f"/dev/fd/{reading}:2:")
    assert line[len(caret) - 1 :] == "tile_result(0, 1)"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (".", ".: Is a directory"),
        ("program.mlir -o .", ".: Is a directory"),
        ("program.mlir -o gone/out.ptx", "gone/out.ptx: No such file"),
        ("program.mlir -o /dev/full", "/dev/full: No space left"),
        ("program.mlir -o ./program.mlir", "would overwrite the input"),
        ("program.mlir --arch sm_9", "unknown arch 'sm_9'; choose from sm_70"),
        ("- --schedule -", "cannot both come from standard input"),
    ],
)
def test_wrong_use_writes_nothing(call, capfd, words, message):
    Path("program.mlir").write_text(PROGRAM)
    with pytest.raises(SystemExit) as ending:
        call("compile", *words.split())
    assert ending.value.code and message in f"{ending.value}{capfd.readouterr().err}"
    assert [each.read_text() for each in Path().iterdir()] == [PROGRAM]


ENDLESS = """
func.func @main() {
  cf.br ^again
^again:
  vector.print str "again\\n"
  cf.br ^again
}
"""


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGPIPE])
def test_ctrl_c_and_a_closed_pipe_end_a_run_in_silence(tmp_path, ending):
    (tmp_path / "endless.mlir").write_text(ENDLESS)
    command = [Path(sysconfig.get_path("scripts"), "nvgpu-run"), "--device=emulator"]
    with Popen([*command, "endless.mlir"], cwd=tmp_path, stdout=PIPE, stderr=PIPE) as process:
        assert process.stdout.readline() == b"again\n"
        if ending == signal.SIGINT:
            process.send_signal(ending)
        else:
            process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (-ending, b"")
