"""These tests use the package from outside, so `make test-wheel` runs them on the wheel too."""

import os
import subprocess
import sysconfig

import pytest


@pytest.fixture
def run(tmp_path):
    """Runs a command of this environment in an empty folder, and returns what it printed."""

    def run(*command, status=0, **variables):
        path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
        done = subprocess.run(
            list(map(str, command)),
            cwd=tmp_path,
            env={**os.environ, "PATH": path, **variables},
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def examples(pytestconfig):
    return pytestconfig.rootpath / "examples"
