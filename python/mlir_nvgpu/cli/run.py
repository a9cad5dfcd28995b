"""`nvgpu-run`: compiles a module and calls a host function that takes no arguments."""

import sys

from mlir_nvgpu.api import compile
from mlir_nvgpu.cli.common import as_command, make_parser, read_input, read_script
from mlir_nvgpu.devices.selection import DEVICE_NAMES


def main() -> None:
    parser = make_parser("nvgpu-run", "Compile an MLIR module and run it.")
    parser.add_argument("--entry", default="main", help="function to call (default: %(default)s)")
    parser.add_argument(
        "--device",
        choices=DEVICE_NAMES,
        default="auto",
        help="auto, the default, takes a GPU that can run the target, else the emulator",
    )
    parser.add_argument("--no-check", action="store_true", help="turn the emulator's checks off")
    parser.add_argument("--exact", action="store_true", help="emulate tensor cores bit for bit")
    parser.add_argument("--profile", action="store_true", help="report on each launch to stderr")
    options = parser.parse_args()
    with as_command(parser.prog):
        program = compile(
            read_input(options.file),
            options.arch,
            schedule=read_script(options.schedule),
            device=options.device,
            check=not options.no_check,
            exact=options.exact,
            profile=options.profile,
        )
        if options.entry not in program:
            known = ", ".join(program) or "none"
            raise ValueError(
                f"there is no host function @{options.entry}; --entry may name: {known}"
            )
        function = program[options.entry]
        if function.signature.parameters:
            raise ValueError(
                f"@{function.signature} takes arguments; call it from Python, "
                "or from a function that takes none"
            )
        results = function()
        if results is not None:
            print(*results if isinstance(results, tuple) else [results])
        for profile in program.profiles:
            print(profile, file=sys.stderr)
