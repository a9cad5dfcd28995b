"""What a script can learn, how it prints and replays, and how it fails."""

import inspect
import re
from concurrent.futures import ThreadPoolExecutor

import mlir_nvgpu as nv
import pytest
import transformed_gemm
from mlir_nvgpu.dialects.transform import structured
from mlir_nvgpu.schedules import Operand, Problem
from support.gemm import Size, check_gemm
from testing.harness import opt
from testing.payloads import Matmul, total

SMALL = nv.schedules.matmul(tile=(64, 64, 32))


def problems(source, before=lambda payload: None):
    found = []

    def script(payload):
        before(payload)
        found.extend(product.problem for product in payload.match_contractions())

    nv.schedules.transform_ir(script, source)
    return found


def test_a_script_sees_each_contraction():
    first = Matmul("i8", "i8", "i32", transposed="b", static=(5, None, 7), batch=3, generic=True)
    second = Matmul(transposed="ac", static=(None, 6, None), tensors=True, epilogue="f16")
    third = Matmul("bf16", "bf16", layout="strided<[1, ?]>")
    source = "".join(x.source.replace("@f", f"@f{i}") for i, x in enumerate([first, second, third]))
    f32 = Operand("f32", 32, "n")
    assert problems(source) == [
        Problem(*[Operand("i8", 8, "k")] * 2, Operand("i32", 32, "n"), 5, None, 7, (3,)),
        Problem(*(Operand("f16", 16, x) for x in "mn"), Operand("f32", 32, "m"), None, 6, None, ()),
        Problem(*(Operand("bf16", 16, x) for x in "mk"), f32, None, None, None, ()),
    ]


def test_a_script_sees_what_its_earlier_steps_made(capfd):
    def tile(payload):
        payload.match("linalg.matmul").apply(structured.TileUsingForOp, sizes=[8, 4]).print("tiled")

    [problem] = problems(Matmul(static=(32, 32, 32)).source, tile)
    assert (problem.m, problem.n, problem.k) == (8, 4, 32)
    assert "tiled" not in capfd.readouterr().out


def test_a_script_sees_its_target():
    targets = []
    nv.compile("module {}", "sm_86", schedule=lambda payload: targets.append(payload.target))
    assert [(x.arch, x.capability, x.shared_bytes) for x in targets] == [("sm_86", 86, 99 * 1024)]


def test_upstream_steps_mix_with_ours():
    def script(payload):
        payload.apply_registered_pass("canonicalize")
        [product] = payload.match_contractions()
        product.apply(structured.GeneralizeOp)
        product.value = structured.InterchangeOp(
            product.value, iterator_interchange=[2, 1, 0]
        ).result
        product.tile_result(32, 32).tile_reduction(16).map_to_blocks(2).use_mma_sync()

    program = Matmul().compile(script, "sm_80")
    Matmul().check(program, (40, 50, 60))
    assert total(program, "tensor_core_instructions") > 0


def test_a_script_schedules_a_handwritten_kernel():
    def script(payload):
        kernel = payload.match("func.func").create_async_groups(bypass_l1=True)
        kernel.match("scf.for").pipeline_shared_memory_copies(depth=4)
        kernel.apply_registered_pass("nvgpu-optimize-shared-memory")
        kernel.apply_registered_pass("nvgpu-insert-barriers")

    plain, _, _ = transformed_gemm.source().read_text().partition("!op =")
    program = nv.compile(plain, "sm_80", schedule=script, device="emulator")
    check_gemm(program, Size(64, 64, 160))
    assert program.resources == nv.compile(transformed_gemm.source(), "sm_80").resources


def instructions(ptx):
    return [line for line in ptx.splitlines() if not re.match(r"\s*(\.loc|\.file|//)", line)]


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])
def test_printed_script_replays(arch):
    matmul = Matmul(fill=True, epilogue="f16", tensors=True)
    printed = nv.schedules.transform_ir(SMALL, matmul.source, arch)
    assert "transform.nvgpu.tile_result" in printed
    expected = instructions(matmul.compile(SMALL, arch).ptx)
    # Through nvgpu-opt, and as the sequence that the IR carries.
    for source in (matmul.scheduled(SMALL, arch), matmul.source + printed):
        program = nv.compile(source, arch, device="emulator")
        matmul.check(program, (70, 9, 40))
        assert len(instructions(program.ptx)) == len(expected)
    assert "nvgpu.tile.dot" in opt(matmul.source + printed, "--transform-interpreter")


def test_scripts_run_on_several_threads():
    def run(tile):
        return nv.schedules.transform_ir(nv.schedules.matmul(tile=(tile, 64, 32)), Matmul().source)

    tiles = range(64, 513, 64)
    with ThreadPoolExecutor(4) as pool:
        for tile, text in zip(tiles, pool.map(run, tiles), strict=True):
            assert f"m = {tile} " in text


def failure(script, matmul=None, arch="sm_90a"):
    """The message, which must point at the line of `script` that says so."""
    with pytest.raises(nv.CompileError) as caught:
        (matmul or Matmul()).compile(script, arch)
    lines, first = inspect.getsourcelines(script)
    [(number, text)] = [(n, x.rstrip()) for n, x in enumerate(lines, first) if "# fails" in x]
    caret = re.search(rf"{re.escape(__file__)}:{number}:\d+: .*\n(.*)\n( *)\^", str(caught.value))
    assert caret and caret[1] == text, caught.value
    return str(caught.value), text[len(caret[2]) :]


def test_a_failing_step_names_its_line_the_op_and_the_reason():
    def script(payload):
        [product] = payload.match_contractions()
        product.tile_result(64, 64).tile_reduction(24)
        product.map_to_blocks(4).use_wgmma().copy_with_tma()  # fails

    message, pointed_at = failure(script)
    assert pointed_at.startswith("use_wgmma")
    assert re.match(r"<source>:3:\d+: error: .*64x64x24.*\nlinalg\.matmul", message)


def test_a_ring_too_large_for_shared_memory_names_its_step():
    def script(payload):
        [product] = payload.match_contractions()
        product.tile_result(64, 64).tile_reduction(64).map_to_blocks(4)
        product.copy_with_tma().pipeline_ring(16).use_wgmma()  # fails

    message, pointed_at = failure(script)
    assert "of static shared memory" in message
    assert pointed_at.startswith("pipeline_ring")


def test_a_bad_option_names_its_line():
    def script(payload):
        [product] = payload.match_contractions()
        product.tile_result(64, 0)  # fails

    assert "'n'" in failure(script)[0]


def test_an_upstream_step_names_its_line():
    def script(payload):
        structured.GeneralizeOp(payload.value)  # fails

    assert "wrong op kind" in failure(script)[0]


def test_a_step_that_the_target_lacks_is_refused():
    def script(payload):
        [product] = payload.match_contractions()
        product.tile_result(64, 64).tile_reduction(32).map_to_blocks(4)
        product.copy_with_tma()  # fails

    assert "needs sm_90, but the target is sm_80" in failure(script, arch="sm_80")[0]


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("script.py", "a schedule is a function"),
        (nv.schedules.matmul, "gives the schedule: pass"),
        (lambda payload: payload.match_contractions()[0].tile_result(1.5, 8), "m is 1.5"),
    ],
)
def test_what_is_no_script(script, words):
    with pytest.raises(TypeError, match=words):
        Matmul().compile(script)
