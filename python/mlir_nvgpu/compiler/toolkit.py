"""Finds and runs NVIDIA's tools, from their wheels or from an installed toolkit."""

import functools
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from mlir_nvgpu.errors import CompileError

OUTPUT_FILE = "kernel.cubin"
_WHEELS = {"ptxas": "nvidia-cuda-nvcc", "nvdisasm": "nvidia-cuda-nvdisasm"}


def _in_wheels(file: str) -> str | None:
    """Pathfinder looks here first too, but importing it is a fifth of a command's start."""
    package = find_spec("nvidia")
    folders = (package and package.submodule_search_locations) or ()
    paths = (Path(folder, "cu13", file) for folder in folders)
    return next((str(path) for path in paths if path.exists()), None)


@functools.cache
def find_tool(name: str) -> str:
    if path := _in_wheels(f"bin/{name}"):
        return path
    from cuda import pathfinder

    if path := pathfinder.find_nvidia_binary_utility(name):
        return str(path)
    raise CompileError(f"{name} was not found; install it with `pip install {_WHEELS[name]}`")


@functools.cache
def find_libdevice() -> str:
    if path := _in_wheels("nvvm/libdevice/libdevice.10.bc"):
        return path
    from cuda import pathfinder

    try:
        return str(pathfinder.find_bitcode_lib("device"))
    except pathfinder.BitcodeLibNotFoundError:
        raise CompileError(
            "libdevice was not found; install it with `pip install nvidia-nvvm`"
        ) from None


class Run(NamedTuple):
    status: int
    output: bytes
    log: str


def run_tool(name: str, file_name: str, contents: bytes, *flags: str) -> Run:
    """Runs in a folder of its own, so that no name of the user's reaches the command line.

    The output is the file `OUTPUT_FILE` if `flags` name it, and else what the tool prints.
    """
    # Imported here because PTX, and a cubin from the cache, need neither.
    import subprocess
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, file_name).write_bytes(contents)
        command = [find_tool(name), *flags, file_name]
        run = subprocess.run(command, cwd=folder, capture_output=True, check=False)
        file = Path(folder, OUTPUT_FILE)
        output = file.read_bytes() if file.exists() else run.stdout
    return Run(run.returncode, output, run.stderr.decode(errors="replace"))
