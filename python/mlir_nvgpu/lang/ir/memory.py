"""Takes arrays in global memory and indices into them, and emits views, loads and stores."""

from collections.abc import Sequence
from typing import NamedTuple

from mlir_nvgpu.arrays.storage import Storage
from mlir_nvgpu.lang.ir import arith, tiles
from mlir_nvgpu.lang.ir.builder import builder
from mlir_nvgpu.lang.ir.syntax import attributes, integers, names
from mlir_nvgpu.lang.ir.types import INDEX, Index, MemRef, Value, Vector, spell, type_of
from mlir_nvgpu.lang.kinds import DType, Kind, Shape

Indices = Sequence[Value[Index]]


class Address(NamedTuple):
    """An element of an array, which may be the first of a tile."""

    memref: Value[MemRef]
    indices: Indices

    def __str__(self) -> str:
        return f"{self.memref}[{names(self.indices)}]"


def _tile_at(address: Address, dims: Sequence[int]) -> str:
    """An axis that the tile lacks runs along no dimension, which is spelled -1."""
    return f"{address} dims [{integers([-1, -1, *dims][-max(2, len(dims)) :])}]"


def allocate(dtype: DType, sizes: Indices) -> Value[MemRef]:
    memref = MemRef(Storage(dtype, len(sizes), len(sizes) - 1, False), "allocation")
    return builder().emit_value(f"gpu.alloc({names(sizes)}) : {spell(memref)}", memref)


def size(memref: Value[MemRef], dim: int) -> Value[Index]:
    op = f"memref.dim {memref}, {arith.to_index(dim)} : {type_of(memref)}"
    return builder().emit_pure(op, INDEX)


def subview(memref: Value[MemRef], offsets: Indices, sizes: Indices) -> Value[MemRef]:
    view = MemRef(memref.type.storage._replace(is_aligned=False), "subview")
    part = f"[{names(offsets)}] [{names(sizes)}] [{integers([1] * len(sizes))}]"
    op = f"memref.subview {memref}{part} : {type_of(memref)} to {spell(view)}"
    return builder().emit_value(op, view)


def load_tile(address: Address, dims: Sequence[int], shape: Shape) -> Value[Kind]:
    """Each axis of the tile runs along one of `dims`. With none, it gives a scalar."""
    kind = Kind(address.memref.type.element, shape or (1,))
    op = f"nvgpu.tile.load {_tile_at(address, dims)} : {type_of(address.memref)} -> {spell(kind)}"
    return tiles.reshape(builder().emit_value(op, kind), shape)


def _update(name: str, address: Address) -> str:
    """`name` is what follows `atomic_` in the name of the language's function."""
    is_unsigned = name in ("max", "min") and address.memref.type.element.kind == "u"
    return "u" * is_unsigned + name


def store_tile(
    tile: Value[Kind], address: Address, dims: Sequence[int], *, tma: bool, reduce: str | None
) -> None:
    reduction = f" reduce {_update(reduce, address)}" if reduce else ""
    operands = f"{tile}, {_tile_at(address, dims)}{reduction}{attributes({'tma': bool(tma)})}"
    builder().emit(f"nvgpu.tile.store {operands} : {type_of(tile)} to {type_of(address.memref)}")


def to_vector(element: Value[Kind]) -> Value[Vector]:
    vector = Vector(element.type.dtype, 1)
    op = f"vector.broadcast {element} : {type_of(element)} to {spell(vector)}"
    return builder().emit_pure(op, vector)


def from_vector(vector: Value[Vector]) -> Value[Kind]:
    kind = Kind(vector.type.dtype)
    op = f"vector.extract {vector}[0] : {spell(kind)} from {type_of(vector)}"
    return builder().emit_pure(op, kind)


def load(address: Address, predicate: Value[Kind]) -> Value[Vector]:
    """One thread's load of one element, which is zero unless `predicate` holds."""
    vector = Vector(address.memref.type.element, 1)
    types = f"{type_of(address.memref)} -> {spell(vector)}"
    return builder().emit_value(f"nvgpu.load {address}, predicate = {predicate} : {types}", vector)


def store(
    vector: Value[Vector], address: Address, predicate: Value[Kind], reduce: str | None
) -> None:
    op = f"nvgpu.store.reduce {_update(reduce, address)}" if reduce else "nvgpu.store"
    types = f"{type_of(vector)} to {type_of(address.memref)}"
    builder().emit(f"{op} {vector}, {address}, predicate = {predicate} : {types}")


def atomic(update: str, address: Address, operands: Sequence[Value[Kind]]) -> Value[Kind]:
    op = f"nvgpu.atomic {_update(update, address)} {address}, {names(operands)}"
    kind = Kind(address.memref.type.element)
    return builder().emit_value(f"{op} : {type_of(address.memref)}", kind)
