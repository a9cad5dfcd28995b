"""The one way down: apply the transform sequences, outline the kernels, lower them to PTX."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from mlir_nvgpu import ir
from mlir_nvgpu._mlir_libs import _nvgpu
from mlir_nvgpu.compiler import cache
from mlir_nvgpu.compiler.diagnostics import Diagnostics
from mlir_nvgpu.compiler.ptxas import Assembly, assemble
from mlir_nvgpu.compiler.source import Source, snapshot
from mlir_nvgpu.compiler.toolkit import find_libdevice
from mlir_nvgpu.errors import CompileError
from mlir_nvgpu.passmanager import PassManager

ARCHITECTURES = tuple(_nvgpu.targets())
DEFAULT_ARCH = "sm_90a"

# Gives the module with the transform sequence for a payload and an architecture.
Scheduler = Callable[[ir.Module, str], ir.Module]

_PAYLOAD_TAG = "nvgpu.payload"
_logger = logging.getLogger("mlir_nvgpu")
# Taken at import, so that it describes the libraries that were loaded and not a later rebuild.
_COMPILER_IDENTITY = cache.identity(__file__, *sorted(Path(_nvgpu.__file__).parent.glob("*.so")))


def run_passes(module: ir.Module | ir.OpView, passes: str) -> None:
    PassManager.parse(f"builtin.module({passes})").run(module.operation)


def children(op: ir.Operation, name: str) -> list[ir.Operation]:
    """The ops called `name` directly in the body of a module."""
    operations = (child.operation for child in op.regions[0].blocks[0])
    return [child for child in operations if child.name == name]


def descendants(op: ir.Operation) -> Iterator[ir.Operation]:
    for region in op.regions:
        for block in region:
            for child in block:
                yield child.operation
                yield from descendants(child)


class Compilation:
    """One source on its way to one target. Stages run when they are asked for.

    Each stage works on its own copy of the IR, so none disturbs another, or the module
    that the user passed in.
    """

    def __init__(self, source: Source, arch: str, scheduler: Scheduler | None = None) -> None:
        # The lowering for AMD's chips knows which of them it takes.
        if scheduler or not is_amd(arch):
            check_arch(arch)
        self.arch = arch
        self._source = source
        self._scheduler = scheduler
        # The outlined module, until a stage uses it up. Later ones parse its text.
        self._unused: list[ir.Module] = []

    @cached_property
    def _outlining(self) -> tuple[Source, bool]:
        diagnostics = Diagnostics(self._source)
        with diagnostics.context():
            module = _apply_own_sequence(self._source.parse())
            if self._scheduler is not None:
                module = apply_sequence(self._scheduler(module, self.arch).operation, module)
            run_passes(module, "nvgpu-outline-kernels")
            outcome = snapshot(module), bool(children(module.operation, "gpu.module"))
        _warn("\n".join(dict.fromkeys(diagnostics.warnings)))
        self._unused = [module]
        return outcome

    @property
    def _outlined(self) -> Source:
        return self._outlining[0]

    @property
    def has_kernels(self) -> bool:
        return self._outlining[1]

    @contextmanager
    def outlined(self) -> Iterator[ir.Module]:
        """A copy of the module with its kernels outlined. Errors on it raise `CompileError`."""
        diagnostics = Diagnostics(self._source)
        with self._take_outlined(diagnostics) as module:
            yield module
        _warn("\n".join(dict.fromkeys(diagnostics.warnings)))

    @cached_property
    def nvvm(self) -> str:
        return self._lower("nvvm")

    @cached_property
    def llvm(self) -> str:
        return self._lower("llvm")

    @cached_property
    def ptx(self) -> str:
        return self._lower("ptx")

    @cached_property
    def assembly(self) -> Assembly:
        return assemble(self.ptx, self.arch)

    @contextmanager
    def _take_outlined(self, diagnostics: Diagnostics) -> Iterator[ir.Module]:
        text = self._outlined
        try:
            module = self._unused.pop()
        except IndexError:
            module = None
        with diagnostics.context(module and module.context):
            yield module or text.parse()

    def _lower(self, emit: str) -> str:
        if not self.has_kernels:
            raise CompileError(
                f"{self._source.name or 'the module'} has no device code: "
                "it needs a gpu.launch or a gpu.module"
            )
        if emit != "llvm":
            check_arch(self.arch)
        libdevice = find_libdevice()

        def lower() -> tuple[bytes, str]:
            diagnostics = Diagnostics(self._source)
            with self._take_outlined(diagnostics) as original:
                module = original.operation.clone(ip=False)
                run_passes(module, f"nvgpu-lower-kernels{{arch={self.arch}}}")
                [kernels] = children(module.operation, "gpu.module")
                if emit == "nvvm":
                    text = kernels.get_asm(use_local_scope=True) + "\n"
                else:
                    text = _nvgpu.translate(kernels, emit, libdevice)
            self._unused = [original]
            return text.encode(), "\n".join(diagnostics.warnings)

        key = tools_identity(), self.arch, emit, self._outlined.contents
        output, warnings = cache.cached(key, lower)
        _warn(warnings)
        return output.decode()


def tools_identity() -> str:
    """Changes with anything that makes PTX."""
    return _COMPILER_IDENTITY + cache.identity(find_libdevice())


def _warn(warnings: str) -> None:
    if warnings:
        _logger.warning("%s", warnings)


def is_amd(arch: str) -> bool:
    return re.fullmatch(r"gfx[0-9a-f]+", arch) is not None


def check_arch(arch: str) -> None:
    """Refuses all but NVIDIA's chips."""
    if is_amd(arch):
        raise CompileError(
            f"for {arch} the compiler only takes unscheduled kernels to LLVM IR; write that with "
            f"`nvgpu-compile --arch {arch} --emit llvm`, and pass it to llc"
        )
    if arch not in ARCHITECTURES:
        raise CompileError(f"unknown arch {arch!r}; choose from {', '.join(ARCHITECTURES)}")


