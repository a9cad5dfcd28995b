import subprocess
import sysconfig
from pathlib import Path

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
