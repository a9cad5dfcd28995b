"""The default configurations follow what a GPU has measured."""

import statistics

import fit_matmul_model as fit
import mlir_nvgpu as nv
import numpy as np
import pytest
from kernels.sweeps import write_sweeps


def empty(*shape, dtype=np.float16):
    return np.empty(shape, dtype)


def candidates(m, n, k, dtype=np.float16, **keywords):
    a, b = empty(m, k, dtype=dtype), empty(n, k, dtype=dtype).T
    return nv.ops.matmul.options(arch="sm_90a").candidates(a, b, multiprocessors=132, **keywords)


def test_regret_on_shapes_that_were_not_fitted():
    regrets = [fit.regret(each) for each in fit.split(fit.read_sweeps())["held out"]]
    assert len(regrets) >= 15 and statistics.mean(regrets) <= 0.02 and max(regrets) <= 0.1


def test_a_sweep_is_read_as_it_was_written(tmp_path):
    recipes = candidates(16, 4096, 4096) + candidates(4096, 4096, 4096, np.float32)
    write_sweeps((("bf16 16 4096 4096", each, 1.25) for each in recipes), tmp_path / "sweep.csv")
    [sweep] = fit.read_sweeps(tmp_path / "sweep.csv")
    assert sweep.recipes == recipes and set(sweep.microseconds) == {1.25}


@pytest.mark.parametrize(
    "rows, tile", [(1, (64, 8, 256)), (16, (64, 16, 256)), (64, (64, 64, 128))]
)
def test_few_rows_swap_their_operands(rows, tile):
    first = candidates(rows, 4096, 14336)[0]
    assert first.swap and first[1:4] == tile and not first.split_blocks


def test_untimed_ideas_are_candidates_and_not_the_default():
    first, *others = candidates(16, 2048, 8192) + candidates(1100, 4096, 8192)
    for is_idea in (
        lambda recipe: recipe.split_cluster > 1,
        lambda recipe: recipe.warps == 12,
        lambda recipe: recipe.prefetch,
        lambda recipe: recipe.stream_blocks,
    ):
        assert not is_idea(first) and any(map(is_idea, others))


def test_a_residual_comes_by_tma():
    first = candidates(8192, 4096, 512, residual=empty(8192, 4096), activation="gelu")[0]
    assert first.tma_load and first.take_turns and first.stages >= 4


@pytest.mark.parametrize("k, small_products", [(1024, "tf32"), (4096, "bf16")])
def test_large_f32_products_split_their_operands_once(k, small_products):
    assert candidates(4096, 4096, k, np.float32)[0].split_operands == small_products


def test_attention_pairs_causal_tiles_and_splits_the_keys_of_one_query():
    attention = nv.ops.attention.options(arch="sm_90a")
    q, keys = empty(8, 16, 1024, 128), empty(1, 8, 32768, 128)
    first = attention.candidates(q, q, q, causal=True, multiprocessors=132)[0]
    assert first.persistent_blocks and first.query_stages == 2 and not first.split_blocks
    assert attention.candidates(q[:1, :, :1], keys, keys, multiprocessors=132)[0].split_blocks
