"""Kernels in Gluon, Triton's lower level, for what Triton does not emit of its own accord."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma


@gluon.jit
def produce(a, b, k, lefts, rights, full, empty):
    stages: gl.constexpr = lefts.shape[0]
    tile_k: gl.constexpr = lefts.shape[2]
    row = gl.program_id(0) * lefts.shape[1]
    column = gl.program_id(1) * rights.shape[2]
    for step in range(gl.cdiv(k, tile_k)):
        stage = step % stages
        mbarrier.wait(empty.index(stage), (step // stages + 1) % 2)
        mbarrier.expect(full.index(stage), a.block_type.nbytes + b.block_type.nbytes)
        tma.async_load(a, [row, step * tile_k], full.index(stage), lefts.index(stage))
        tma.async_load(b, [step * tile_k, column], full.index(stage), rights.index(stage))


@gluon.jit
def consume(c, k, lefts, rights, full, empty):
    stages: gl.constexpr = lefts.shape[0]
    shape: gl.constexpr = c.block_type.shape
    layout: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, shape[1], 16])
    total = gl.zeros(shape, gl.float32, layout)
    for step in range(gl.cdiv(k, lefts.shape[2])):
        stage = step % stages
        mbarrier.wait(full.index(stage), step // stages % 2)
        total = hopper.warpgroup_mma(lefts.index(stage), rights.index(stage), total)
        mbarrier.arrive(empty.index(stage))
    staging = gl.allocate_shared_memory(c.dtype, shape, c.layout, total.to(c.dtype))
    hopper.fence_async_shared()
    tma.async_store(c, [gl.program_id(0) * shape[0], gl.program_id(1) * shape[1]], staging)
    tma.store_wait(0)


@gluon.jit
def matmul_specialized(a, b, c, k, stages: gl.constexpr):
    lefts = gl.allocate_shared_memory(
        a.dtype, [stages, a.block_shape[0], a.block_shape[1]], a.layout
    )
    rights = gl.allocate_shared_memory(
        b.dtype, [stages, b.block_shape[0], b.block_shape[1]], b.layout
    )
    full = gl.allocate_shared_memory(gl.int64, [stages, 1], mbarrier.MBarrierLayout())
    empty = gl.allocate_shared_memory(gl.int64, [stages, 1], mbarrier.MBarrierLayout())
    for stage in gl.static_range(stages):
        mbarrier.init(full.index(stage), count=1)
        mbarrier.init(empty.index(stage), count=1)
    gl.warp_specialize(
        [
            (consume, (c, k, lefts, rights, full, empty)),
            (produce, (a, b, k, lefts, rights, full, empty)),
        ],
        [1],
        [40],
    )
