"""Write, compile, run and debug tensor-core kernels in MLIR's NVGPU dialect."""

from importlib import import_module

from mlir_nvgpu.errors import CompileError, DeviceError, KernelError

# Importing the package loads nothing heavy, not even `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    import mlir_nvgpu.ir as ir  # noqa: F401  (the build adds it, so type checkers must be told)
    from mlir_nvgpu import lang, ops, schedules
    from mlir_nvgpu.api import compile
    from mlir_nvgpu.devices.tensor_map import TensorMap
    from mlir_nvgpu.program.program import Program
    from mlir_nvgpu.program.ptx import load_ptx

__all__ = [
    "CompileError",
    "DeviceError",
    "KernelError",
    "Program",
    "TensorMap",
    "compile",
    "lang",
    "load_ptx",
    "ops",
    "schedules",
]

_LAZY_NAMES = {
    "Program": "program.program",
    "TensorMap": "devices.tensor_map",
    "compile": "api",
    "load_ptx": "program.ptx",
}


def __getattr__(name: str) -> object:
    if name in ("lang", "ops", "schedules"):
        return import_module(f"{__name__}.{name}")
    if name not in _LAZY_NAMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"{__name__}.{_LAZY_NAMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
