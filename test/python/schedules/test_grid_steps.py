"""The steps of the Hopper recipe that change which block, or which team, gets which tile."""

from operator import methodcaller

import mlir_nvgpu as nv
import pytest
from payloads import Matmul, total

LAYER = Matmul(fill=True, epilogue="f16", tensors=True)
STEPS = {
    "split": methodcaller("split_reduction", 12),
    "tma": methodcaller("copy_with_tma"),
    "cp_async": methodcaller("copy_with_cp_async"),
    "pipeline": methodcaller("pipeline_ring", 3),
    "specialize": methodcaller("specialize_warps", budget_registers=True),
    "wgmma": methodcaller("use_wgmma"),
    "exact": methodcaller("use_wgmma", add_in_f32=True),
    "mma_sync": methodcaller("use_mma_sync"),
    "cluster": methodcaller("share_in_cluster", 2),
    "persistent": methodcaller("make_persistent", 2),
    "turns": methodcaller("take_turns"),
    "store": methodcaller("store_with_tma"),
}
# An odd number of row tiles, rows that TMA cannot store, one tile, and no K.
SIZES = [(136, 136, 328), (300, 75, 70), (5, 8, 1000), (70, 70, 0)]


def script_of(names, tile=(64, 64, 32), warps=4):
    def script(payload):
        [product] = payload.bufferize().match_contractions()
        product.tile_result(*tile[:2]).fuse_elementwise().tile_reduction(tile[2])
        product.map_to_blocks(warps, band=2)
        for name in names.split():
            STEPS[name](product)

    return script


@pytest.mark.parametrize(
    "names",
    [
        "persistent",
        "persistent cp_async pipeline mma_sync",
        "tma pipeline wgmma persistent store",
        "tma specialize pipeline wgmma cluster",
        "tma cluster persistent pipeline wgmma",
        "tma specialize pipeline wgmma persistent turns",
        "tma specialize pipeline exact cluster persistent store turns",
        "cp_async specialize pipeline mma_sync persistent turns store",
        "split cp_async pipeline mma_sync",
        "split tma specialize pipeline wgmma persistent",
    ],
)
def test_results_stay_the_same(names):
    program = LAYER.compile(script_of(names))
    for sizes in SIZES:
        LAYER.check(program, sizes)
    assert ("multicast::cluster" in program.ptx) == ("cluster" in names)
    assert ("stmatrix" in program.ptx) == ("store" in names)


@pytest.mark.parametrize(
    "matmul",
    [
        Matmul(batch=3, fill=True, epilogue="bf16"),
        Matmul(transposed="bc", c="f16", fill=True),
        Matmul("i8", "i8", "i32", transposed="b"),
        Matmul(static=(192, 128, 256), fill=True),
    ],
    ids=["batch", "transposed", "adding", "static"],
)
@pytest.mark.parametrize(
    "names", ["tma specialize pipeline wgmma cluster persistent turns store", "split mma_sync"]
)
def test_other_forms(matmul, names):
    matmul.check(matmul.compile(script_of(names)), (192, 128, 256))


def test_a_split_runs_as_many_parts_as_fill_the_blocks():
    program = LAYER.compile(script_of("split cp_async mma_sync"))
    LAYER.check(program, (16, 128, 1024))
    product, finish = (profile.total for profile in program.profiles)
    # Two tiles, in six parts, and no more products than one pass over K takes.
    assert product.tensor_core_instructions == 2 * (64 // 16) * (64 // 8) * (1024 // 16)
    assert finish.bytes_moved >= 6 * 16 * 128 * 4


@pytest.mark.parametrize(
    ("names", "tile", "warps"),
    [
        ("tma specialize pipeline wgmma cluster persistent store", (128, 256, 64), 8),
        ("tma specialize pipeline wgmma cluster persistent turns store", (128, 128, 64), 4),
        ("tma specialize pipeline exact persistent store", (128, 128, 64), 8),
    ],
)
def test_the_recipes_are_clean(names, tile, warps):
    program = LAYER.compile(script_of(names, tile, warps))
    for used in program.resources.values():
        assert (used.spill_bytes, used.stack_bytes, used.notes) == (0, 0, ())
    LAYER.check(program, (384, 512, 256))
    assert total(program, "bank_conflicts") == 0


@pytest.mark.parametrize(
    ("names", "reason"),
    [
        ("tma split", "split before promote_to_shared"),
        ("cp_async cluster", "only TMA can multicast"),
        ("tma persistent cluster", "needs one block for each tile"),
        ("split tma cluster", "needs one block for each tile"),
        ("persistent persistent", "loop over the tiles already"),
        ("tma specialize wgmma turns", "needs specialize_warps and make_persistent"),
        ("tma cluster cp_async", "only TMA can"),
        ("tma specialize wgmma persistent turns exact", "a second team has a copy"),
        ("tma specialize persistent turns", "choose the tensor cores before"),
    ],
)
def test_refusals(names, reason):
    with pytest.raises(nv.CompileError, match=reason):
        LAYER.compile(script_of(names))


def test_a_cluster_needs_the_dimension_of_the_rows():
    def script(payload):
        payload.match_contractions()[0].tile_result(32, 32)
        payload.match("func.func").apply_registered_pass("canonicalize")
        payload.match_contractions()[0].map_to_blocks(1, band=2).copy_with_tma().share_in_cluster()

    with pytest.raises(nv.CompileError, match="folded away"):
        Matmul(static=(32, 64, 32), batch=2).compile(script)


@pytest.mark.parametrize("names", ["cp_async pipeline wgmma", "cp_async specialize pipeline wgmma"])
def test_cp_async_leaves_wgmma_its_registers_and_its_overlap(names):
    program = LAYER.compile(script_of(names, tile=(128, 256, 64), warps=8))
    LAYER.check(program, SIZES[0])
    used = program.resources["f_kernel"]
    assert (used.spill_bytes, used.notes) == (0, ())
