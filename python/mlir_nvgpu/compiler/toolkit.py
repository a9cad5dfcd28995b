"""Finds and runs NVIDIA's tools, from their wheels or from an installed toolkit."""

import functools
import subprocess
from importlib.util import find_spec
from pathlib import Path

from mlir_nvgpu.errors import CompileError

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


def run_tool(name: str, *arguments: str, folder: Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [find_tool(name), *arguments],
        cwd=folder,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
