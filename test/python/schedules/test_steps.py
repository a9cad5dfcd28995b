"""The program runs, with the same numbers, after each step of a script and in other orders."""

from operator import methodcaller

import mlir_nvgpu as nv
import pytest
from testing.payloads import Matmul, total

LAYER = Matmul(fill=True, epilogue="f16")
# Two tiles each way, all cut by an edge, and more steps of K than stages.
SIZES = (72, 80, 136)
STEPS = {
    "tile": methodcaller("tile_result", 64, 64),
    "fuse": methodcaller("fuse_elementwise"),
    "loop": methodcaller("tile_reduction", 32),
    "blocks": methodcaller("map_to_blocks", 4, band=2),
    "registers": methodcaller("keep_in_registers"),
    "shared": methodcaller("promote_to_shared"),
    "tma": methodcaller("copy_with_tma"),
    "cp_async": methodcaller("copy_with_cp_async"),
    "pipeline": methodcaller("pipeline_ring", 3),
    "specialize": methodcaller("specialize_warps"),
    "wgmma": methodcaller("use_wgmma"),
    "mma_sync": methodcaller("use_mma_sync"),
}
SCRIPTS = {
    "sm_90a": "tile fuse loop blocks registers shared tma specialize pipeline wgmma",
    "sm_80": "tile fuse loop blocks registers shared cp_async pipeline mma_sync",
}
INSTRUCTIONS = {
    "tma": "cp.async.bulk.tensor",
    "cp_async": "cp.async.cg",
    "wgmma": "wgmma.mma_async",
    "mma_sync": "mma.sync",
}


def script_of(names, offload=False):
    def script(payload):
        [product] = payload.bufferize().match_contractions()
        for name in names:
            STEPS[name](product)
        if offload:
            payload.offload()

    return script


def check(names, arch, matmul=LAYER, **options):
    program = matmul.compile(script_of(names, **options), arch)
    matmul.check(program, SIZES)
    for name, instruction in INSTRUCTIONS.items():
        assert (instruction in program.ptx) == (name in names), instruction
    on_tensor_cores = bool({"wgmma", "mma_sync"} & set(names))
    assert (total(program, "tensor_core_instructions") > 0) == on_tensor_cores
    return program


@pytest.mark.parametrize("tensors", [False, True], ids=["memrefs", "tensors"])
@pytest.mark.parametrize(
    ("arch", "count"),
    [(arch, n) for arch, names in SCRIPTS.items() for n in range(len(names.split()) + 1)],
)
def test_after_each_step(arch, count, tensors):
    names = SCRIPTS[arch].split()[:count]
    program = check(names, arch, Matmul(fill=True, epilogue="f16", tensors=tensors))
    assert len(program.profiles) == ("blocks" in names)


@pytest.mark.parametrize("arch", SCRIPTS)
def test_each_step_changes_the_program(arch):
    names = SCRIPTS[arch].split()
    stages = [LAYER.scheduled(script_of(names[:n]), arch) for n in range(len(names) + 1)]
    assert len(set(stages)) == len(stages)


@pytest.mark.parametrize(
    ("arch", "left_out"),
    [
        (arch, name)
        for arch, names in SCRIPTS.items()
        for name in names.split()
        if name not in ("tile", "blocks")
    ],
)
def test_without_one_step(arch, left_out):
    names = [name for name in SCRIPTS[arch].split() if name != left_out]
    # With no loop over K, a tile takes all of it.
    matmul = Matmul(fill=True, epilogue="f16", static=(None, None, SIZES[2]))
    check(names, arch, matmul if left_out == "loop" else LAYER)


@pytest.mark.parametrize(
    ("arch", "names"),
    [
        ("sm_90a", "tile loop fuse blocks tma pipeline specialize wgmma"),
        ("sm_90a", "tile blocks fuse loop tma pipeline specialize wgmma"),
        ("sm_90a", "tile fuse blocks loop wgmma specialize pipeline tma"),
        ("sm_90a", "tile fuse loop blocks pipeline wgmma tma specialize"),
        ("sm_90a", "tile fuse loop blocks specialize tma wgmma pipeline"),
        ("sm_90a", "tile fuse loop blocks wgmma"),
        ("sm_90a", "tile fuse loop blocks cp_async pipeline wgmma"),
        ("sm_90a", "tile fuse loop blocks cp_async pipeline specialize wgmma"),
        ("sm_90a", "tile fuse loop blocks tma pipeline specialize mma_sync"),
        ("sm_80", "tile fuse loop blocks mma_sync pipeline cp_async"),
        ("sm_80", "tile loop blocks fuse pipeline mma_sync cp_async"),
        ("sm_80", "tile fuse loop blocks mma_sync"),
    ],
)
def test_in_another_order(arch, names):
    check(names.split(), arch)


@pytest.mark.parametrize(
    ("names", "kernels"),
    [("", 5), ("tile loop blocks cp_async mma_sync", 5), (SCRIPTS["sm_80"], 1)],
)
def test_offload_leaves_the_host_nothing_to_compute(names, kernels):
    program = check(names.split(), "sm_80", offload=True)
    assert program["f"].plan is not None
    assert len(program.profiles) == kernels


@pytest.mark.parametrize(
    ("names", "words"),
    [
        ("fuse", "take tile_result first"),
        ("blocks", "take tile_result first"),
        ("tile tile", "in a tile or a kernel already"),
        ("tile fuse fuse", "fuse once"),
        ("tile blocks blocks", "in a kernel already"),
        ("tile loop tma", "take map_to_blocks first"),
        ("tile blocks registers", "cut it with tile_result or tile_reduction"),
        ("tile loop blocks shared fuse", "take this step before keep_in_registers"),
        ("tile loop blocks pipeline pipeline", "has 3 stages already"),
        ("tile loop blocks specialize specialize", "roles already"),
    ],
)
def test_an_order_that_cannot_work(names, words):
    with pytest.raises(nv.CompileError, match=f"{words}(.|\n)*in this step of the script"):
        LAYER.compile(script_of(names.split()))
