"""Takes an array, a subscript and values, and updates it atomically, which gives the old values."""

from typing import Any

from mlir_nvgpu.lang import ir
from mlir_nvgpu.lang.errors import Misuse
from mlir_nvgpu.lang.ir.builder import builder, team
from mlir_nvgpu.lang.ops.arrays import Array, broadcast_to_indices
from mlir_nvgpu.lang.ops.casts import cast, constant
from mlir_nvgpu.lang.ops.elements import map_elements, only_if
from mlir_nvgpu.lang.tile import Tile


def _update(name: str, array: Array[Any], key: Any, values: list[Any], mask: Any) -> Any:
    if not isinstance(array, Array):
        raise Misuse(f"atomic_{name} takes an array and a subscript, not {array!r}")
    dtype, memory = array.dtype, array.memory
    array.check_update(name, f"atomic_{name}")
    builder().written.add(memory.parameter)

    def update_element(predicate: Any, *operands: Any) -> Any:
        elements, indices = operands[: len(values)], operands[len(values) :]

        def update() -> Tile:
            return Tile(ir.memory.atomic(name, memory.at(indices), [each.ir for each in elements]))

        return only_if(predicate, update, constant(0, dtype))

    indices = array.element_indices(key)
    tiles = [broadcast_to_indices(cast(value, dtype), indices) for value in values]
    return map_elements(update_element, [array.predicate(indices, mask), *tiles, *indices], dtype)


def _atomic(name: str) -> Any:
    def atomic(array: Array[Any], key: Any, value: Any, *, mask: Any = True) -> Any:
        """Gives the values from before the update, and zeros where it is masked."""
        return _update(name, array, key, [value], mask)

    atomic.__name__ = atomic.__qualname__ = f"atomic_{name}"
    return atomic


atomic_add, atomic_max, atomic_min = map(_atomic, ("add", "max", "min"))
atomic_and, atomic_or, atomic_xor, atomic_exchange = map(_atomic, ("and", "or", "xor", "exchange"))


def atomic_cas(array: Array[Any], key: Any, expected: Any, value: Any, *, mask: Any = True) -> Any:
    """Stores `value` where the array holds `expected`."""
    return _update("cas", array, key, [expected, value], mask)


def fence() -> None:
    """Orders the team's accesses before it and after it, as every block of the GPU sees them."""
    team("a fence")
    ir.gpu.sync_team(fence=True)
