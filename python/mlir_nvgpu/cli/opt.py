"""`nvgpu-opt`: becomes the native tool that the wheel carries."""

import os
import signal
import sys

import mlir_nvgpu


def main() -> None:
    # An editable install spreads the package over two folders.
    paths = [os.path.join(folder, "_mlir_libs", "nvgpu-opt") for folder in mlir_nvgpu.__path__]
    tool = next(filter(os.path.isfile, paths), None)
    if tool is None:
        sys.exit("nvgpu-opt: the native tool is missing from the package; reinstall mlir-nvgpu")
    # Python ignores SIGPIPE, and the tool would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(tool, ["nvgpu-opt", *sys.argv[1:]])
