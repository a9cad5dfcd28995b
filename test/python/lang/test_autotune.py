"""A kernel that tunes itself gives what one call of a right config gives."""

import mlir_nvgpu as nv
import numpy as np
import pytest
from mlir_nvgpu import lang as nl
from mlir_nvgpu.tuning import winners

CONFIGS = [{"width": 0}, {"width": 64}, {"width": 32, "step": 2}, {"width": 128}]


@pytest.fixture(autouse=True)
def no_winners(monkeypatch, tmp_path):
    monkeypatch.setattr(winners, "_in_this_process", {})
    monkeypatch.setattr(winners, "_folder", lambda: tmp_path / "tuned")


def bump(x, out, *, width, step=1):
    assert width > 0
    total = nl.zeros(1, np.int32)
    with nl.grid(nl.cdiv(len(x), width)) as block:
        part = nl.span(block * width, width)
        nl.atomic_add(total, 0, x[part].sum())
        out[part] = out[part] + x[part] + step
    return total


def tuned(configs=CONFIGS):
    return nl.autotune(configs=configs, key=["x"])(nl.kernel(device="emulator")(bump))


@pytest.mark.parametrize("is_in_place", [False, True])
def test_trials_leave_the_arrays_alone_and_reject_bad_configs(is_in_place):
    x = np.arange(200, dtype=np.int32)
    out = x if is_in_place else x.copy()
    trials = tuned().tune(x, out)
    assert (out == np.arange(200)).all()
    problems = {trial.config["width"]: trial.problem for trial in trials}
    assert "assertion failed" in problems[0] and "200 elements differ" in problems[32]
    assert problems[64] is problems[128] is None
    assert tuned()(x, out) == 199 * 100 and (out == 2 * np.arange(200) + 1).all()


def test_a_winner_is_kept_for_its_key(monkeypatch):
    calls, tune = [], nl.Autotuned.tune
    monkeypatch.setattr(nl.Autotuned, "tune", lambda *given: calls.append(1) or tune(*given))
    for size, count in [(200, 1), (200, 1), (300, 2)]:
        winners._in_this_process.clear()
        tuned()(*np.ones((2, size), np.int32))
        assert len(calls) == count


def test_refusals():
    x = np.ones((2, 8), np.int32)
    with pytest.raises(nv.CompileError, match="width > 0"):
        tuned(CONFIGS[:1])(*x)
    with pytest.raises(TypeError, match="autotune sets width"):
        tuned()(*x, width=32)
    with pytest.raises(ValueError, match="a config sets depth"):
        tuned([{"depth": 1}])
