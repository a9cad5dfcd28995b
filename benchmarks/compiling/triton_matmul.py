"""C = A B in Triton, for the same f16 matrices of any size as examples/linalg_gemm.mlir."""

import triton
import triton.language as tl


@triton.jit
def matmul(  # type: ignore[no-untyped-def]
    a, b, c, m, n, k, TM: tl.constexpr, TN: tl.constexpr, TK: tl.constexpr
):
    band = 8 * tl.cdiv(n, TN)
    top = tl.program_id(0) // band * 8
    place = tl.program_id(0) % band
    height = min(tl.cdiv(m, TM) - top, 8)
    rows = (top + place % height) * TM + tl.arange(0, TM)[:, None]
    columns = place // height * TN + tl.arange(0, TN)[None, :]
    depths = tl.arange(0, TK)
    from_a = a + rows % m * k + depths[None, :]
    from_b = b + depths[:, None] * n + columns % n
    sums = tl.zeros((TM, TN), tl.float32)
    for step in range(0, k, TK):
        left = tl.load(from_a, depths[None, :] < k - step, 0.0)
        right = tl.load(from_b, depths[:, None] < k - step, 0.0)
        sums = tl.dot(left, right, sums)
        from_a += TK
        from_b += TK * n
    tl.store(c + rows * n + columns, sums.to(tl.float16), (rows < m) & (columns < n))


@triton.jit
def tma_matmul(  # type: ignore[no-untyped-def]
    a, b, c, n, k, TM: tl.constexpr, TN: tl.constexpr, TK: tl.constexpr
):
    """A and B are tensor descriptors, as they are in our kernel. C is made of whole tiles."""
    row, column = tl.program_id(0) * TM, tl.program_id(1) * TN
    sums = tl.zeros((TM, TN), tl.float32)
    for step in range(0, k, TK):
        sums = tl.dot(a.load([row, step]), b.load([step, column]), sums)
    places = (row + tl.arange(0, TM)[:, None]) * n + column + tl.arange(0, TN)[None, :]
    tl.store(c + places, sums.to(tl.float16))


@triton.jit
def axpy(x, y, alpha, columns, WIDTH: tl.constexpr):  # type: ignore[no-untyped-def]
    places = tl.program_id(0) * columns + tl.arange(0, WIDTH)
    inside = tl.arange(0, WIDTH) < columns
    total = alpha * tl.load(x + places, inside) + tl.load(y + places, inside)
    tl.store(y + places, total.to(tl.float16), inside)
