"""The steps of the Hopper recipe that change which block, or which team, gets which tile."""

from operator import methodcaller

import mlir_nvgpu as nv
import numpy as np
import pytest
from testing.payloads import Matmul, total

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
    "load": methodcaller("load_with_tma"),
    "prefetch": methodcaller("prefetch_ring", 3),
    "in_2": methodcaller("split_in_cluster", 2),
    "in_3": methodcaller("split_in_cluster", 3),
    "in_8": methodcaller("split_in_cluster", 8),
    "stream_4": methodcaller("stream_k", 4),
    "stream_7": methodcaller("stream_k", 7),
    "once": methodcaller("split_operands"),
    "once_bf16": methodcaller("split_operands", bf16=True),
}
# An odd number of row tiles, rows that TMA cannot store, one tile, and no K.
SIZES = [(136, 136, 328), (300, 75, 70), (5, 8, 1000), (70, 70, 0)]


def script_of(names, tile=(64, 64, 32), warps=4):
    def script(payload):
        [product] = payload.bufferize().match_contractions()
        if "swap" in names:
            product.swap_operands()
        product.tile_result(*tile[:2]).fuse_elementwise().tile_reduction(tile[2])
        product.map_to_blocks(warps, band=2)
        for name in names.split():
            if name == "early":
                payload.launch_early()
            elif name != "swap":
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
        "swap tma specialize pipeline wgmma load cluster prefetch persistent turns store early",
        "swap split tma specialize pipeline wgmma early",
        "swap in_2 tma specialize pipeline wgmma prefetch store early",
        "in_3 tma specialize pipeline exact",
        "in_8 cp_async pipeline mma_sync",
        "in_2",
        "stream_4 cp_async pipeline mma_sync",
        "swap stream_7 tma specialize pipeline wgmma store early",
        "tma specialize pipeline wgmma load cluster persistent turns store",
        "tma pipeline wgmma prefetch early",
    ],
)
def test_results_stay_the_same(names):
    program = LAYER.compile(script_of(names))
    for sizes in SIZES:
        LAYER.check(program, sizes)
    assert ("multicast::cluster" in program.ptx) == ("cluster" in names)
    assert ("stmatrix" in program.ptx) == ("store" in names)
    assert ("st.async" in program.ptx) == ("in_" in names)
    assert ("bulk.prefetch" in program.ptx) == ("prefetch" in names)
    assert ("griddepcontrol.wait" in program.ptx) == ("early" in names)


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
    "names",
    [
        "tma specialize pipeline wgmma load cluster persistent turns store",
        "split mma_sync",
        "stream_4 tma specialize pipeline wgmma store",
        "swap in_3 tma specialize pipeline wgmma",
    ],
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
        ("tma specialize pipeline wgmma persistent store", (128, 176, 64), 8),
        ("tma specialize pipeline wgmma persistent store", (192, 128, 64), 12),
        ("in_2 tma specialize pipeline wgmma", (128, 128, 64), 8),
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
        ("tma in_2", "split before promote_to_shared"),
        ("in_2 in_2", "more than elementwise work|not in one loop"),
        ("in_2 persistent", "a cluster adds up only one tile"),
        ("in_2 tma cluster", "needs one block for each tile"),
        ("stream_4 persistent", "loop over the tiles already"),
        ("cp_async prefetch", "only TMA can prefetch"),
        ("tma load", "needs tile_reduction and specialize_warps"),
        ("tma specialize wgmma once", "two f32 tiles"),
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


def test_a_residual_comes_by_tma_and_lends_the_result_its_slot():
    layer = Matmul(fill=True, epilogue="f32", tensors=True)

    def shared_bytes(names):
        program = layer.compile(
            script_of(f"tma specialize pipeline wgmma {names}", (128, 64, 32), 8)
        )
        for sizes in SIZES:
            layer.check(program, sizes)
        return program.resources["f_kernel"].dynamic_shared_bytes

    ring, tile = 3 * (128 + 64) * 32 * 2, 128 * 64 * 4
    assert shared_bytes("load persistent store") == ring + tile


@pytest.mark.parametrize(("step", "tolerance"), [("once", 3e-7), ("once_bf16", 1e-6)])
@pytest.mark.parametrize("form", [{}, {"transposed": "ab", "batch": 2}, {"static": (72, 80, 100)}])
def test_f32_is_split_once(step, tolerance, form):
    matmul = Matmul("f32", "f32", fill=True, **form)
    program = matmul.compile(script_of(f"tma specialize pipeline wgmma cluster {step} early"))
    for sizes in [form["static"]] if "static" in form else SIZES:
        matmul.check(program, sizes, tolerance=tolerance)
    assert not any("repack" in name for name in program.resources)
    assert not any(used.notes for used in program.resources.values())
    assert ("f32.bf16.bf16" in program.ptx) == (step == "once_bf16")


@pytest.mark.parametrize("step", ["once", "once_bf16"])
def test_split_operands_keep_infinities_and_extremes(step):
    program = Matmul("f32", "f32", fill=True).compile(script_of(f"tma specialize wgmma {step}"))
    a, b = np.zeros((7, 8), np.float32), np.full((8, 3), [1, -0.3, 0], np.float32)
    a[:, 0] = np.inf, -np.inf, np.nan, np.finfo(np.float32).max, -3e38, 1e-30, 1 / 3
    for x, y in (a, b), (b.T.copy(), a.T.copy()):
        program["f"](x, y, c := np.empty((len(x), y.shape[1]), np.float32))
        with np.errstate(invalid="ignore"):
            np.testing.assert_allclose(c, x.astype("f8") @ y, rtol=4e-6)
