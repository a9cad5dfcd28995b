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
