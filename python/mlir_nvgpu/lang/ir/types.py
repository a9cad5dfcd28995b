"""SSA values and their types. A scalar or a register tile has its `Kind` as its type."""

import functools
from dataclasses import dataclass
from typing import Any, Generic, Literal, NamedTuple, NewType, TypeVar, assert_never

import numpy as np

from mlir_nvgpu.arrays.storage import Storage, stored_element
from mlir_nvgpu.lang.kinds import BOOL, DType, Kind, Shape


class Index:
    """The type of the positions and counts that ops take."""


INDEX = Index()


@dataclass(frozen=True)
class MemRef:
    storage: Storage
    made_by: Literal["argument", "allocation", "subview"]

    @property
    def element(self) -> DType:
        """Booleans are stored as bytes."""
        return np.dtype(np.uint8) if self.storage.dtype == BOOL else self.storage.dtype


@dataclass(frozen=True)
class SharedTile:
    """With no swizzle, the compiler chooses both that and the order."""

    kind: Kind
    swizzle: int | None = None
    is_column_major: bool = False


@dataclass(frozen=True)
class RingType:
    stages: int
    engine: str
    tiles: tuple[SharedTile, ...]


Type = Kind | Index | MemRef | SharedTile | RingType
T = TypeVar("T", bound=Type)
T_co = TypeVar("T_co", bound=Type, covariant=True)
ValueId = NewType("ValueId", str)


class Value(NamedTuple, Generic[T_co]):
    id: ValueId
    type: T_co

    def seen_as(self, kind: Kind) -> "Value[Kind]":
        """The same value as a kind of the same IR type, which has no sign and is never weak."""
        return Value(self.id, kind)

    def __str__(self) -> str:
        return self.id


def tensor_shape(shape: Shape) -> Shape:
    """A vector is one row, so that it can meet matrices and shared memory as it is."""
    return (1, 1, *shape)[-max(2, len(shape)) :]


def element_type(dtype: DType) -> str:
    return "i1" if dtype == BOOL else stored_element(dtype)


def shaped(kind: Kind) -> str:
    """The sizes and the element, with which the type of a tile begins."""
    return "x".join([*map(str, tensor_shape(kind.shape)), element_type(kind.dtype)])


@functools.lru_cache(maxsize=4096)
def spell(of: Type) -> str:
    """The type as an op's syntax has it, which leaves out the name of a shared tile or a ring."""
    match of:
        case Kind():
            return f"tensor<{shaped(of)}>" if of.shape else element_type(of.dtype)
        case Index():
            return "index"
        case MemRef(storage, "argument"):
            return storage.ir
        case MemRef(storage, "subview"):
            return f"{storage.ir.removesuffix('>>')}, offset: ?>>"
        case MemRef(storage):
            return f"memref<{'?x' * storage.rank}{element_type(of.element)}>"
        case SharedTile():
            order = "column_major" if of.is_column_major else "row_major"
            arrangement = f", {order}, swizzle = {of.swizzle}" if of.swizzle else ""
            return f"<{shaped(of.kind)}{arrangement}>"
        case RingType():
            return f"<{of.stages}, {of.engine}, [{', '.join(map(spell, of.tiles))}]>"
    assert_never(of)


def type_of(value: Value[Any]) -> str:
    return spell(value.type)
