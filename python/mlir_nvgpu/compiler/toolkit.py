"""Finds and runs NVIDIA's tools, from their wheels or from an installed toolkit."""

import functools
import subprocess
from pathlib import Path

from mlir_nvgpu.errors import CompileError

_WHEELS = {"ptxas": "nvidia-cuda-nvcc", "nvdisasm": "nvidia-cuda-nvdisasm"}


@functools.cache
def find_tool(name: str) -> str:
    from cuda import pathfinder

    path: str | None = pathfinder.find_nvidia_binary_utility(name)
    if path is None:
        raise CompileError(f"{name} was not found; install it with `pip install {_WHEELS[name]}`")
    return path


@functools.cache
def find_libdevice() -> str:
    from cuda import pathfinder

    try:
        path: str = pathfinder.find_bitcode_lib("device")
    except pathfinder.BitcodeLibNotFoundError as error:
        raise CompileError(
            "libdevice was not found; install it with `pip install nvidia-nvvm`"
        ) from error
    return path


def run_tool(name: str, *arguments: str, folder: Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [find_tool(name), *arguments],
        cwd=folder,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
