"""Takes a tile, and gives the same tile with a hint for the compiler."""

from typing import Any

from mlir_nvgpu.lang import ir
from mlir_nvgpu.lang.kinds import BOOL
from mlir_nvgpu.lang.ops.numeric.casts import cast
from mlir_nvgpu.lang.tile import Tile


def rarely(condition: Any) -> Any:
    """`condition`, with the hint that few of its elements are ever true.

    A warp that holds none skips each `np.where` on it, and what only their true sides need.
    """
    if not isinstance(condition, Tile) or not condition.shape:
        return condition
    return Tile(ir.tiles.rarely(cast(condition, BOOL).ir))
