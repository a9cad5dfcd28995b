"""Triton kernels whose PTX witnesses that the emulator reads the hardware as others do."""

import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def load_tile(matrix, rows, columns, height, width, transposed: tl.constexpr, masked: tl.constexpr):
    if transposed:
        pointers = matrix + rows[:, None] + columns[None, :] * height
    else:
        pointers = matrix + rows[:, None] * width + columns[None, :]
    if masked:
        return tl.load(pointers, (rows[:, None] < height) & (columns[None, :] < width), 0.0)
    return tl.load(pointers)


@triton.jit
def matmul(
    a,
    b,
    c,
    m,
    n,
    k,
    tile_m: tl.constexpr,
    tile_n: tl.constexpr,
    tile_k: tl.constexpr,
    transpose_a: tl.constexpr,
    transpose_b: tl.constexpr,
    masked: tl.constexpr,
):
    rows = tl.program_id(0) * tile_m + tl.arange(0, tile_m)
    columns = tl.program_id(1) * tile_n + tl.arange(0, tile_n)
    total = tl.zeros((tile_m, tile_n), c.dtype.element_ty)
    for start in range(0, k, tile_k):
        depths = start + tl.arange(0, tile_k)
        left = load_tile(a, rows, depths, m, k, transpose_a, masked)
        right = load_tile(b, depths, columns, k, n, transpose_b, masked)
        total = tl.dot(left, right, total, out_dtype=c.dtype.element_ty)
    inside = (rows[:, None] < m) & (columns[None, :] < n) if masked else None
    tl.store(c + rows[:, None] * n + columns[None, :], total, inside)


@triton.jit
def matmul_tma(
    a,
    b,
    c,
    k,
    tile_m: tl.constexpr,
    tile_n: tl.constexpr,
    tile_k: tl.constexpr,
    transpose_a: tl.constexpr,
    transpose_b: tl.constexpr,
    accumulator: tl.constexpr,
):
    row = tl.program_id(0) * tile_m
    column = tl.program_id(1) * tile_n
    total = tl.zeros((tile_m, tile_n), accumulator)
    for depth in range(0, k, tile_k):
        left = a.load([depth, row]).T if transpose_a else a.load([row, depth])
        right = b.load([column, depth]).T if transpose_b else b.load([depth, column])
        total = tl.dot(left, right, total, out_dtype=accumulator)
    c.store([row, column], total.to(c.dtype))


@triton.jit
def attention(q, k, v, out, length, scale, tile: tl.constexpr, causal: tl.constexpr):
    """One pass over the keys with a running maximum and sum; the head has `tile` channels."""
    head = tl.program_id(1) * length * tile
    steps = tl.arange(0, tile)
    queries = tl.program_id(0) * tile + steps
    query = tl.load(q + head + queries[:, None] * tile + steps[None, :])
    peak = tl.full((tile,), float("-inf"), tl.float32)
    mass = tl.zeros((tile,), tl.float32)
    total = tl.zeros((tile, tile), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * tile if causal else length, tile):
        offsets = head + (start + steps)[:, None] * tile + steps[None, :]
        scores = tl.dot(query, tl.load(k + offsets).T) * scale
        if causal:
            scores = tl.where(queries[:, None] >= start + steps[None, :], scores, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.exp(scores - new_peak[:, None])
        decay = tl.exp(peak - new_peak)
        mass = mass * decay + tl.sum(weights, 1)
        total = tl.dot(weights.to(query.dtype), tl.load(v + offsets), total * decay[:, None])
        peak = new_peak
    result = (total / mass[:, None]).to(query.dtype)
    tl.store(out + head + queries[:, None] * tile + steps[None, :], result)


@triton.jit
def softmax(x, y, width, tile: tl.constexpr):
    columns = tl.arange(0, tile)
    offsets = tl.program_id(0) * width + columns
    row = tl.load(x + offsets, columns < width, float("-inf"))
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(y + offsets, weights / tl.sum(weights, 0), columns < width)


@triton.jit
def order_statistics(x, ordered, running, counts, peak, tile: tl.constexpr, bins: tl.constexpr):
    offsets = tl.program_id(0) * tile + tl.arange(0, tile)
    values = tl.load(x + offsets)
    tl.store(ordered + offsets, tl.sort(values))
    tl.store(running + offsets, tl.cumsum(values, 0))
    tl.atomic_add(counts + tl.arange(0, bins), tl.histogram(values % bins, bins))
    tl.store(peak + tl.program_id(0), tl.argmax(values, 0))


@triton.jit
def column_sums(x, sums, halves, peaks, tile: tl.constexpr):
    columns = tl.arange(0, tile)
    row = tl.load(x + tl.program_id(0) * tile + columns)
    tl.atomic_add(sums + columns, row)
    tl.atomic_add(halves + columns, row.to(tl.float16), sem="relaxed")
    tl.atomic_max(peaks + columns, row)


@triton.jit
def activations(x, y, tile: tl.constexpr):
    offsets = tl.arange(0, tile)
    values = tl.load(x + offsets)
    tl.store(y + offsets, libdevice.tanh(values))
    tl.store(y + tile + offsets, tl.erf(values))
    tl.store(y + 2 * tile + offsets, tl.sigmoid(values))
    tl.store(y + 3 * tile + offsets, libdevice.log1p(tl.abs(values)))
    tl.store(y + 4 * tile + offsets, tl.rsqrt(tl.abs(values)))


@triton.jit
def narrow(x, halves, brains, e4m3, e5m2, tile: tl.constexpr):
    offsets = tl.arange(0, tile)
    values = tl.load(x + offsets)
    tl.store(halves + offsets, values.to(tl.float16))
    tl.store(brains + offsets, values.to(tl.bfloat16))
    tl.store(e4m3 + offsets, values.to(tl.float8e4nv))
    tl.store(e5m2 + offsets, values.to(tl.float8e5))


@triton.jit
def report(x):
    value = tl.load(x + tl.program_id(0))
    tl.device_assert(value >= 0, "negative input")
    tl.device_print("value", value)


@triton.jit
def tma_accumulate(source, target):
    """Adds each plane of a three-dimensional tensor to one matrix."""
    rows: tl.constexpr = target.block_shape[0]
    columns: tl.constexpr = target.block_shape[1]
    row = tl.program_id(0) * rows
    column = tl.program_id(1) * columns
    plane = source.load([tl.program_id(2), row, column])
    target.atomic_add([row, column], plane.reshape(rows, columns))


@triton.jit
def tma_transpose(x, y, height, width, tile: tl.constexpr):
    """Builds its tensor maps on the device."""
    source = tl.make_tensor_descriptor(x, [height, width], [width, 1], [tile, tile])
    target = tl.make_tensor_descriptor(y, [width, height], [height, 1], [tile, tile])
    row = tl.program_id(0) * tile
    column = tl.program_id(1) * tile
    target.store([column, row], source.load([row, column]).T)
