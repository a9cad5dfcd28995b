"""What a caller must know of a module's host functions and kernels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from mlir_nvgpu.arrays.types import MemRefType, ScalarType
from mlir_nvgpu.launch.contract import Contract
from mlir_nvgpu.launch.plan import check_alignment


@dataclass(frozen=True)
class Signature:
    """A host function's type. If `problem` is set, it says why Python cannot call the function."""

    name: str
    parameters: tuple[ScalarType | MemRefType, ...] = ()
    results: tuple[ScalarType | MemRefType, ...] = ()
    # The positions of the memrefs that host code may load from or store to.
    used_on_host: frozenset[int] = frozenset()
    problem: str | None = None
    contract: Contract = Contract()  # noqa: RUF009
    parameter_names: tuple[str, ...] = ()  # of the first few, if they have any

    def name_of(self, position: int) -> str:
        names = self.parameter_names
        return f"argument {names[position] if position < len(names) else position} of {self.name}"

    def __str__(self) -> str:
        return f"{self.name}({', '.join(map(str, self.parameters))})"


class Alignment(NamedTuple):
    """A kernel's `memref.assume_alignment` on one of its arguments."""

    position: int  # of the descriptor's first field among the kernel's parameters
    element_bits: int
    alignment: int
    where: str


@dataclass(frozen=True)
class KernelInterface:
    alignments: tuple[Alignment, ...]
    tensor_maps: frozenset[int]  # positions among the kernel's parameters
    dynamic_shared_bytes: int | None  # the most of any launch, if all are constants
    starts_early: bool  # whether it waits by itself for the launch before it

    def check_alignments(self, arguments: Sequence[Any], unless: Any = False) -> None:
        for position, element_bits, alignment, where in self.alignments:
            _, base, offset = arguments[position : position + 3]
            check_alignment(base + offset * element_bits // 8, alignment, where, unless)