def print_sequence(source: Source, arch: str, scheduler: Scheduler) -> str:
    check_arch(arch)
    with Diagnostics(source).context():
        text = str(scheduler(_apply_own_sequence(source.parse()), arch))
    return text


def apply_sequence(sequence: ir.Operation, payload: ir.Module) -> ir.Module:
    """What the module with a transform sequence makes of a copy of `payload`."""
    # Side by side, so that a pass on the whole payload does not run on the sequence too.
    both = ir.Module.create(payload.operation.location)
    sequence.clone(ir.InsertionPoint(both.body))
    copy = payload.operation.clone(ir.InsertionPoint(both.body))
    copy.attributes["transform.target_tag"] = ir.StringAttr.get(_PAYLOAD_TAG)
    run_passes(both, f"transform-interpreter{{debug-payload-root-tag={_PAYLOAD_TAG}}}")
    result = _as_module(both.body.operations[1])
    del result.operation.attributes["transform.target_tag"]
    return result


def _as_module(nested: ir.OpView) -> ir.Module:
    return ir.Module.parse(nested.detach_from_parent().get_asm(enable_debug_info=True))


def _apply_own_sequence(module: ir.Module) -> ir.Module:
    """Runs the transform sequence that `module` carries, if any, and leaves only the payload."""
    interpret = "transform-interpreter," if _has_transform_ops(module.operation) else ""
    run_passes(module, f"{interpret}nvgpu-erase-schedule")
    # The payload may have had a module of its own, beside the sequence's.
    if len(module.body.operations) == 1 and children(module.operation, "builtin.module"):
        return _as_module(module.body.operations[0])
    return module


def _has_transform_ops(module: ir.Operation) -> bool:
    names = (child.operation.name for child in module.regions[0].blocks[0])
    return any(name.startswith("transform.") for name in names) or any(
        map(_has_transform_ops, children(module, "builtin.module"))
    )
