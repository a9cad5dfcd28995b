"""PTX to cubin and SASS, and what ptxas says about each kernel."""

import re
from dataclasses import dataclass

from mlir_nvgpu._mlir_libs import _nvgpu
from mlir_nvgpu.compiler import cache
from mlir_nvgpu.compiler.toolkit import INPUT, find_tool, run_tool
from mlir_nvgpu.errors import CompileError

_UNREADABLE = re.compile(rb'\\["\\]|[\x80-\xff]')


@dataclass(frozen=True)
class Resources:
    """What one kernel uses: registers, stack and spills per thread, shared memory per block."""

    registers: int
    stack_bytes: int
    spill_store_bytes: int
    spill_load_bytes: int
    static_shared_bytes: int
    # ptxas's warnings and performance notes, such as C7510 for serialised wgmma.
    notes: tuple[str, ...]
    # The most that any launch asks for; None if that is known only at run time.
    dynamic_shared_bytes: int | None = None

    @property
    def spill_bytes(self) -> int:
        return self.spill_store_bytes + self.spill_load_bytes

    def __str__(self) -> str:
        dynamic = "run-time" if self.dynamic_shared_bytes is None else self.dynamic_shared_bytes
        summary = (
            f"{self.registers} registers, {self.spill_bytes} bytes of spills, "
            f"{self.static_shared_bytes} static + {dynamic} dynamic bytes of shared memory"
        )
        return "\n  ".join([summary, *self.notes])


@dataclass(frozen=True)
class Assembly:
    cubin: bytes
    log: str

    def resources(self) -> dict[str, Resources]:
        """Each kernel's resources, by name."""
        _, *parts = re.split(r"Compiling entry function '([^']+)'", self.log)
        reports = dict(zip(parts[::2], parts[1::2], strict=True))
        notes = re.findall(r"^ptxas .*?(?:warning *: |(?=\(C\d+\)))(.*)$", self.log, re.MULTILINE)
        return {
            kernel: Resources(
                registers=_first_count(report, "registers"),
                stack_bytes=_first_count(report, "bytes stack frame"),
                spill_store_bytes=_first_count(report, "bytes spill stores"),
                spill_load_bytes=_first_count(report, "bytes spill loads"),
                static_shared_bytes=_first_count(report, "bytes smem"),
                # A note is this kernel's unless it names another one.
                notes=tuple(
                    note
                    for note in notes
                    if f"'{kernel}'" in note or not any(f"'{other}'" in note for other in reports)
                ),
            )
            for kernel, report in reports.items()
        }

    def sass(self) -> str:
        run = run_tool("nvdisasm", self.cubin, "--print-code")
        if run.status:
            raise CompileError(f"nvdisasm failed with status {run.status}:\n{run.log}")
        return run.output.decode(errors="replace")


def _first_count(report: str, unit: str) -> int:
    match = re.search(rf"(\d+) {unit}", report)
    return int(match[1]) if match else 0


def assemble(ptx: str, arch: str) -> Assembly:
    flags = ("--verbose", "--generate-line-info", f"--gpu-name={_nvgpu.cubin_chip(arch)}")

    def run_ptxas() -> tuple[bytes, str]:
        # In the name of a file, ptxas takes only ASCII and octal escapes.
        text = _UNREADABLE.sub(lambda match: b"\\%03o" % match[0][-1], ptx.encode())
        run = run_tool("ptxas", text, *flags, "-o")
        if run.status:
            raise CompileError(_explain_failure(ptx, arch, run.log, run.status))
        return run.output, run.log

    return Assembly(*cache.cached((cache.identity(find_tool("ptxas")), *flags, ptx), run_ptxas))


def _explain_failure(ptx: str, arch: str, log: str, status: int) -> str:
    """ptxas's errors, each moved to the source line that the PTX's `.loc` gives for it."""
    lines = ptx.split("\n")
    files = dict(re.findall(r'\.file\s+(\d+)\s+"([^"]*)"', ptx))
    report = [f"ptxas refused the PTX for {arch} (status {status})"]
    for message in log.splitlines():
        if match := re.match(rf"ptxas {INPUT}, line (\d+); (\w+) *: (.*)", message):
            number = int(match[1])
            function = "\n".join(lines[:number]).rpartition("\n}")[2]
            locations = re.findall(r"\.loc\s+(\d+)\s+(\d+)\s+(\d+)", function)
            prefix = ""
            if locations and locations[-1][0] in files:
                file, line, column = locations[-1]
                prefix = f"{files[file]}:{line}:{column}: "
            report.append(f"{prefix}{match[2]}: {match[3]}")
            report += [
                f"  PTX line {number}: {text.strip()}" for text in lines[number - 1 : number]
            ]
        elif not message.startswith("ptxas info"):
            report.append(message)
    return "\n".join(report)
