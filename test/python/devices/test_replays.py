"""A call on GPU arrays that was made before only queues its launches again."""

import sys
from types import SimpleNamespace

import mlir_nvgpu as nv
import numpy as np
import pytest

SCALE = """
func.func @scale(%x: memref<?xf32, strided<[?]>>, %y: memref<?xf32>, %factor: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = memref.dim %x, %c0 : memref<?xf32, strided<[?]>>
  gpu.launch blocks(%i, %j, %k) in (%gx = %n, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    %value = memref.load %x[%i] : memref<?xf32, strided<[?]>>
    %scaled = arith.mulf %value, %factor : f32
    memref.store %scaled, %y[%i] : memref<?xf32>
    gpu.terminator
  }
  return
}"""
REPLAY = ["cuCtxPushCurrent", "cuLaunchKernelEx", "cuCtxPopCurrent"]
VALUES = np.random.default_rng(0).random(8, np.float32)


class DType:
    is_complex = False

    def __init__(self, name):
        self.name = name

    def __str__(self):
        return f"torch.{self.name}"


class Tensor:
    """As much of PyTorch's as a call reads."""

    is_cuda = True

    def __init__(self, array, size=8, step=1, dtype=DType("float32")):  # noqa: B008
        self.shape, self.dtype = (size,), dtype
        self.data_ptr = lambda: array.__cuda_array_interface__["data"][0]
        self.stride = lambda: (step,)
        self.get_device = lambda: 0


@pytest.fixture
def torch(monkeypatch):
    module = SimpleNamespace(Tensor=Tensor, stream=5)
    module._C = SimpleNamespace(_cuda_getCurrentRawStream=lambda device: module.stream)
    monkeypatch.setitem(sys.modules, "torch", module)
    return module


@pytest.fixture
def scale(gpu):
    return nv.compile(SCALE, device="cuda")["scale"]


def test_a_replay_reads_the_new_contents(gpu, scale):
    x, y = gpu.array(VALUES, stream=5), gpu.array(VALUES, stream=5)
    scale(x, y, 2.0)
    gpu.cuStreamSynchronize(5)
    x.contents[:] += 1
    gpu.calls.clear()
    scale(x, y, 2.0)
    assert gpu.calls == REPLAY
    gpu.cuStreamSynchronize(5)
    assert np.array_equal(y.contents, 2 * (VALUES + 1))


@pytest.mark.parametrize("kind", [float, np.float32])
def test_scalars_count_by_their_bits(gpu, scale, kind):
    x, y = gpu.array(VALUES, stream=5), gpu.array(VALUES, stream=5)
    for factor in (0.0, -0.0, 3.0, 0.0, -0.0):
        scale(x, y, kind(factor))
        gpu.cuStreamSynchronize(5)
        assert y.contents.tobytes() == (VALUES * np.float32(factor)).tobytes()


def test_calls_that_block_or_copy_are_made_in_full(gpu, scale):
    x, y = gpu.array(VALUES), gpu.array(VALUES)
    host = VALUES.copy()
    for _ in range(2):
        x.contents[:] += 1
        scale(x, y, 2.0)
        assert np.array_equal(y.contents, 2 * x.contents)
        scale(gpu.array(x.contents, stream=5), host, 3.0)
        assert np.array_equal(host, 3 * x.contents)


def test_views_of_one_tensor_are_told_apart(gpu, torch, scale):
    x, y = gpu.array(VALUES), gpu.array(VALUES)
    for size, step in [(8, 1), (4, 1), (4, 2)] * 2:
        y.contents[:] = 0
        gpu.calls.clear()
        scale(Tensor(x, size, step), Tensor(y), 2.0)
        gpu.cuStreamSynchronize(5)
        assert np.array_equal(y.contents[:size], 2 * VALUES[::step][:size])
        assert not y.contents[size:].any()
    assert gpu.calls == REPLAY
    for name, message in [("int32", "needs an array of float32"), ("qint8", "torch.qint8")]:
        with pytest.raises(TypeError, match=message):
            scale(Tensor(x, dtype=DType(name)), Tensor(y), 2.0)


def test_a_tensor_goes_on_the_current_stream(gpu, torch, scale):
    x, y = Tensor(gpu.array(VALUES)), Tensor(gpu.array(VALUES))
    for torch.stream in (5, 6, 0, 5, 6):
        scale(x, y, 2.0)
    assert gpu.launch_streams == [5, 6, 1, 5, 6]
