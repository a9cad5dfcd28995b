"""Configures lit. `nvgpu-opt` and `filecheck` come from the environment that holds lit."""

import os
import sysconfig
from pathlib import Path

import lit.formats

config = globals()["config"]
tests = Path(__file__).parent

config.name = "mlir-nvgpu"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.excludes = ["python"]
config.test_source_root = str(tests)
config.test_exec_root = str(tests.parent / "build" / "lit")
config.environment["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
