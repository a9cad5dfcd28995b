"""Tensor-core kernels whose layouts come from CuTe, CUTLASS and nvcuda::wmma give NumPy's answers.

A kernel is named family_MxNxK_accumulator_a_b_variant, and computes c += a * transpose(b).
"""

import itertools
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from testing.emulation.witnesses import DTYPES, MODES, aligned, exact_values, kernels_of, load

SUB_BYTE_RANGES = {"s4": (-8, 8), "u4": (0, 16), "b1": (0, 2)}

every_mode = pytest.mark.parametrize("mode", MODES)


class Product(NamedTuple):
    a: np.ndarray
    b: np.ndarray
    c: np.ndarray
    a_type: str
    b_type: str
    variant: str

    @staticmethod
    def random(kernel, rng):
        _, shape, c_type, a_type, b_type, variant = kernel.split("_")
        m, n, k = map(int, shape.split("x"))
        c = exact_values(rng, (m, n), DTYPES[c_type])
        if variant == "saturate":
            c = np.where(c > 0, 2**31 - 1 - c % 9000, -(2**31) + c % 9000).astype(np.int32)
        a, b = random_matrix(rng, (m, k), a_type), random_matrix(rng, (n, k), b_type)
        return Product(
            a,
            b,
            c // 2 if c_type == "s32" and variant != "saturate" else c,
            a_type,
            b_type,
            variant,
        )

    def expected(self):
        a, b = self.a.astype(float), self.b.astype(float)
        product = a @ (1 - b).T + (1 - a) @ b.T if "xor" in self.variant else a @ b.T
        total = self.c + (-product if self.variant == "negated" else product)
        return np.clip(total, -(2**31), 2**31 - 1).astype(self.c.dtype)


def random_matrix(rng, shape, element):
    if element in SUB_BYTE_RANGES:
        return rng.integers(*SUB_BYTE_RANGES[element], shape, np.int8)
    return exact_values(rng, shape, DTYPES[element])


def in_memory(matrix, element):
    """Elements narrower than a byte are packed from the low bits up."""
    if element == "b1":
        matrix = np.packbits(matrix, axis=1, bitorder="little")
    elif element in SUB_BYTE_RANGES:
        matrix = (matrix[:, ::2] & 15 | matrix[:, 1::2] << 4).view(np.uint8)
    return aligned(matrix)


@every_mode
@pytest.mark.parametrize(
    ("source", "kernel"), kernels_of("nvcc/cute_mma") + kernels_of("nvcc/cute_wgmma", "wgmma")
)
def test_dense(source, kernel, mode, rng):
    product = Product.random(kernel, rng)
    a, b = in_memory(product.a, product.a_type), in_memory(product.b, product.b_type)
    c = aligned(product.c)
    load(source, mode)[kernel].launch(a, b, c, grid=1, block=128 if "wgmma" in kernel else 32)
    assert_array_equal(c, product.expected())


def make_sparse(product, rng):
    """Zeroes half of A. Returns what is kept, and the nibbles that say where it was."""
    # The unit is 8 bits of a 4-bit type, and half an element of tf32.
    group = {"tf32": 2, "s4": 8}.get(product.a_type, 4)
    pairs = [(0, 1), (2, 3)] if group == 2 else [*itertools.combinations(range(4), 2)]
    chosen = rng.choice(pairs, (len(product.a), product.a.shape[1] // group))
    units = np.arange(group) * 4 // group
    kept = (units == chosen[..., :1]) | (units == chosen[..., 1:])
    kept = kept.reshape(product.a.shape)
    product.a[~kept] = 0
    nibbles = (chosen[..., 0] | chosen[..., 1] << 2).astype(np.uint8)
    return product.a[kept].reshape(len(kept), -1), nibbles


@every_mode
@pytest.mark.parametrize(
    ("source", "kernel"),
    kernels_of("nvcc/cutlass_sparse") + kernels_of("nvcc/cute_wgmma", "sparse"),
)
def test_sparse(source, kernel, mode, rng):
    product = Product.random(kernel, rng)
    kept, nibbles = make_sparse(product, rng)
    a, b = in_memory(kept, product.a_type), in_memory(product.b, product.b_type)
    c, metadata = aligned(product.c), in_memory(nibbles, "u4")
    scratch = [aligned(metadata)] if "cutlass" in source else []
    launch = load(source, mode)[kernel].launch
    launch(a, b, c, metadata, *scratch, grid=1, block=128, shared_bytes=65536 * len(scratch))
    assert_array_equal(c, product.expected())


@every_mode
@pytest.mark.parametrize(("source", "kernel"), kernels_of("nvcc/wmma", "wmma"))
def test_wmma(source, kernel, mode, rng):
    product = Product.random(kernel, rng)
    a_by_rows, b_by_rows, c_by_rows = (order == "r" for order in product.variant[:3])
    a = in_memory(product.a if a_by_rows else product.a.T, product.a_type)
    b = in_memory(product.b.T if b_by_rows else product.b, product.b_type)
    c = aligned(product.c if c_by_rows else product.c.T)
    load(source, mode)[kernel].launch(a, b, c, grid=1, block=32)
    assert_array_equal(c if c_by_rows else c.T, product.expected())


def test_wmma_from_shared_memory(rng):
    a, b = (aligned(exact_values(rng, shape, np.float16)) for shape in ((64, 48), (48, 64)))
    c = aligned(np.zeros((64, 64), np.float32))
    load("nvcc/wmma")["staged_relu"].launch(a, b, c, np.int32(48), grid=1, block=512)
    assert_array_equal(c, np.maximum(a.astype(float) @ b.astype(float), 0))
