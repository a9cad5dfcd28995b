"""Runs PTX on the CPU. This package reads and links it; the core, in C++, executes it."""

from mlir_nvgpu._mlir_libs._emulator import encode_tensor_map
from mlir_nvgpu.emulator.findings import Finding
from mlir_nvgpu.emulator.module import Kernel, Module, Outcome
from mlir_nvgpu.emulator.profile import Profile, ProfileRow
from mlir_nvgpu.emulator.reader import read_signatures
from mlir_nvgpu.emulator.source import Location
from mlir_nvgpu.emulator.syntax import Parameter

__all__ = [
    "Finding",
    "Kernel",
    "Location",
    "Module",
    "Outcome",
    "Parameter",
    "Profile",
    "ProfileRow",
    "encode_tensor_map",
    "read_signatures",
]
