"""`nvgpu-run`: compiles a module, calls a host function on .npy files, and writes its outputs."""

import argparse
import os
import re
import sys
from collections.abc import Sequence
from typing import Any

from mlir_nvgpu.api import compile
from mlir_nvgpu.arrays.types import MemRefType
from mlir_nvgpu.cli.arguments import Arguments, as_npy
from mlir_nvgpu.cli.common import as_command, make_parser
from mlir_nvgpu.cli.inputs import read_inputs
from mlir_nvgpu.cli.outputs import check_writable, write_files
from mlir_nvgpu.program.function import Function
from mlir_nvgpu.program.program import Program


def _parse_options() -> argparse.Namespace:
    parser = make_parser("nvgpu-run", "Compile an MLIR module and call one of its functions.")
    parser.add_argument(
        "arguments",
        metavar="ARGUMENT",
        nargs="*",
        default=[],
        help="a number; IN.npy, an array that is only read; OUT.npy=zeros[:256x512] or "
        "OUT.npy=IN.npy, an array that starts as that and is written to OUT.npy",
    )
    parser.add_argument("--entry", help="function to call (default: main, or the only one)")
    parser.add_argument(
        "-o",
        dest="outputs",
        metavar="OUT.npy",
        action="append",
        default=[],
        help="once for each array that the function returns (default: print them)",
    )
    parser.add_argument(
        "--device",
        default="auto",
        help="cuda, cuda:1, emulator, or auto, the default: a GPU that can run the target, "
        "else the emulator",
    )
    parser.add_argument("--no-check", action="store_true", help="turn the emulator's checks off")
    parser.add_argument("--exact", action="store_true", help="emulate tensor cores bit for bit")
    parser.add_argument("--profile", action="store_true", help="report on each launch to stderr")
    # After a space, a number such as -1e-3 is not taken for an option.
    words = [re.sub(r"^(?=-(\.?\d|inf$))", " ", word) for word in sys.argv[1:]]
    return parser.parse_intermixed_args(words)


def main() -> None:
    options = _parse_options()
    with as_command("nvgpu-run"):
        source, script = read_inputs(options.file, options.schedule)
        program = compile(
            source,
            options.arch,
            schedule=script,
            device=options.device,
            check=not options.no_check,
            exact=options.exact,
            profile=options.profile,
        )
        function = _find_entry(program, options.entry)
        arguments = Arguments(function.signature, options.arguments)
        outputs = _assign_outputs(function, options.outputs)
        returned = function(*arguments.values)
        results = [returned] if len(function.signature.results) == 1 else returned or []
        if printed := [each for number, each in enumerate(results) if number not in outputs]:
            print(*printed, flush=True)
        for profile in program.profiles:
            print(profile, file=sys.stderr)
        _save([*arguments.outputs(results), *((outputs[n], results[n]) for n in outputs)])


def _find_entry(program: Program, name: str | None) -> Function:
    names = list(program)
    name = name or (names[0] if len(names) == 1 else "main")
    if name not in names:
        known = ", ".join(names) or "none"
        raise ValueError(f"there is no host function @{name}; --entry may name: {known}")
    return program[name]


def _assign_outputs(function: Function, files: Sequence[str]) -> dict[int, str]:
    """The file for each result that is an array, by the result's position."""
    results = function.signature.results
    positions = [number for number, each in enumerate(results) if isinstance(each, MemRefType)]
    if files and len(files) != len(positions):
        raise ValueError(
            f"@{function.signature.name} returns {len(positions)} array(s), but -o is given "
            f"{len(files)} time(s); pass an argument that it changes as OUT.npy=IN.npy"
        )
    for file in files:
        check_writable(file)
    return dict(zip(positions, files, strict=False))


def _save(arrays: Sequence[tuple[str, Any]]) -> None:
    by_path: dict[str, tuple[str, Any]] = {}
    for name, array in arrays:
        if by_path.setdefault(os.path.realpath(name), (name, array))[1] is not array:
            raise ValueError(f"two arrays would be written to {name}; give -o another file")
    write_files({name: as_npy(array) for name, array in by_path.values()})
    if by_path:
        print("nvgpu-run: wrote", ", ".join(name for name, _ in by_path.values()), file=sys.stderr)
