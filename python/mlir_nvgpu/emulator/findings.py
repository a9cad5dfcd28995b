"""Words what the core found in the user's terms: source lines and the names of variables."""

import re

from mlir_nvgpu.emulator.limits import Dim3
from mlir_nvgpu.emulator.linker import Linked
from mlir_nvgpu.emulator.source import Location, Source
from mlir_nvgpu.errors import KernelError

# The kind, the instruction or -1, the block, the thread, a message with placeholders, and an
# address in the array that is at fault or 0.
CoreFinding = tuple[str, int, Dim3, Dim3 | None, str, int]

_PLACEHOLDER = re.compile(r"\{(at|shared|barrier):(\d+)\}")


class Finding(KernelError):
    """A rule that a running kernel broke, and where it did so."""

    location: Location | None = None
    block: Dim3 | None = None
    thread: Dim3 | None = None


def describe(found: CoreFinding, source: Source, linked: Linked) -> Finding:
    kind, index, block, thread, template, address = found

    def fill(placeholder: re.Match[str]) -> str:
        what, number = placeholder[1], int(placeholder[2])
        if what != "at":
            return linked.shared.name(number, is_barrier=what == "barrier")
        if number >= len(linked.origins):  # A kernel's own text, from an assertion.
            return placeholder[0]
        return str(source.location(linked.origins[number]))

    where = f"block {block}, thread {thread}" if thread else f"block {block}"
    headline, *details = _PLACEHOLDER.sub(fill, template).splitlines() or [""]
    lines = [f"{kind} in {where}: {headline}", *(f"  {line.lstrip()}" for line in details)]
    location = None
    if index >= 0:
        instruction = linked.origins[index]
        location = source.location(instruction)
        if f"{{at:{index}}}" not in template:
            lines[0] = f"{location}: {lines[0]}"
        if thread:
            position = instruction.position
            lines.append(f"  {source.ptx_location(position)}: {source.quote(position)}")

    finding = Finding(kind, "\n".join(lines), address or None)
    finding.location, finding.block, finding.thread = location, block, thread
    return finding
