"""The one way down: apply the transform sequences, outline the kernels, lower them to PTX."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from mlir_nvgpu._mlir_libs import _nvgpu
from mlir_nvgpu.compiler import cache, sequences
from mlir_nvgpu.compiler.diagnostics import Diagnostics, Position
from mlir_nvgpu.compiler.operations import children, ir, run_passes
from mlir_nvgpu.compiler.ptxas import Assembly, assemble
from mlir_nvgpu.compiler.source import Source, as_bytecode
from mlir_nvgpu.compiler.targets import canonical_arch
from mlir_nvgpu.compiler.toolkit import find_libdevice
from mlir_nvgpu.errors import CompileError

T = TypeVar("T")

_logger = logging.getLogger("mlir_nvgpu")
# Taken at import, so that they describe the code that was loaded and not a later rebuild.
_HERE = Path(__file__).parent
_COMPILER_IDENTITY = cache.identity(*_HERE.glob("*.py"), *Path(_nvgpu.__file__).parent.glob("*.so"))
_PACKAGE_IDENTITY = cache.identity(*_HERE.parent.glob("*/**/*.py"))


class _stage(cached_property[T]):
    """Without the lock of Python 3.11's, which lets only one thread at a time wait for ptxas."""

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        return vars(instance).setdefault(self.attrname, self.func(instance))


class _Outlined(NamedTuple):
    source: Source
    has_kernels: bool


class Compilation:
    """One source on its way to one target. Stages run when they are asked for, unless cached.

    Each stage works on its own copy of the IR, so none disturbs another, or the module
    that the user passed in.
    """

    def __init__(
        self, source: Source, arch: str, scheduler: sequences.Scheduler | None = None
    ) -> None:
        self.arch = canonical_arch(arch, allow_amd=scheduler is None)
        self._source = source
        self._scheduler = scheduler
        self._ring_steps: dict[Position | None, Position | None] = {}
        self._warnings: list[str] = []
        # The outlined module, until a stage uses it up. Later ones parse its bytecode.
        self._unused: list[ir.Module] = []

    @property
    def has_kernels(self) -> bool:
        return self._outlined.has_kernels

    @contextmanager
    def outlined(self) -> Iterator[ir.Module]:
        """A copy of the module with its kernels outlined. Errors on it raise `CompileError`."""
        stored = self._outlined.source
        try:
            module = self._unused.pop()
        except IndexError:
            module = None
        with self._reporting(module and module.context):
            yield module or stored.parse()

    def remembered(self, name: str, compute: Callable[[], T]) -> T:
        """What `compute` makes of this compilation with the package's code, through the cache."""
        tools = tools_identity() if self.has_kernels else _PACKAGE_IDENTITY
        return self._cached((name, tools, self._outlined.source.contents), compute)

    @_stage
    def nvvm(self) -> str:
        return self._lowered("nvvm")

    @_stage
    def llvm(self) -> str:
        return self._lowered("llvm")

    @_stage
    def ptx(self) -> str:
        return self._lowered("ptx")

    @_stage
    def assembly(self) -> Assembly:
        return assemble(self.ptx, self.arch)

    @_stage
    def _outlined(self) -> _Outlined:
        key: tuple[str | bytes, bytes]
        if self._scheduler is None:
            steps = self._source.contents
            key, outline = (repr(self._source.name), steps), partial(self._outline, self._payload)
        else:
            # A script is any Python, so it always runs. The steps that it comes to are the key.
            with self._reporting():
                payload = self._payload()
                sequence = self._scheduler(payload, self.arch)
            self._ring_steps = sequences.ring_steps(sequence)
            steps = as_bytecode(sequence).contents
            key = as_bytecode(payload).contents, steps
            schedule = partial(sequences.apply_sequence, sequence.operation, payload)
            outline = partial(self._outline, schedule, payload.context)
        if sequences.may_have_side_effects(steps):
            return outline()
        return self._cached(("outlined", *key), outline)

    def _payload(self) -> ir.Module:
        return sequences.apply_own_sequence(self._source.parse())

    def _outline(
        self, prepare: Callable[[], ir.Module], context: ir.Context | None = None
    ) -> _Outlined:
        with self._reporting(context):
            module = prepare()
            run_passes(module, "nvgpu-outline-kernels")
        outlined = _Outlined(as_bytecode(module), bool(children(module.operation, "gpu.module")))
        self._unused = [module]
        return outlined

    def _lowered(self, emit: str) -> str:
        if not self.has_kernels:
            raise CompileError(
                f"error: {self._source.name or 'the module'} has no device code: "
                "it needs a gpu.launch, a gpu.module, or a schedule for its linalg ops"
            )
        canonical_arch(self.arch, allow_amd=emit == "llvm")
        key = emit, cache.identity(find_libdevice()), self._outlined.source.contents
        return self._cached(key, partial(self._lower, emit))

    def _lower(self, emit: str) -> str:
        with self.outlined() as original:
            module = original.operation.clone(ip=False)
            run_passes(module, f"nvgpu-lower-kernels{{arch={self.arch}}}")
            [kernels] = children(module.operation, "gpu.module")
            if emit == "nvvm":
                text = kernels.get_asm(use_local_scope=True) + "\n"
            else:
                text = _nvgpu.translate(kernels, emit, find_libdevice())
        self._unused = [original]
        return str(text)

    @contextmanager
    def _reporting(self, context: ir.Context | None = None) -> Iterator[None]:
        diagnostics = Diagnostics(self._source, self._ring_steps)
        with diagnostics.context(context):
            yield
        self._warn(diagnostics.warnings)

    def _cached(self, key: tuple[str | bytes, ...], compute: Callable[[], T]) -> T:
        """An entry keeps the warnings that came with it, so that a hit gives them too."""

        def with_warnings() -> tuple[T, list[str]]:
            return compute(), self._warnings

        value, warnings = cache.cached((_COMPILER_IDENTITY, self.arch, *key), with_warnings)
        self._warn(warnings)
        return value

    def _warn(self, warnings: list[str]) -> None:
        if new := [each for each in dict.fromkeys(warnings) if each not in self._warnings]:
            self._warnings += new
            _logger.warning("%s", "\n".join(new))


def tools_identity() -> str:
    """Changes with any of the code that takes a source to PTX and launch plans."""
    return _COMPILER_IDENTITY + _PACKAGE_IDENTITY + cache.identity(find_libdevice())
