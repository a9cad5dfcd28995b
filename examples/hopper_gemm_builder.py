"""The GEMM of hopper_gemm.mlir, which explains the schedule, built with the Python bindings.

With `cluster` above 1, that many blocks work on tiles one below the other. They need the same B,
so each loads a part of it and multicasts that to all.
"""

# The builders are generated at build time, so mypy cannot see them.
# mypy: disable-error-code="attr-defined"

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from mlir_nvgpu import ir
from mlir_nvgpu.dialects import arith, cf, func, gpu, memref, nvgpu, scf
from mlir_nvgpu.dialects.arith import addi, andi, divui, muli, remui, subi
from mlir_nvgpu.extras import types
from support.gemm import Size, gemm_cases, show_gemm

ARCH = "sm_90a"
SIZES = [Size(128, 256, 64), Size(333, 328, 328)]

TILE_M, TILE_N, TILE_K = 128, 256, 64
STAGES = 4
CONSUMERS = TILE_M // 64
PANEL = 64  # The f16 columns that fill the 128-byte swizzle.
PANELS = TILE_N // PANEL
BAND = 16
A_BYTES, B_BYTES = 2 * TILE_M * TILE_K, 2 * TILE_K * TILE_N

Value = Any  # The bindings have no type stubs.


def index(value: int) -> Value:
    return arith.constant(types.index(), value)


def i32(value: int) -> Value:
    return arith.constant(types.i32(), value)


def to_index(value: Value) -> Value:
    return arith.index_castui(types.index(), value)


def to_i32(value: Value) -> Value:
    return arith.index_castui(types.i32(), value)


def advanced(start: Value, steps: Value, stride: int) -> Value:
    return addi(start, muli(steps, index(stride)))


def equal(left: Value, right: Value) -> Value:
    return arith.cmpi(arith.CmpIPredicate.eq, left, right)


@contextmanager
def inside(block: Value) -> Iterator[None]:
    with ir.InsertionPoint(block):
        yield
        scf.yield_([])


def when(condition: Value) -> Any:
    return inside(scf.IfOp(condition).then_block)


def shared(*shape: int, element: Value = None) -> Value:
    space = ir.Attribute.parse("#gpu.address_space<workgroup>")
    return ir.MemRefType.get(shape, element or types.f16(), memory_space=space)


def shared_view(shape: Sequence[int], start: Value) -> Value:
    """A tile of dynamic shared memory, `start` bytes in."""
    memory = gpu.dynamic_shared_memory(shared(ir.ShapedType.get_dynamic_size(), element=types.i8()))
    return memref.view(shared(*shape), memory, start, [])


def a_start(stage: Value) -> Value:
    return muli(stage, index(A_BYTES))


def b_start(stage: Value) -> Value:
    return advanced(index(STAGES * A_BYTES), stage, B_BYTES)


