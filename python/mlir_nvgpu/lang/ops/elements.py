"""Runs scalar code on each element of some tiles."""

from collections.abc import Callable, Sequence
from typing import Any

from mlir_nvgpu.lang.ir.builder import Region, builder
from mlir_nvgpu.lang.kinds import INT32, DType, Kind, broadcast_shapes, tensor_type
from mlir_nvgpu.lang.ops.casts import as_tensor, broadcast, convert, from_tensor
from mlir_nvgpu.lang.tile import Tile, kind_of


def each_element(function: Callable[..., Any], values: Sequence[Any], dtype: DType = INT32) -> Any:
    """The tile of `function`'s results. Its effects happen once for each element."""
    b = builder()
    shape = broadcast_shapes(*(kind_of(value).shape for value in values))
    arguments, tiles = [], []
    for value in values:
        if isinstance(value, Tile) and value.shape:
            tiles.append((Tile(b.fresh(), Kind(value.dtype)), broadcast(value, shape)))
        arguments.append(tiles[-1][0] if kind_of(value).shape else value)
    if not tiles:
        one = as_tensor(convert(0, kind_of(0)))
        tiles.append((Tile(b.fresh(), Kind(one.dtype)), one))
    with b.inside(Region()) as region:
        result = function(*arguments)
        result = convert(0 if result is None else result, Kind(dtype))
        b.emit(f"nvgpu.yield {result.name} : {result.kind.ir}")
    names = ", ".join(tile.name for _, tile in tiles)
    types = ", ".join(tile.kind.ir for _, tile in tiles)
    body = region.text(", ".join(f"{each.name}: {each.kind.ir}" for each, _ in tiles))
    name = b.result(f"nvgpu.tile.map {names} : {types} -> {tensor_type(shape, dtype)} {body}")
    return from_tensor(name, Kind(dtype, shape))


def only_if(condition: Any, action: Callable[[], Any], otherwise: Tile | None = None) -> Any:
    """The result of `action`, or `otherwise` where it does not run."""
    if not isinstance(condition, Tile):
        return action() if condition else otherwise
    b = builder()
    with b.inside(Region()) as region:
        result = action()
        if otherwise is not None:
            b.emit(f"scf.yield {result.name} : {otherwise.kind.ir}")
    if otherwise is None:
        return b.emit(f"scf.if {condition.name} {region.text()}")
    kind = otherwise.kind
    other = f"{{ scf.yield {otherwise.name} : {kind.ir} {b.location()} }}"
    return Tile(
        b.result(f"scf.if {condition.name} -> {kind.ir} {region.text()} else {other}"), kind
    )
