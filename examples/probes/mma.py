"""`mma.sync` and `mma.sp.sync`. The host deals the matrices out to the lanes as the tables say."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from mlir_nvgpu.dialects.nvgpu_hardware import MmaInstruction, mma_instructions
from support import Array, compare

from probes import launcher, load_registers, shaped
from probes.elements import ELEMENTS, Element

Operand = Literal["a", "b", "c"]


@dataclass(frozen=True)
class MmaProbe:
    instruction: MmaInstruction
    a: str
    b: str
    c: str
    selector: int = 0

    def function(self, name: str) -> str:
        row = self.instruction
        parameters, body, types = {}, "", []
        for operand, element in self._elements.items():
            count = row.fragment(operand, self.c).shape[1]
            width = 2 if operand == "c" else element.per_register
            shape = (count // width, width)
            parameters[f"{operand}_bytes"] = f"memref<?x{element.bytes(count)}xi8>"
            body += load_registers(operand, shape, element.mlir, element.bytes(count))
            types.append(f"vector<{shaped(shape, element.mlir)}>")

        op = "nvgpu.mma.sync(%a, %b, %c)"
        attributes = f"mmaShape = [{row.m}, {row.n}, {row.k}]"
        if self.a == "tf32":
            attributes += ", tf32Enabled"
        if row.selectors:
            parameters["places_bytes"] = "memref<?x4xi8>"
            body += load_registers("places", (2,), "i16", 4)
            op = "nvgpu.mma.sp.sync(%a, %b, %c) metadata(%places)"
            attributes += f", sparsitySelector = {self.selector} : i32"
        parameters["out"] = types[2].replace("vector<", "memref<32x")
        body += f"""
          %d = {op} {{{attributes}}} : ({", ".join(types)}) -> {types[2]}
          vector.transfer_write %d, %out[%thread, %c0, %c0] : {types[2]}, {parameters["out"]}"""
        return launcher(name, parameters, body, threads=32)

    def check(self, run: Callable[..., object], random: np.random.Generator) -> float:
        row, elements = self.instruction, self._elements
        stored_k = row.k // 2 if row.selectors else row.k
        matrices: dict[Operand, Array] = {
            "a": elements["a"].random(random, (row.products * row.m, stored_k)),
            "b": elements["b"].random(random, (row.k, row.products * row.n)),
            "c": elements["c"].addends(random, (row.products * row.m, row.n)),
        }
        arguments = [elements[x].pack(self._deal(x, matrix)) for x, matrix in matrices.items()]
        a, b, c = (matrix.astype(np.float64) for matrix in matrices.values())
        if row.selectors:
            a, nibbles = _spread(a, elements["a"], random)
            arguments.append(_deal_metadata(nibbles, elements["a"], self.selector, random))
        pairs = zip(np.vsplit(a, row.products), np.hsplit(b, row.products), strict=True)
        expected = self._deal("c", np.vstack([x @ y for x, y in pairs]) + c).reshape(32, -1, 2)
        out = np.zeros(expected.shape, elements["c"].dtype)
        run(*arguments, out)
        return compare(out, expected)

    @property
    def _elements(self) -> dict[Operand, Element]:
        return {"a": ELEMENTS[self.a], "b": ELEMENTS[self.b], "c": ELEMENTS[self.c]}

    def _deal(self, operand: Operand, matrix: Array) -> Array:
        places = self.instruction.fragment(operand, self.c)
        return matrix[places[..., 0], places[..., 1]]


def _spread(stored: Array, element: Element, random: np.random.Generator) -> tuple[Array, Array]:
    """Gives the stored half of A random places. Returns the whole A, and each row's nibbles."""
    if element.bits == 32:
        choices = {0x4: [0], 0xE: [1]}
    else:
        run = 2 if element.bits == 4 else 1
        choices = {
            first | second << 2: [run * place + i for place in (first, second) for i in range(run)]
            for first, second in itertools.combinations(range(4), 2)
        }
    kept = len(choices[0x4])
    groups = stored.reshape(len(stored), -1, kept)
    nibbles = random.choice(list(choices), groups.shape[:2])
    whole = np.zeros((*nibbles.shape, 2 * kept))
    for index, nibble in np.ndenumerate(nibbles):
        whole[index][choices[nibble]] = groups[index]
    return whole.reshape(len(stored), -1), nibbles


def _deal_metadata(
    nibbles: Array, element: Element, selector: int, random: np.random.Generator
) -> Array:
    """The four bytes of each lane. Lanes that the selector leaves out get other places."""
    # The lanes that share `g` take turns at rows g and g + 8, four nibbles or eight at a time.
    turn = 4 if element.bits >= 16 else 8
    supplied = nibbles.reshape(2, 8, -1, turn).transpose(1, 2, 0, 3).reshape(8, -1, 8)
    lanes = random.choice([0x4, 0xE], (8, 4, 8))
    suppliers = supplied.shape[1]
    lanes[:, selector * suppliers : (selector + 1) * suppliers] = supplied
    return ELEMENTS["u4"].pack(lanes.reshape(32, 8).astype(np.uint8))


def mma_probes(target: str) -> list[MmaProbe]:
    """Every type and selector of the instructions that came with `target`."""
    return [
        MmaProbe(row, *choice)
        for row in mma_instructions()
        if row.target == target
        for choice in itertools.product(
            row.inputs, row.inputs, row.accumulators, range(row.selectors or 1)
        )
    ]
