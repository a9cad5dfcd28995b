"""Calls beside PyTorch's and CuPy's allocators, streams and graphs, on the driver's stand-in."""

import gc
import sys
from types import SimpleNamespace

import mlir_nvgpu as nv
import numpy as np
import pytest
from mlir_nvgpu import lang as nl
from mlir_nvgpu.arrays import dlpack
from mlir_nvgpu.devices.cuda import memory as cuda_memory

VALUES = np.arange(8, dtype=np.float32)


def reverse(x, out):
    between = nl.empty(x.shape, x.dtype)
    with nl.grid(8) as i:
        between[7 - i] = x[i]
    with nl.grid(1):
        out[:8] = between[:8]


def reversed_copy(x):
    reverse(x, out := nl.empty(x.shape, x.dtype))
    return out


@pytest.fixture
def cupy(gpu, monkeypatch):
    """Its arrays are on GPU 1, whose stream is 9, while the thread's current GPU is 0."""
    gpu.capabilities = [(9, 0)] * 2

    class Array:
        def __init__(self, values):
            self.contents = contents = gpu.upload(values)
            self.shape, self.strides, self.dtype = contents.shape, contents.strides, contents.dtype
            self.data = SimpleNamespace(ptr=contents.ctypes.data, device_id=1)
            gpu.ordinals[self.data.ptr] = 1
            self._offer = dlpack.Offer(contents, self.data.ptr, (dlpack.CUDA, 1))

        def __dlpack__(self, **options):
            return self._offer.__dlpack__()

        def __dlpack_device__(self):
            return dlpack.CUDA, 1

    class Memory:
        def __init__(self, size):
            module.taken.append(size)
            self.ptr = int(gpu.cuMemAllocFromPoolAsync(size, None, module.streams[1]))

        def __del__(self):
            gpu.cuMemFreeAsync(self.ptr, module.streams[1])

    module = SimpleNamespace(ndarray=Array, streams=[8, 9], taken=[])
    module.cuda = SimpleNamespace(
        alloc=Memory,
        get_current_stream=lambda device=0: SimpleNamespace(ptr=module.streams[device]),
    )
    monkeypatch.setitem(sys.modules, "cupy", module)
    return module


@pytest.mark.parametrize("stream", [0, 7])
def test_temporaries_come_from_pytorch(gpu, torch, stream):
    kernel, torch.stream = nl.kernel(reverse), stream
    for turn in range(4):
        x, out = torch.tensor(VALUES + turn), torch.tensor(VALUES)
        assert gpu.is_replayed(kernel, x, out) == (turn >= 2)
        np.testing.assert_array_equal(out.contents, x.contents[::-1])
        assert not [name for name in gpu.calls if name.startswith("cuMem")]
        assert not torch.temporaries


def test_cupy_gives_the_stream_of_the_arrays_gpu_and_temporaries(gpu, cupy):
    kernel, x, out = nl.kernel(reverse), cupy.ndarray(VALUES), cupy.ndarray(VALUES)
    assert [gpu.is_replayed(kernel, x, out) for _ in range(3)] == [False, False, True]
    cupy.streams[1] = 10
    assert not gpu.is_replayed(kernel, x, out)
    assert gpu.launch_streams == [9] * 6 + [10] * 2
    assert cupy.taken == [32] * 4 and len(gpu.memory) == 2
    np.testing.assert_array_equal(out.contents, VALUES[::-1])


def test_a_graph_takes_no_memory_from_cupy(gpu, cupy):
    cuda_memory._pool.cache_clear()
    kernel, x, out = nl.kernel(reverse), cupy.ndarray(VALUES), cupy.ndarray(VALUES)
    gpu.capturing = {9}
    assert [gpu.is_replayed(kernel, x, out) for _ in range(3)][-1]
    assert not cupy.taken and len(gpu.memory) == 2
    np.testing.assert_array_equal(out.contents, VALUES[::-1])


def test_a_result_may_die_but_not_be_made_in_a_capture(gpu):
    kernel, x = nl.kernel(reversed_copy), gpu.array(VALUES, stream=5)
    result, mode = kernel(x), gpu.capture_mode
    gpu.capturing = {5}
    del result
    gc.collect()
    assert (len(gpu.memory), gpu.capture_mode) == (1, mode)
    with pytest.raises(RuntimeError, match="a CUDA graph cannot hold a new result"):
        kernel(x)


def test_a_graphs_own_addresses_have_no_memory_yet(gpu, torch):
    kernel, x = nl.kernel(reverse), torch.Tensor(VALUES.copy())
    with pytest.raises(ValueError, match="no GPU has memory at"):
        kernel(x, torch.tensor(VALUES))
    gpu.capturing = {7}
    kernel(x, torch.tensor(VALUES))
    assert gpu.launch_streams == [7, 7]


def test_each_call_bumps_the_version_of_what_it_writes(gpu, torch):
    kernel, x, out = nl.kernel(reverse), torch.tensor(VALUES), torch.tensor(VALUES)
    assert [gpu.is_replayed(kernel, x, out) for _ in range(4)][-1]
    assert (x._version, out._version) == (0, 4)


def test_no_replay_goes_past_pytorchs_watchers(gpu, torch, monkeypatch):
    kernel, x, out = nl.kernel(reverse), torch.tensor(VALUES), torch.tensor(VALUES)
    assert [gpu.is_replayed(kernel, x, out) for _ in range(3)][-1]
    for owner, name, value in [
        (x, "requires_grad", True),
        (torch.autograd.forward_ad, "_current_level", 0),
        (torch.utils._python_dispatch, "_is_in_torch_dispatch_mode", True),
        (torch, "is_tracing", True),
    ]:
        with monkeypatch.context() as patch:
            patch.setattr(owner, name, value)
            patch.setattr("mlir_nvgpu.program.function.Witness", lambda *_: 1 / 0)
            with pytest.raises(ZeroDivisionError):
                kernel(x, out)
    assert gpu.is_replayed(kernel, x, out)


def test_thread_level_code_does_not_write_a_read_only_gpu_array(gpu):
    source = """func.func @copy(%from: memref<f32>, %to: memref<f32>) {
      %c1 = arith.constant 1 : index
      gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
                 threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
        %value = memref.load %from[] : memref<f32>
        memref.store %value, %to[] : memref<f32>
        gpu.terminator
      }
      return
    }"""
    program = nv.compile(source, device="cuda")
    kernel, zero = nv.load_ptx(program.ptx, device="cuda")["copy_kernel"], np.int64(0)
    for copy in (
        program["copy"],
        lambda a, b: kernel.launch(a, a, zero, b, b, zero, grid=1, block=1),
    ):
        contents, out = gpu.upload(np.ones((), np.float32)), gpu.array(np.zeros((), np.float32))
        contents.flags.writeable = False
        with pytest.raises(ValueError, match="is written, but the array is read-only"):
            copy(out, gpu.view(contents))
        copy(gpu.view(contents), out)
        assert out.contents == contents == 1
