"""What a user registers with the bindings, or overloads, does not reach the package's Python.

Nothing can be unregistered, so each case has a process of its own.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.mark.parametrize(
    "kind", ["value_casters", "type_casters", "attribute_builders", "op_classes", "operators"]
)
def test_every_way_in_works_beside(kind):
    command = [sys.executable, HERE / "overloading_user.py", kind]
    environment = os.environ | {"MLIR_NVGPU_CACHE_DIR": ""}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and not done.stderr, done.stderr
