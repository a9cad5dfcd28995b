"""Compiling leaves CUDA alone, so that a process that is forked later can start it."""

import os
import subprocess
import sys
from pathlib import Path

NULL_DRIVER = Path(__file__).parents[3] / "benchmarks" / "compiling" / "null_driver.c"
SCRIPT = """
import ctypes, os, numpy as np, mlir_nvgpu as nv
from mlir_nvgpu import lang as nl

@nl.kernel
def clear(x):
    with nl.grid(nl.multiprocessors()) as block:
        x[block] = 0

def in_child(function):
    if child := os.fork():
        return os.waitpid(child, 0)
    try:
        function()
        print(ctypes.c_long.in_dll(ctypes.CDLL("libcuda.so.1"), "launches").value, flush=True)
    except nv.DeviceError as error:
        print(error, flush=True)
    os._exit(0)

x, a = np.ones(132, np.float32), np.ones((64, 64), np.float16)
compiled = clear.compile(x)
nv.ops.matmul.candidates(a, a)
programs = compiled, nv.ops.matmul.compile(a, a), nv.compile(compiled.mlir, device="cuda")
print({(each.arch, each.device.name, each.device.multiprocessors) for each in programs}, flush=True)
in_child(lambda: clear(x))
clear(x)
in_child(lambda: nv.ops.matmul(a, a))
in_child(lambda: clear.options(device="cuda")(x))
"""


def test_a_child_can_launch_what_its_parent_compiled(tmp_path):
    library = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(["cc", NULL_DRIVER, *library], check=True)
    (tmp_path / "script.py").write_text(SCRIPT)
    environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    command = [sys.executable, tmp_path / "script.py"]
    lines = subprocess.check_output(command, env=environment, text=True).splitlines()
    assert lines[:2] == ["{('sm_90a', 'cuda', 132)}", "1"]
    assert ["was forked" in line for line in lines[2:]] == [True, True]