def b_panel(stage: Value, panel: Value) -> Value:
    return shared_view((TILE_K, PANEL), advanced(b_start(stage), panel, B_BYTES // PANELS))


def tensor_map(matrix: Value, rows: int) -> Value:
    kind = nvgpu.TensorMapDescriptorType.get(
        shared(rows, PANEL),
        nvgpu.TensorMapSwizzleKind.SWIZZLE_128B,
        nvgpu.TensorMapL2PromoKind.L2PROMO_128B,
        nvgpu.TensorMapOOBKind.OOB_ZERO,
        nvgpu.TensorMapInterleaveKind.INTERLEAVE_NONE,
    )
    unranked = memref.cast(ir.UnrankedMemRefType.get(types.f16(), None), matrix)
    return nvgpu.tma_create_descriptor(kind, unranked, [index(rows), index(PANEL)])


def operand(shape: Sequence[int], start: Value) -> Value:
    swizzle = nvgpu.TensorMapSwizzleKind.SWIZZLE_128B
    kind = nvgpu.WarpgroupMatrixDescriptorType.get(shared(*shape), swizzle)
    return nvgpu.warpgroup_generate_descriptor(kind, shared_view(shape, start))


def ring_position(step: Value) -> tuple[Value, Value]:
    """The stage that a step uses, and whether the ring is on an odd lap."""
    lap = divui(step, i32(STAGES))
    return to_index(remui(step, i32(STAGES))), arith.trunci(types.bool(), lap)


class Kernel:
    """Builds the body of the launch. `tiles` counts the clusters' tiles along M, N and K."""

    def __init__(self, maps: Sequence[Value], tiles: Sequence[Value], cluster: int) -> None:
        self.a_map, self.b_map, self.c_map = maps
        self.row_tiles, self.column_tiles, self.steps = tiles
        self.cluster = cluster
        self.rank = remui(gpu.block_id(gpu.Dimension.x), index(cluster))
        self.row, self.column = self.tile_corner()
        barriers = nvgpu.MBarrierGroupType.get(shared().memory_space, STAGES)
        self.full, self.empty = nvgpu.mbarrier_create(barriers), nvgpu.mbarrier_create(barriers)

    def tile_corner(self) -> tuple[Value, Value]:
        tile = divui(to_i32(gpu.block_id(gpu.Dimension.x)), i32(self.cluster))
        band = i32(BAND // self.cluster)
        band_size = muli(self.column_tiles, band)
        top, place = muli(divui(tile, band_size), band), remui(tile, band_size)
        height = arith.minui(subi(self.row_tiles, top), band)
        row_tile = advanced(self.rank, to_index(addi(top, remui(place, height))), self.cluster)
        return muli(row_tile, index(TILE_M)), muli(to_index(divui(place, height)), index(TILE_N))

    def build(self) -> None:
        own_warp = divui(to_i32(gpu.thread_id(gpu.Dimension.x)), i32(32))
        warp = to_index(gpu.shuffle(own_warp, i32(0), i32(32), gpu.ShuffleMode.IDX)[0])
        warpgroup = divui(warp, index(4))
        leads_group = andi(equal(remui(warp, index(4)), index(0)), nvgpu.elect())
        is_producer = equal(warpgroup, index(0))
        with when(andi(is_producer, leads_group)):
            self.initialise()
        self.meet()

        roles = scf.IfOp(is_producer, has_else=True)
        with inside(roles.then_block):
            nvgpu.setmaxnreg(nvgpu.RegisterAction.DECREASE, 40)
            with when(leads_group):
                self.produce()
        with inside(roles.else_block):
            nvgpu.setmaxnreg(nvgpu.RegisterAction.INCREASE, 232)
            consumer = subi(warpgroup, index(1))
            self.store(self.consume(consumer), consumer, leads_group)
        if self.cluster > 1:
            # A block must outlive the arrivals that its peers send it.
            self.meet()

    def meet(self) -> None:
        if self.cluster > 1:
            nvgpu.cluster_arrive()
            nvgpu.cluster_wait()
        else:
            gpu.barrier()

    def initialise(self) -> None:
        for each_map in (self.a_map, self.b_map, self.c_map):
            nvgpu.tma_prefetch_descriptor(each_map)
        for stage in map(index, range(STAGES)):
            nvgpu.mbarrier_init(self.full, index(1), stage)
            # A stage is free when every consumer warp of the cluster has read it.
            nvgpu.mbarrier_init(self.empty, index(4 * CONSUMERS * self.cluster), stage)
        nvgpu.fence_mbarrier_init()

    def wait(self, barriers: Value, stage: Value, parity: Value) -> None:
        nvgpu.mbarrier_try_wait_parity(barriers, parity, index(10_000_000), stage)

    def produce(self) -> None:
        everyone = arith.constant(types.i16(), 2**self.cluster - 1) if self.cluster > 1 else None
        loop = scf.ForOp(i32(0), self.steps, i32(1))
        with inside(loop.body):
            stage, odd = ring_position(loop.induction_variable)
            self.wait(self.empty, stage, arith.xori(odd, arith.constant(types.bool(), 1)))
            nvgpu.mbarrier_arrive_expect_tx(self.full, index(A_BYTES + B_BYTES), stage)
            k = muli(to_index(loop.induction_variable), index(TILE_K))
            a = shared_view((TILE_M, TILE_K), a_start(stage))
            nvgpu.tma_async_load(a, self.full, self.a_map, [k, self.row], stage)
            for first in range(0, PANELS, self.cluster):
                panel = addi(index(first), self.rank)
                b = b_panel(stage, panel)
                corner = [advanced(self.column, panel, PANEL), k]
                nvgpu.tma_async_load(
                    b, self.full, self.b_map, corner, stage, multicast_mask=everyone
                )

    def consume(self, consumer: Value) -> Value:
        sums = nvgpu.WarpgroupAccumulatorType.get(types.vector(64, TILE_N, types.f32()))
        leader = nvgpu.elect()
        loop = scf.ForOp(i32(0), self.steps, i32(1), [nvgpu.warpgroup_mma_init_accumulator(sums)])
        with ir.InsertionPoint(loop.body):
            step = loop.induction_variable
            stage, odd = ring_position(step)
            a = operand((64, TILE_K), advanced(a_start(stage), consumer, A_BYTES // CONSUMERS))
            b = operand((TILE_K, TILE_N), b_start(stage))
            self.wait(self.full, stage, odd)
            [so_far] = loop.inner_iter_args
            total = nvgpu.warpgroup_mma(sums, a, b, so_far, transpose_b=True, wait_group=1)
            with when(andi(leader, arith.cmpi(arith.CmpIPredicate.ne, step, i32(0)))):
                self.release(ring_position(subi(step, i32(1)))[0])
            scf.yield_([total])
        return nvgpu.warpgroup_mma_wait([sums], loop.results)

    def release(self, stage: Value) -> None:
        if self.cluster > 1:
            for rank in range(self.cluster):
                nvgpu.mbarrier_arrive_remote(self.empty, stage, index(rank))
        else:
            nvgpu.mbarrier_arrive(self.empty, stage)

    def store(self, sums: Value, consumer: Value, issues: Value) -> None:
        nvgpu.named_barrier_sync(index(1), index(128 * CONSUMERS))
        tile = shared_view((64, TILE_N), b_start(consumer))
        nvgpu.warpgroup_mma_store(sums, tile, swizzle=nvgpu.TensorMapSwizzleKind.SWIZZLE_128B)
        nvgpu.fence_proxy_async()
        nvgpu.named_barrier_sync(addi(consumer, index(2)), index(128))
        with when(issues):
            for panel in map(index, range(PANELS)):
                corner = [advanced(self.column, panel, PANEL), advanced(self.row, consumer, 64)]
                nvgpu.tma_async_store(b_panel(consumer, panel), self.c_map, corner)
            nvgpu.tma_store_commit()
            nvgpu.tma_store_wait(read=True)


def checked_sizes(a: Value, b: Value, c: Value) -> tuple[Value, Value, Value]:
    (m, k), (b_rows, n), (c_rows, c_columns) = (
        [memref.dim(matrix, index(axis)) for axis in range(2)] for matrix in (a, b, c)
    )
    cf.assert_(equal(b_rows, k), "B must have as many rows as A has columns")
    cf.assert_(equal(c_rows, m), "C must have as many rows as A")
    cf.assert_(equal(c_columns, n), "C must have as many columns as B")
    aligned = equal(remui(arith.ori(k, n), index(8)), index(0))
    cf.assert_(aligned, "K and N must be multiples of 8, as TMA needs rows of whole 16 bytes")
    return m, n, k


def build_host(a: Value, b: Value, c: Value, cluster: int) -> None:
    extents = zip(checked_sizes(a, b, c), (TILE_M * cluster, TILE_N, TILE_K), strict=True)
    tiles = [arith.ceildivui(size, index(tile)) for size, tile in extents]
    maps = [tensor_map(a, TILE_M), tensor_map(b, TILE_K), tensor_map(c, 64)]
    narrow_tiles = [to_i32(count) for count in tiles]
    grid = (muli(muli(tiles[0], tiles[1]), index(cluster)), index(1), index(1))
    block = (index(128 * (1 + CONSUMERS)), index(1), index(1))
    sizes = {"clusterSizeX": cluster, "clusterSizeY": 1, "clusterSizeZ": 1} if cluster > 1 else {}
    # `gpu.LaunchOp` is upstream's short form, which has no clusters. Its base has every operand.
    launch = gpu.LaunchOp.__base__(
        None,
        [],
        *grid,
        *block,
        **{name: index(size) for name, size in sizes.items()},
        dynamicSharedMemorySize=i32(STAGES * (A_BYTES + B_BYTES)),
    )
    # The body takes an id and a size for each dimension of the grid, the block and the cluster.
    with ir.InsertionPoint(launch.body.blocks.append(*[types.index()] * 2 * (6 + len(sizes)))):
        Kernel(maps, narrow_tiles, cluster).build()
        gpu.terminator()


def source(cluster: int = 1) -> str:
    with ir.Context(), ir.Location.unknown():
        module = ir.Module.create()
        matrix = ir.MemRefType.get([ir.ShapedType.get_dynamic_size()] * 2, types.f16())
        with ir.InsertionPoint(module.body):

            @func.func(matrix, matrix, matrix)
            def gemm(a: Value, b: Value, c: Value) -> None:
                build_host(a, b, c, cluster)

        module.operation.verify()
        return str(module)


CASES = gemm_cases(source, ARCH, SIZES)

if __name__ == "__main__":
    show_gemm("Hopper GEMM built from Python", source(), ARCH, SIZES[-1])
