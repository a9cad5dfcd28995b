"""Constants, casts and broadcasts."""

import operator
from typing import Any

import numpy as np

from mlir_nvgpu.arrays.dtypes import round_to
from mlir_nvgpu.arrays.types import wrap
from mlir_nvgpu.lang.ir.builder import Misuse, builder, team
from mlir_nvgpu.lang.kinds import (
    BOOL,
    FLOAT32,
    INT32,
    INT64,
    PYTHON_KINDS,
    DType,
    Kind,
    Shape,
    as_dtype,
    broadcast_shapes,
    is_float,
    is_integer,
    tensor_type,
)
from mlir_nvgpu.lang.tile import Tile, as_numpy, compute, implements, kind_of


def constant(value: Any, dtype: DType) -> Tile:
    kind = Kind(dtype)
    if dtype == BOOL:
        return compute(f"arith.constant {'true' if value else 'false'}", kind)
    if is_float(dtype):
        with np.errstate(over="ignore"):
            literal = "0x" + round_to(dtype, value).tobytes()[::-1].hex()
    else:
        limits = np.iinfo(dtype)
        if not isinstance(value, np.generic) and not limits.min <= int(value) <= limits.max:
            raise Misuse(f"{value} does not fit in {dtype}")
        literal = str(wrap(int(value), limits.bits))
    return compute(f"arith.constant {literal} : {kind.ir}", kind)


def _fitted(value: Tile, dtype: DType) -> Tile:
    """A Python int that must fit `dtype`: the host checks it if it can, and else the emulator."""
    b, name = builder(), value.name
    if b.team is None:
        # The host may run both sides of a branch, but only one of them counts.
        for condition, holds in filter(None, (region.guard for region in b.regions)):
            sides = [name, constant(0, INT64).name][:: 1 if holds else -1]
            name = b.pure(f"arith.select {condition}, {', '.join(sides)} : i64")
    lowest = constant(np.iinfo(dtype).min, INT64).name
    mark = f"{{nvgpu.fits = {_sign(dtype)}{Kind(dtype).ir}}}"
    return compute(f"arith.maxsi {name}, {lowest} {mark} : i64", Kind(INT64))


def cast(value: Any, dtype: DType) -> Tile:
    source = kind_of(value).dtype
    if not isinstance(value, Tile):
        return constant(value, dtype)
    if value.kind == PYTHON_KINDS[int] and is_integer(dtype) and dtype != INT64:
        value = _fitted(value, dtype)
    kind = Kind(dtype, value.shape)
    if value.kind.ir == kind.ir:
        return value if value.kind == kind else Tile(value.name, kind)
    if dtype == BOOL:
        return cast(value != 0, BOOL)
    grows = source == BOOL or dtype.itemsize > source.itemsize
    if is_float(source) and is_float(dtype):
        # No op goes from one float to another of its width.
        if source.itemsize == dtype.itemsize:
            return cast(cast(value, FLOAT32), dtype)
        op = "extf" if grows else "truncf"
    elif is_float(source) or is_float(dtype):
        if is_float(dtype) and dtype.itemsize == 1:
            # The sum keeps MLIR from making one cast of the two, whose folding does not saturate.
            return cast(cast(value, FLOAT32) + 0.0, dtype)
        op = f"fpto{_sign(dtype)}i" if is_float(source) else f"{_sign(source)}itofp"
    else:
        op = f"ext{_sign(source)}i" if grows else "trunci"
    return compute(f"arith.{op} {value.name} : {value.kind.ir} to {kind.ir}", kind)


def _sign(dtype: DType) -> str:
    return "s" if dtype.kind == "i" else "u"


def broadcast(value: Tile, shape: Shape) -> Tile:
    if value.shape == shape:
        return value
    if broadcast_shapes(value.shape, shape) != shape:
        raise Misuse(f"a tile of shape {value.shape} cannot be broadcast to {shape}")
    team("a tile")
    kind = Kind(value.dtype, shape)
    if not value.shape:
        return compute(f"tensor.splat {value.name} : {kind.ir}", kind)
    if value.kind.ir == kind.ir:
        return Tile(value.name, kind)
    return compute(f"nvgpu.tile.broadcast {value.name} : {value.kind.ir} -> {kind.ir}", kind)


