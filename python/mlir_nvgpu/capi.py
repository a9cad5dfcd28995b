"""Where an outside extension finds the C API."""

from pathlib import Path

from mlir_nvgpu import _mlir_libs


def include_dir() -> Path:
    """The folder that holds `mlir-nvgpu-c/` and `mlir-c/`."""
    return Path(_mlir_libs.get_include_dirs()[0])


def library() -> Path:
    """The shared library that exports both."""
    return Path(_mlir_libs.get_lib_dirs()[0], "libNVGPUCompiler.so")
