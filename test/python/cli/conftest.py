import signal
import subprocess
import sys
import sysconfig
from importlib import import_module
from pathlib import Path

import numpy  # noqa: F401  (nvgpu-compile would keep it out of this process)
import pytest


@pytest.fixture
def command():
    """Runs one of the environment's console scripts."""

    def run(name, *arguments, stdin=""):
        script = Path(sysconfig.get_path("scripts"), name)
        return subprocess.run(
            [script, *map(str, arguments)], input=stdin, capture_output=True, text=True, timeout=120
        )

    return run


@pytest.fixture
def call(tmp_path, monkeypatch, capfd):
    """Runs "compile" or "run" in this process, in an empty folder. Gives its output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    handlers = {each: signal.getsignal(each) for each in (signal.SIGINT, signal.SIGPIPE)}

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        import_module(f"mlir_nvgpu.cli.{name}").main()
        return capfd.readouterr()

    yield run
    for number, handler in handlers.items():
        signal.signal(number, handler)
