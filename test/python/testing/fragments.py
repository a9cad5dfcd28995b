"""Kernels of gpu.subgroup_mma ops, as a user would write them."""

import itertools
import re

import numpy as np
from probes import launcher

from testing import random_contractions

DTYPES = random_contractions.DTYPES | {"si8": np.int8, "ui8": np.uint8}
SHAPES = [(16, 16, 16), (32, 8, 16), (8, 32, 16)]
BYTES = [(a, b, "i32") for a, b in itertools.product(["si8", "ui8"], repeat=2)]
HALVES = [("f16", "f16", "f16"), ("f16", "f16", "f32"), ("bf16", "bf16", "f32")]
NVIDIA_FORMS = [
    *itertools.product(HALVES + BYTES, SHAPES),
    (("f32", "f32", "f32"), (16, 16, 8)),
    (("f64", "f64", "f64"), (8, 8, 4)),
]
RDNA3_FORMS = [(types, SHAPES[0]) for types in [*HALVES, ("bf16", "bf16", "bf16"), *BYTES]]


def fragment(shape, element, role):
    return f'!gpu.mma_matrix<{shape[0]}x{shape[1]}x{element.replace("bf", "f")}, "{role}Op">'


class Buffer:
    """A matrix that lies, transposed or not, at (1, 16) of a larger array."""

    def __init__(self, name, shape, element, role, is_transposed, values):
        self.name, self.is_transposed = name, is_transposed
        self.fragment = fragment(shape, element, role)
        rows, columns = shape[::-1] if is_transposed else shape
        self.array = values((rows + 3, 64)).astype(DTYPES[element])
        self.part = self.array[1 : 1 + rows, 16 : 16 + columns]
        self.matrix = self.part.T if is_transposed else self.part
        self.type = f"memref<{rows + 3}x64x{re.sub('^[su]i', 'i', element)}>"
        self.bits = self.type.replace("bf16", "f16")

    def access(self, text):
        place = f"%{self.name}_bits[%c1, %c16] {{leadDimension = 64 : index"
        return f"""%{self.name}_bits = builtin.unrealized_conversion_cast %{self.name}
            : {self.type} to {self.bits}
          {text.format(place + ", transpose" * self.is_transposed + "}")}"""

    def load(self):
        op = f"%{self.name}_matrix = gpu.subgroup_mma_load_matrix {{}}"
        return self.access(f"{op} : {self.bits} -> {self.fragment}")

    def store(self, value):
        return self.access(
            f"gpu.subgroup_mma_store_matrix {value}, {{}} : {self.fragment}, {self.bits}"
        )


def product(name, types, shape, transposes, random, attributes=""):
    """The source of a product, its buffers, and the matrix that the last of them should get."""
    m, n, k = shape
    limit = 128 if types[2] == "i32" else 2

    def values(size):
        return random.integers(-limit, limit, size)

    shapes = [(m, k), (k, n), (m, n), (m, n)]
    a, b, c, d = buffers = [
        Buffer(*each, values)
        for each in zip("abcd", shapes, [*types, types[2]], "ABCC", transposes, strict=True)
    ]
    body = f"""{a.load()} {b.load()} {c.load()}
      %sum = gpu.subgroup_mma_compute %a_matrix, %b_matrix, %c_matrix
          {{{"nvgpu.bf16" if types[0] == "bf16" else attributes}}}
          : {a.fragment}, {b.fragment} -> {c.fragment}
      {d.store("%sum")}"""
    source = launcher(name, {each.name: each.type for each in buffers}, body, threads=32)
    return source, buffers


def wide(buffer):
    return buffer.matrix.astype(np.float64)
