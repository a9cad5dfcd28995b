"""Takes tiles and addresses, and emits the ops of shared tiles and of rings (pipeline stages)."""

from collections.abc import Sequence

from mlir_nvgpu.lang.ir.builder import builder
from mlir_nvgpu.lang.ir.memory import Address
from mlir_nvgpu.lang.ir.syntax import attributes, integers, names, types
from mlir_nvgpu.lang.ir.types import Index, RingType, SharedTile, T, Value, spell, type_of
from mlir_nvgpu.lang.kinds import Kind


def _move(op: str, tile: Value[Kind | SharedTile], result: T) -> Value[T]:
    return builder().emit_value(f"{op} {tile} : {type_of(tile)} -> {spell(result)}", result)


def share(tile: Value[Kind], shared: SharedTile) -> Value[SharedTile]:
    return _move("nvgpu.tile.share", tile, shared)


def read(tile: Value[SharedTile]) -> Value[Kind]:
    return _move("nvgpu.tile.read", tile, tile.type.kind)


def transpose(tile: Value[SharedTile]) -> Value[SharedTile]:
    kind = tile.type.kind._replace(shape=tile.type.kind.shape[::-1])
    return _move("nvgpu.tile.transpose_shared", tile, SharedTile(kind))


def create_ring(ring: RingType) -> Value[RingType]:
    return builder().emit_value(f"nvgpu.ring.create : {spell(ring)}", ring)


def prefetch(ring: Value[RingType], fills: int) -> None:
    builder().emit(f"nvgpu.ring.prefetch {ring}, {fills} : {type_of(ring)}")


def fill(
    ring: Value[RingType],
    sources: Sequence[Address],
    dims: Sequence[Sequence[int]],
    *,
    condition: Value[Kind] | None,
    multicast: Sequence[int | None] | None,
) -> None:
    """`sources`, `dims` and the cluster's axes in `multicast` have an entry for each tile."""
    memrefs = [source.memref for source in sources]
    origins = ", ".join(f"({names(source.indices)})" for source in sources)
    axes = [-1 if axis is None else axis for axis in multicast] if multicast else None
    builder().emit(
        f"nvgpu.ring.fill {ring} from {names(memrefs)} at {origins} "
        f"dims [{', '.join(map(integers, dims))}]{f' if {condition}' if condition else ''}"
        f"{attributes({'multicast': axes})} : {type_of(ring)} from {types(memrefs)}"
    )


def put(ring: Value[RingType], tiles: Sequence[Value[Kind]], condition: Value[Kind] | None) -> None:
    operands = f"{ring}, {names(tiles)}{f' if {condition}' if condition else ''}"
    builder().emit(f"nvgpu.ring.put {operands} : {type_of(ring)}, {types(tiles)}")


def wait(ring: Value[RingType], ahead: int) -> list[Value[SharedTile]]:
    b = builder()
    tiles = [b.new_value(tile) for tile in ring.type.tiles]
    b.emit(f"nvgpu.ring.wait {ring}{attributes({'ahead': ahead})} : {type_of(ring)}", tiles)
    return tiles


def release(ring: Value[RingType]) -> None:
    builder().emit(f"nvgpu.ring.release {ring} : {type_of(ring)}")


def skip(ring: Value[RingType], slots: Value[Index]) -> None:
    builder().emit(f"nvgpu.ring.skip {ring}, {slots} : {type_of(ring)}")
