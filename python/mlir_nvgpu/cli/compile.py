"""`nvgpu-compile`: writes a module's device code at one stage of the way down."""

import json
import os
import sys
from collections.abc import Callable
from functools import partial

import mlir_nvgpu as nv
from mlir_nvgpu.cli.common import as_command, make_parser
from mlir_nvgpu.cli.inputs import read_inputs
from mlir_nvgpu.cli.outputs import check_writable, write_files
from mlir_nvgpu.compiler.pipeline import Compilation

_STAGES: dict[str, Callable[[Compilation], bytes]] = {
    "nvvm": lambda compilation: compilation.nvvm.encode(),
    "llvm": lambda compilation: compilation.llvm.encode(),
    "ptx": lambda compilation: compilation.ptx.encode(),
    "cubin": lambda compilation: compilation.assembly.cubin,
    "sass": lambda compilation: compilation.assembly.sass().encode(),
}


def main() -> None:
    parser = make_parser("nvgpu-compile", "Compile the kernels of an MLIR module.")
    parser.add_argument(
        "--emit",
        choices=["transform", *_STAGES, "metadata", "header"],
        default="ptx",
        help="(default: %(default)s)",
    )
    parser.add_argument(
        "--prefix", default="kernels", help="starts each name in a header (default: %(default)s)"
    )
    parser.add_argument("-o", dest="output", metavar="OUT", default="-", help="(default: stdout)")
    options = parser.parse_args()
    if options.emit == "cubin" and options.output == "-" and sys.stdout.isatty():
        parser.error("a cubin is binary; name a file with -o")
    if options.emit == "transform" and options.schedule is None:
        parser.error("--emit transform prints a script as IR; name one with --schedule")
    inputs = [os.path.realpath(each) for each in (options.file, options.schedule) if each]
    if os.path.isfile(options.output) and os.path.realpath(options.output) in inputs:
        parser.error(f"-o would overwrite the input {options.output}")
    if options.schedule is None and options.emit in _STAGES:
        # MLIR's bindings would import it, at a third of the command's time, but do not need it.
        sys.modules.setdefault("numpy", None)  # type: ignore[arg-type]
    with as_command(parser.prog):
        source, script = read_inputs(options.file, options.schedule)
        check_writable(options.output)
        if script is not None and options.emit == "transform":
            output = nv.schedules.transform_ir(script, source, options.arch).encode()
        elif options.emit == "metadata":
            program = nv.compile(source, options.arch, schedule=script)
            output = json.dumps(program.launch_metadata(), indent=1).encode() + b"\n"
        elif options.emit == "header":
            program = nv.compile(source, options.arch, schedule=script)
            output = program.c_header(options.prefix).encode()
        else:
            scheduler = None if script is None else partial(nv.schedules.build_sequence, script)
            output = _STAGES[options.emit](Compilation(source, options.arch, scheduler))
        write_files({options.output: output})
