"""Writes type stubs for the extension modules just built: `write_native_stubs.py STUBS LIBS`."""

import importlib
import re
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType

from nanobind.stubgen import StubGen

_LIBS = "mlir_nvgpu._mlir_libs"
_IR = f"{_LIBS}._mlir.ir"
# Upstream writes some signatures by hand, and they name these without importing them.
_IMPORTS = f"\nimport {_IR}\nfrom {_IR} import Attribute, Context, Location, Type, TypeID\n"
# `_mlir_libs/__init__.py` adds the error to `ir` when it is imported.
_REST_OF_IR = """
from typing import Generic

class MLIRError(Exception):
    message: str
    error_diagnostics: list[DiagnosticInfo]
"""


def write_stub(name: str, file: Path) -> None:
    module = importlib.import_module(f"{_LIBS}.{name}")
    generator = StubGen(module, include_private=True)
    generator.put(module)
    text = re.sub(r"(?<![\w.])(_mlir|mlir_nvgpu)\.ir\b", _IR, generator.get())
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text + (_REST_OF_IR if module.__name__ == _IR else _IMPORTS), "utf-8")


def main(stubs: Path, libs: Path) -> None:
    # Ahead of the finder of an editable install, which would give the last build's modules.
    sys.meta_path.insert(0, PathFinder)
    # Empty packages, as the real `_mlir_libs` hides the native `Context` behind a subclass.
    for package in ("mlir_nvgpu", _LIBS):
        sys.modules[package] = ModuleType(package)
        sys.modules[package].__path__ = [str(libs)]
    write_stub("_mlir", stubs / "_mlir/__init__.pyi")
    for name in ("ir", "passmanager", "rewrite"):
        write_stub(f"_mlir.{name}", stubs / f"_mlir/{name}.pyi")
    for name in sorted({file.name.partition(".")[0] for file in libs.glob("_*.so")} - {"_mlir"}):
        write_stub(name, stubs / f"{name}.pyi")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
