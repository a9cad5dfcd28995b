"""The ready ops on GPU arrays, against the stand-in for the driver."""

import sys
from types import SimpleNamespace

import mlir_nvgpu as nv
import numpy as np
import pytest
from mlir_nvgpu.ops import op, stopwatch, winners

A = np.random.default_rng(0).integers(-3, 4, (2, 24, 64)).astype(np.float16)
B = np.ascontiguousarray(A[0].T)


@pytest.fixture
def matmul(gpu, monkeypatch, tmp_path):
    monkeypatch.setattr(winners, "_in_this_process", {})
    monkeypatch.setattr(winners, "_path", lambda call: tmp_path / "tuned" / "winner")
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


class DType(str):
    is_complex = False


class Tensor:
    """As much of PyTorch's as an op reads."""

    is_cuda, device = True, "cuda:0"

    def __init__(self, array):
        self.contents, self.shape = array.contents, array.contents.shape
        self.dtype = DType(f"torch.{self.contents.dtype}")
        self.stride = lambda: tuple(
            step // self.contents.itemsize for step in self.contents.strides
        )
        self.get_device = lambda: 0

    def data_ptr(self):
        return self.contents.ctypes.data


@pytest.fixture
def torch(monkeypatch):
    """Its `empty` hands out the tensors in `results`."""
    module = SimpleNamespace(Tensor=Tensor, float16=None, results=[], is_grad_enabled=lambda: True)
    module.empty = lambda shape, dtype, device: module.results.pop()
    module.compiler = SimpleNamespace(is_compiling=lambda: False)
    module._C = SimpleNamespace(_cuda_getCurrentRawStream=lambda device: 7)
    monkeypatch.setitem(sys.modules, "torch", module)
    return module


def test_a_repeated_call_only_queues_work(gpu, matmul, torch):
    """Which is also what lets a CUDA graph capture it."""
    a, b = Tensor(gpu.array(A)), Tensor(gpu.array(B))
    first, second = (Tensor(gpu.array(A @ B * 0)) for _ in range(2))
    for turn, (result, scale) in enumerate([(first, 1.0), (second, 1.0), (first, 2.0)] * 2):
        a.contents[...] = np.roll(A, turn)
        torch.results.append(result)
        gpu.calls.clear()
        assert matmul(a, b, scale_a=scale) is result
        if turn >= 3:
            assert gpu.calls == ["cuCtxPushCurrent", "cuLaunchKernelEx", "cuCtxPopCurrent"]
        assert not {"cuStreamSynchronize", "cuMemAlloc", "cuMemFree"} & {*gpu.calls}
        gpu.cuStreamSynchronize(7)
        np.testing.assert_array_equal(result.contents, a.contents @ B * scale)


def test_a_repeated_call_takes_its_temporaries_again(gpu, matmul, torch):
    odd_a, odd_b = A[0, :, 1:], B[1:]
    a, b, result = (Tensor(gpu.array(each)) for each in (odd_a, odd_b, odd_a @ odd_b))
    live = len(gpu.memory)
    for turn, is_replayed in enumerate([False, True, False, True]):
        if turn == 2:
            gpu.freed_on.clear()  # as if another user had taken the pool's memory
        torch.results.append(result)
        result.contents[...] = 0
        gpu.calls.clear()
        matmul(a, b)
        assert ("cuPointerGetAttribute" not in gpu.calls) == is_replayed
        gpu.cuStreamSynchronize(7)
        np.testing.assert_array_equal(result.contents, odd_a @ odd_b)
        assert len(gpu.memory) == live


@pytest.mark.parametrize("on_gpu", [False, True])
def test_tuning_times_launches_between_events(gpu, matmul, monkeypatch, on_gpu):
    monkeypatch.setattr(stopwatch, "BALLAST_BYTES", 256)
    monkeypatch.setattr(stopwatch, "REPEATS", 2)
    arrays = [gpu.array(each, stream=7) if on_gpu else each for each in (A, B)]
    other = matmul.candidates(*arrays)[0]._replace(band=2)
    trials = matmul.tune(*arrays, candidates=[other], progress=False)
    assert [(trial.seconds, trial.problem) for trial in trials] == [(1e-3, None)] * 2
    assert not gpu.events
