"""TMA loads and stores of one box. Ordinary accesses move the other side, byte by byte."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from support import Array, compare

from probes import launcher, shaped
from probes.elements import ELEMENTS

# By the width of a panel in bytes.
SWIZZLES = {16: "none", 32: "swizzle_32b", 64: "swizzle_64b", 128: "swizzle_128b"}
BARRIER = "!nvgpu.mbarrier.group<memorySpace = 3>"
# Defines `%landed`, which `%leader` has told to expect `%bytes`.
EXPECT_BYTES = f"""
  %leader = arith.cmpi eq, %thread, %c0 : index
  %landed = nvgpu.mbarrier.create -> {BARRIER}
  nvgpu.mbarrier.init %landed[%c0], %c1, predicate = %leader : {BARRIER}
  nvgpu.fence.mbarrier.init
  nvgpu.mbarrier.arrive.expect_tx %landed[%c0], %bytes, predicate = %leader : {BARRIER}
  gpu.barrier"""
AWAIT_BYTES = f"""
  %first_phase = arith.constant false
  nvgpu.mbarrier.try_wait.parity %landed[%c0], %first_phase, %c1000000 : {BARRIER}"""

REDUCTIONS: dict[str, Callable[[Array, Array], Array]] = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "inc": lambda old, limit: np.where(old >= limit, 0, old + 1),
    "dec": lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
}


@dataclass(frozen=True)
class Map:
    element: str
    box: tuple[int, ...]
    swizzle: int = 16
    oob: str = "zero"

    @property
    def padded(self) -> tuple[int, ...]:
        """The box in shared memory, where a row is at least as wide as the swizzle."""
        return *self.box[:-1], max(self.box[-1], self.swizzle * 8 // ELEMENTS[self.element].bits)

    @property
    def tile(self) -> str:
        return f"memref<{shaped(self.padded, ELEMENTS[self.element].mlir)}, 3>"

    @property
    def bytes(self) -> int:
        return ELEMENTS[self.element].bytes(math.prod(self.box))

    @property
    def tensor(self) -> str:
        return f"memref<{shaped('?' * len(self.box), ELEMENTS[self.element].mlir)}>"

    def __str__(self) -> str:
        box = f"memref<{shaped(self.box, ELEMENTS[self.element].mlir)}, 3>"
        return (
            f"!nvgpu.tensormap.descriptor<tensor = {box}, swizzle = {SWIZZLES[self.swizzle]},"
            f" l2promo = none, oob = {self.oob}, interleave = none>"
        )

    def create(self, tensor: str) -> str:
        """Host code that defines `%<tensor>_map`."""
        unranked = f"memref<*x{ELEMENTS[self.element].mlir}>"
        box = ", ".join(f"%c{size}" for size in self.box)
        return f"""
          %{tensor}_any = memref.cast %{tensor} : {self.tensor} to {unranked}
          %{tensor}_map = nvgpu.tma.create.descriptor %{tensor}_any box[{box}]
              : {unranked} -> {self}"""


def swizzled(data: Array, width: int) -> Array:
    """Bytes as the swizzle of that width lays them out, which also undoes it."""
    address = np.arange(data.size)
    return data.ravel()[address ^ (address >> 7 & width // 16 - 1) << 4]


@dataclass(frozen=True)
class _BoxProbe:
    map: Map

    def _launcher(self, name: str, body: str, blocks: int = 1) -> str:
        corner = {f"x{axis}": "index" for axis in range(len(self.map.box))}
        parameters = {"tensor": self.map.tensor, "image": self._image, **corner}
        tile = f"""
          %bytes = arith.constant {self.map.bytes} : index
          %raw = memref.alloc() : {self._raw}
          %tile = memref.view %raw[%c0][] : {self._raw} to {self.map.tile}
          scf.for %i = %thread to %c{self._size} step %c32 {{
            %byte = memref.load %image[%block, %i] : {self._image}
            memref.store %byte, %raw[%i] : {self._raw}
          }}
          nvgpu.fence.proxy.async
          gpu.barrier"""
        host = self.map.create("tensor")
        return launcher(
            name,
            parameters,
            tile + body,
            threads=32,
            blocks=blocks,
            clustered=blocks > 1,
            host=host,
        )

    @property
    def _size(self) -> int:
        return ELEMENTS[self.map.element].bytes(math.prod(self.map.padded))

    @property
    def _raw(self) -> str:
        return f"memref<{self._size}xi8, 3>"

    @property
    def _image(self) -> str:
        return f"memref<?x{self._size}xi8>"

    @property
    def _corner(self) -> str:
        return ", ".join(f"%x{axis}" for axis in reversed(range(len(self.map.box))))

    @property
    def _steps(self) -> Array:
        """The least move of a box along each axis."""
        return np.array([1] * (len(self.map.box) - 1) + [128 // ELEMENTS[self.map.element].bits])

    def _tensor(self, random: np.random.Generator) -> Array:
        return ELEMENTS[self.map.element].random(random, tuple(self.map.box + 2 * self._steps))

    def _window(self, corner: Array) -> tuple[slice, ...]:
        return tuple(slice(x, x + size) for x, size in zip(corner, self.map.box, strict=True))


@dataclass(frozen=True)
class LoadProbe(_BoxProbe):
    blocks: int = 1  # More than one makes block 0 multicast to them all.

    def function(self, name: str) -> str:
        mask = "multicast_mask = %mask" if self.blocks > 1 else ""
        meet = "\nnvgpu.cluster.arrive\nnvgpu.cluster.wait" if self.blocks > 1 else ""
        body = f"""{EXPECT_BYTES}{meet}
          %mask = arith.constant {(1 << self.blocks) - 1} : i16
          %first_block = arith.cmpi eq, %block, %c0 : index
          %issues = arith.andi %leader, %first_block : i1
          nvgpu.tma.prefetch.descriptor %tensor_map, predicate = %issues : {self.map}
          nvgpu.tma.async.load %tensor_map[{self._corner}], %landed[%c0] to %tile {mask},
              predicate = %issues : {self.map}, {BARRIER} -> {self.map.tile}
          {AWAIT_BYTES}
          scf.for %i = %thread to %c{self._size} step %c32 {{
            %byte = memref.load %raw[%i] : {self._raw}
            memref.store %byte, %image[%block, %i] : {self._image}
          }}{meet}"""
        return self._launcher(name, body, self.blocks)

    def check(self, run: Callable[..., object], random: np.random.Generator) -> float:
        tensor, steps = self._tensor(random), self._steps
        fill = np.nan if self.map.oob == "nan" else 0
        padded = np.pad(tensor, [(step, step) for step in steps], constant_values=fill)
        errors = []
        # The box lies inside the tensor, before its start, and past its end.
        for corner in (steps, -steps, 3 * steps):
            images = np.full((self.blocks, self._size), 0x55, np.uint8)
            run(tensor, images, *corner)
            for image in images:
                tile = swizzled(image, self.map.swizzle).view(tensor.dtype).reshape(self.map.padded)
                box, padding = np.split(tile, [self.map.box[-1]], axis=-1)
                assert (padding.view(np.uint8) == 0x55).all(), "the load wrote beside its box"
                errors.append(compare(box, padded[self._window(corner + steps)]))
        return max(errors)


@dataclass(frozen=True)
class StoreProbe(_BoxProbe):
    reduce: str = ""

    def function(self, name: str) -> str:
        reduce = f"reduce {self.reduce}" if self.reduce else ""
        body = f"""
          %leader = nvgpu.elect
          nvgpu.tma.async.store %tile to %tensor_map[{self._corner}] {reduce}, predicate = %leader
              : {self.map.tile} -> {self.map}
          nvgpu.tma.store.commit
          nvgpu.tma.store.wait"""
        return self._launcher(name, body)

    def check(self, run: Callable[..., object], random: np.random.Generator) -> float:
        element = ELEMENTS[self.map.element]
        errors = []
        for corner in (self._steps, 3 * self._steps):
            tensor, tile = self._tensor(random), element.random(random, self.map.padded)
            expected = tensor.copy()
            covered = expected[self._window(corner)]
            inside = tile[tuple(map(slice, covered.shape))]
            covered[...] = REDUCTIONS[self.reduce](covered, inside) if self.reduce else inside
            run(tensor, swizzled(element.pack(tile), self.map.swizzle)[None], *corner)
            errors.append(compare(tensor, expected))
        return max(errors)


def make_map(element: str, rank: int, swizzle: int, oob: str = "zero", row_bytes: int = 0) -> Map:
    """A small box. By default its rows are as wide as the swizzle, or 48 bytes without one."""
    columns = (row_bytes or (48 if swizzle == 16 else swizzle)) * 8 // ELEMENTS[element].bits
    outer = {1: (), 2: (11,), 3: (3, 5), 4: (2, 3, 4), 5: (2, 3, 2, 3)}[rank]
    return Map(element, (*outer, columns), swizzle, oob)
