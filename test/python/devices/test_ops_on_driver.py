"""The ready ops on GPU arrays, against the stand-in for the driver."""

import mlir_nvgpu as nv
import numpy as np
import pytest
from mlir_nvgpu.ops import op, stopwatch, winners

A = np.random.default_rng(0).integers(-3, 4, (2, 24, 64)).astype(np.float16)
B = np.ascontiguousarray(A[0].T)


@pytest.fixture
def matmul(gpu, monkeypatch, tmp_path):
    monkeypatch.setattr(winners, "_in_this_process", {})
    monkeypatch.setattr(winners, "_folder", lambda: tmp_path / "tuned")
    op._place.cache_clear()
    yield type(nv.ops.matmul)()
    op._place.cache_clear()


@pytest.mark.parametrize(("capability", "arch"), [((9, 0), "sm_90a"), ((8, 6), "sm_86")])
def test_the_gpu_sets_the_target_and_the_arrays_the_stream(gpu, matmul, capability, arch):
    gpu.capabilities = [capability]
    a, b = gpu.array(A, stream=7), gpu.array(B, stream=7)
    result = matmul(a, b)
    assert matmul.compile(a, b).arch == arch
    assert set(gpu.launch_streams) == {7}
    assert "cuStreamSynchronize" not in gpu.calls
    gpu.cuStreamSynchronize(7)
    np.testing.assert_array_equal(gpu.read(result), A @ B, strict=True)


@pytest.mark.parametrize("first", [0, 1], ids=["in place", "repacked"])
def test_a_call_on_new_arrays_only_queues_work(gpu, matmul, torch, first):
    """Which is also what lets a CUDA graph capture it."""
    for turn in range(4):
        x, y = np.roll(A, turn)[..., first:], np.roll(B, turn)[first:]
        live = len(gpu.memory)
        replayed = gpu.is_replayed(matmul, torch.tensor(x), torch.tensor(y), scale_a=turn + 1.0)
        assert replayed == (turn >= 2)
        np.testing.assert_array_equal(gpu.result.contents, x @ y * (turn + 1))
        assert len(gpu.memory) == live + 3
        gpu.freed_on.clear()  # as if another user had taken the pool's memory


@pytest.mark.parametrize("on_gpu", [False, True])
def test_tuning_times_launches_between_events(gpu, matmul, monkeypatch, on_gpu):
    monkeypatch.setattr(stopwatch, "BALLAST_BYTES", 256)
    monkeypatch.setattr(stopwatch, "REPEATS", 2)
    arrays = [gpu.array(each, stream=7) if on_gpu else each for each in (A, B)]
    other = matmul.candidates(*arrays)[0]._replace(band=2)
    trials = matmul.tune(*arrays, candidates=[other], progress=False)
    assert [(trial.seconds, trial.problem) for trial in trials] == [(1e-3, None)] * 2
    assert not gpu.events
