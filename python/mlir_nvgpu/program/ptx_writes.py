"""Which parameters a kernel writes through, read from its PTX, which declares no such thing."""

import re

from mlir_nvgpu.emulator.reader import read_unit
from mlir_nvgpu.emulator.source import Source
from mlir_nvgpu.emulator.syntax import Form, Function

_WRITE = re.compile(r"(st|red|atom|cp|wmma\.store|multimem\.(st|red))\.(?!.*\b(param|prefetch)\b)")
# The operands of an instruction whose memory its result may point into.
_POINTERS = {"mov": [1], "cvta": [1], "add": [1, 2], "sub": [1], "mad": [3], "selp": [1, 2]}


def written_parameters(ptx: str) -> dict[str, frozenset[int]]:
    """Their positions, for each kernel. A pointer is not followed through memory or into a call."""
    functions = read_unit(Source(ptx)).functions.items()
    return {name: _written(function) for name, function in functions if function.is_kernel}


def _written(kernel: Function) -> frozenset[int]:
    nothing = written = frozenset[int]()
    # What each name points into now, and what it did at any branch, from where that may come back.
    current = {each.name: frozenset([at]) for at, each in enumerate(kernel.parameters)}
    branched: dict[str, frozenset[int]] = {}

    def targets(name: str | None) -> frozenset[int]:
        return current.get(name or "", nothing) | branched.get(name or "", nothing)

    # Twice, for the pointers that a loop carries round.
    for opcode, guard, operands, *_ in 2 * (kernel.body or []):
        family, names = opcode.partition(".")[0], [each.atoms[0].name for each in operands]
        if family in ("bra", "brx"):
            branched |= {name: targets(name) for name in current}
        elif _WRITE.match(opcode):
            places = (each.atoms[0].name for each in operands if each.form is Form.ADDRESS)
            written |= targets(next(places, None))
        elif names and names[0] and operands[0].form is Form.VALUES:
            is_copy = opcode.startswith(("ld.param", "cvt.u64.u32"))
            sources = [1] if is_copy else _POINTERS.get(family, [])
            kept = current.get(names[0], nothing) if guard else nothing
            pointed = kept.union(*(targets(names[at]) for at in sources))
            if pointed or names[0] in current:
                current[names[0]] = pointed
    return written