def convert(value: Any, kind: Kind) -> Tile:
    if isinstance(value, Tile) and value.kind == kind:
        return value
    return Tile(broadcast(cast(value, kind.dtype), kind.shape).name, kind)


def as_tile(value: Any) -> Tile:
    return convert(value, kind_of(value))


def as_tensor(value: Tile) -> Tile:
    """A scalar as a tile of one element, for the ops that take only tiles."""
    return broadcast(value, value.shape or (1,))


def from_tensor(name: str, kind: Kind) -> Tile:
    """The reverse of `as_tensor`."""
    if kind.shape:
        return Tile(name, kind)
    return compute(f"nvgpu.tile.item {name} : {tensor_type((), kind.dtype)}", kind)


def integer(value: Any, what: str) -> Any:
    """A scalar as a Python int, at compile time or at run time."""
    kind = kind_of(value)
    if kind.shape or is_float(kind.dtype):
        raise Misuse(f"{what} must be an integer, not {kind}")
    return convert(value, Kind(INT64, weak=True)) if isinstance(value, Tile) else int(value)


def index(value: Any, what: str = "an index") -> str:
    value = integer(value, what)
    if isinstance(value, Tile):
        return builder().pure(f"arith.index_cast {value.name} : i64 to index")
    return builder().pure(f"arith.constant {value} : index")


def from_index(name: str) -> Tile:
    return compute(f"arith.index_cast {name} : index to i64", Kind(INT64, weak=True))


def tile_shape(shape: Any) -> Shape:
    sizes = tuple(map(operator.index, shape if isinstance(shape, tuple | list) else [shape]))
    if len(sizes) > 2 or min(sizes, default=1) < 1:
        raise Misuse(f"a tile has at most two axes, and none is empty, but the shape is {sizes}")
    return sizes


@implements("astype")
def astype(value: Any, dtype: Any) -> Tile:
    """Unlike `cast`, it lets a Python int wrap."""
    return cast(as_numpy(value), as_dtype(dtype))


@implements("view")
def view(value: Tile, dtype: Any) -> Tile:
    kind = Kind(as_dtype(dtype), value.shape)
    if kind.dtype.itemsize != value.dtype.itemsize or BOOL in (kind.dtype, value.dtype):
        raise Misuse(f"a view keeps the width, so {value.dtype} cannot be seen as {kind.dtype}")
    if is_integer(kind.dtype) and is_integer(value.dtype):
        return Tile(value.name, kind)
    return compute(f"arith.bitcast {value.name} : {value.kind.ir} to {kind.ir}", kind)


@implements("broadcast_to")
def broadcast_to(value: Any, shape: Any) -> Tile:
    return broadcast(as_tile(value), tile_shape(shape))


def full(shape: Any, value: Any, dtype: Any = np.float32) -> Any:
    """A tile of one value."""
    return convert(value, Kind(as_dtype(dtype), tile_shape(shape)))


def zeros(shape: Any, dtype: Any = np.float32) -> Any:
    """A tile of zeros."""
    return full(shape, 0, dtype)


@implements("full_like")
def full_like(tile: Tile, fill_value: Any, dtype: Any = None) -> Any:
    return full(tile.shape, fill_value, tile.dtype if dtype is None else dtype)


implements("zeros_like")(lambda tile, dtype=None: full_like(tile, 0, dtype))
implements("ones_like")(lambda tile, dtype=None: full_like(tile, 1, dtype))


def arange(length: int, dtype: Any = np.int64) -> Any:
    """The vector 0, 1, ... `length` - 1."""
    team("a tile")
    kind = Kind(INT32, tile_shape([length]))
    return astype(compute(f"nvgpu.tile.iota : {kind.ir}", kind), dtype)
