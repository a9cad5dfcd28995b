"""The first steps of docs/contractions.md do what the page shows."""

import re
import shlex
import subprocess
import sysconfig
from pathlib import Path

import pytest
from harness import REPOSITORY

PAGE = (REPOSITORY / "docs/contractions.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.S)


COMMANDS = dict(re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", "".join(blocks("console")), re.M))


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for source in blocks("mlir"):
        Path(source.split()[1]).write_text(source)


def run(word):
    """Runs the page's commands that have `word`, and gives how many there are."""
    commands = [command for command in COMMANDS if word in command]
    for command in commands:
        tool, *arguments = shlex.split(command)
        script = Path(sysconfig.get_path("scripts"), tool)
        done = subprocess.run([script, *arguments], capture_output=True, text=True)
        shown = COMMANDS[command].splitlines()
        assert done.returncode == bool(shown), done.stderr
        assert set(shown) <= set(done.stderr.splitlines()), done.stderr
        assert shown or not done.stderr
    return len(commands)


def test_a_fragment_does_not_fit_a_small_buffer():
    assert run("small.mlir") == 1


def test_any_order_of_iterators_converts_in_a_plain_function():
    assert run("mma.mlir") == 2
    [script] = blocks("python")
    exec(script, {})


def test_host_code_is_told_where_the_ops_belong():
    assert run("host.mlir") == 1


def test_the_same_source_compiles_for_rdna3():
    assert run("rdna3") == 2
    assert "@llvm.amdgcn.wmma.f32.16x16x16.f16" in Path("rdna3.ll").read_text()
