"""MLIR's bindings as the compiler uses them.

`mlir_nvgpu.ir` imports NumPy, which takes as long as lowering a GEMM, and which `nvgpu-compile`
does without. So `ir` is the extension module behind it.
"""

from itertools import islice
from urllib.parse import unquote

from mlir_nvgpu._mlir_libs._mlir import ir
from mlir_nvgpu._mlir_libs._mlir.passmanager import PassManager

__all__ = ["children", "descendants", "file_name", "ir", "operand_groups", "run_passes"]


def run_passes(module: ir.Module | ir.Operation | ir.OpView, passes: str) -> None:
    PassManager.parse(f"builtin.module({passes})").run(module.operation)


def children(op: ir.Operation, name: str | None = None) -> list[ir.Operation]:
    """The ops directly inside `op`, or those of them that are called `name`."""
    return [each for each in _walk(op, ir.WalkResult.SKIP) if name in (None, each.name)]


def descendants(op: ir.Operation) -> list[ir.Operation]:
    return _walk(op, ir.WalkResult.ADVANCE)


def operand_groups(op: ir.Operation) -> list[list[ir.Value]]:
    """The values of each operand that `op` declares, if several are optional or variadic."""
    values = iter(op.operands)
    return [list(islice(values, size)) for size in op.attributes["operandSegmentSizes"]]


def file_name(location: ir.Location) -> str:
    """`location.filename`, which aborts the process on a name that is not UTF-8."""
    quoted = str(location).removeprefix('loc("').rpartition('":')[0]
    # MLIR escapes bytes as a URL does, but with a backslash.
    return unquote(quoted.replace("%", "%25").replace("\\\\", "%5C").replace("\\", "%"))


def _walk(root: ir.Operation, below_root: ir.WalkResult) -> list[ir.Operation]:
    found: list[ir.Operation] = []

    def visit(op: ir.Operation) -> ir.WalkResult:
        found.append(op)
        return below_root if len(found) > 1 else ir.WalkResult.ADVANCE

    root.walk(visit, ir.WalkOrder.PRE_ORDER)
    return found[1:]
