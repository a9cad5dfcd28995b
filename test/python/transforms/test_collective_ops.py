"""linalg ops in a kernel, before any transform has replaced them."""

import numpy as np
import pytest
from testing.scripting import Kernel, integers, main

MATRIX, TILE = "memref<12x12xi32>", "memref<12x12xi32, 3>"
BLOCKS = [(1, 1), (64, 1), (5, 7), (256, 1)]


def run(body, threads, rows=1):
    kernel = Kernel(main(dict.fromkeys(["a", "b", "d"], MATRIX), body, threads=threads, rows=rows))
    return kernel(*(integers(12, 12, seed=seed) % 100 for seed in range(3)))


@pytest.mark.parametrize(("threads", "rows"), BLOCKS)
def test_the_block_runs_each_op_once(threads, rows):
    a, b, d = run(
        f"""
        %seven = arith.constant 7 : i32
        %turned = memref.alloc() : {TILE}
        %sums = memref.alloc() : {TILE}
        linalg.transpose ins(%a : {MATRIX}) outs(%turned : {TILE}) permutation = [1, 0]
        linalg.fill ins(%seven : i32) outs(%sums : {TILE})
        linalg.matmul ins(%turned, %b : {TILE}, {MATRIX}) outs(%sums : {TILE})
        linalg.copy ins(%sums : {TILE}) outs(%d : {MATRIX})""",
        threads,
        rows,
    )
    np.testing.assert_array_equal(d, a.T @ b + 7)


def test_a_reduction_to_one_number_counts_each_element_once():
    a, _, d = run(
        f"""
        %zero = arith.constant 0 : i32
        %total = memref.alloc() : memref<i32, 3>
        linalg.fill ins(%zero : i32) outs(%total : memref<i32, 3>)
        linalg.reduce {{arith.addi}} ins(%a : {MATRIX}) outs(%total : memref<i32, 3>)
            dimensions = [0, 1]
        %sum = memref.load %total[] : memref<i32, 3>
        memref.store %sum, %d[%c0, %thread] : {MATRIX}""",
        threads=12,
    )
    assert list(d[0]) == [a.sum()] * 12


def test_an_op_on_local_buffers_is_each_threads_own():
    row = "memref<12xi32, strided<[1], offset: ?>>"
    a, _, d = run(
        f"""
        %own = memref.alloca() : memref<12xi32>
        %row = memref.subview %a[%thread, 0] [1, 12] [1, 1] : {MATRIX} to {row}
        linalg.copy ins(%row : {row}) outs(%own : memref<12xi32>)
        %x = memref.load %own[%thread] : memref<12xi32>
        memref.store %x, %d[%c0, %thread] : {MATRIX}""",
        threads=12,
    )
    np.testing.assert_array_equal(d[0], a.diagonal())
