"""Results are arrays of the caller's own library, and live as long as it holds them."""

import gc
import weakref

import ml_dtypes
import mlir_nvgpu as nv
import numpy as np
import pytest
from mlir_nvgpu import lang as nl
from mlir_nvgpu.arrays import dlpack


def copied(x):
    out = nl.empty(x.shape, x.dtype)
    with nl.grid(1):
        out[:8] = x[:8]
    return out


def copy(x, out):
    with nl.grid(1):
        out[:8] = x[:8]


class Library:
    """A GPU array that is its own namespace. It consumes no capsule, so each is freed with it."""

    def __init__(self, exporter):
        self.capsule = dlpack.export(exporter, dlpack.LEGACY_STREAM)._replace(exporter=None)
        self.__dlpack_device__ = lambda: (dlpack.CUDA, 0)

    def __dlpack__(self, **options):
        return dlpack.Offer(self.capsule, self.capsule.address, (dlpack.CUDA, 0)).__dlpack__()

    def __array_namespace__(self):
        return self

    def from_dlpack(self, exporter):
        return Library(exporter)


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


@pytest.mark.parametrize(
    "dtype", [np.float32, np.int8, np.bool_, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn]
)
def test_jax_gets_its_own_arrays(jax, dtype):
    kernel = nl.kernel(device="emulator")(copied)
    for size in (8, 0):
        values = np.arange(size).astype(dtype)
        result = kernel(jax.numpy.asarray(values))
        gc.collect()
        assert isinstance(result, jax.Array)
        np.testing.assert_array_equal(np.asarray(result), values, strict=True)


def test_an_op_on_jax_arrays(jax):
    a = jax.numpy.ones((16, 16), jax.numpy.bfloat16)
    result = nv.ops.matmul.options(device="emulator")(a, a)
    assert isinstance(result, jax.Array) and result.dtype == a.dtype and (result == 16).all()


def test_jax_does_not_narrow_a_result(jax):
    @nl.kernel(device="emulator")
    def widened(x):
        out = nl.empty(x.shape, np.int64)
        with nl.grid(1):
            out[:8] = x[:8].astype(np.int64) << 40
        return out

    assert np.asarray(widened(jax.numpy.ones(8, "int32"))).tolist() == [2**40] * 8


def test_a_jax_array_is_never_written_nor_taken_from_a_tracer(jax):
    kernel, out = nl.kernel(device="emulator")(copy), jax.numpy.zeros(8)
    with pytest.raises(ValueError, match=r"argument out of copy is written, but .* immutable"):
        kernel(np.ones(8, np.float32), out)
    assert not out.any()
    for transform in (jax.jit, jax.grad, jax.vmap):
        with pytest.raises(TypeError, match="argument x of copied"):
            transform(lambda x: nl.kernel(device="emulator")(copied)(x))(out)


def test_a_gpu_result_lives_until_its_consumer_lets_go(gpu):
    values = np.arange(8).astype(ml_dtypes.bfloat16)
    contents = gpu.upload(values)
    x = Library(dlpack.Offer(contents, contents.ctypes.data, (dlpack.CUDA, 0)))
    result = nl.kernel(copied)(x)
    gc.collect()
    assert isinstance(result, Library)
    address, dtype, shape = result.capsule[:3]
    memory = gpu.memory[address][0]
    assert (dtype, shape) == (values.dtype, (8,))
    assert memory[address - memory.ctypes.data :][:16].tobytes() == values.tobytes()
    del result
    gc.collect()
    assert address not in gpu.memory


def test_a_consumer_on_another_stream_gets_a_finished_result(gpu):
    result = nl.kernel(copied)(gpu.array(np.arange(8), stream=5))
    assert result.__dlpack_device__() == (dlpack.CUDA, 0)
    result.__dlpack__(stream=5)
    assert gpu.pending[5]
    capsule, alive = result.__dlpack__(stream=6, max_version=(1, 0)), weakref.ref(result)
    np.testing.assert_array_equal(gpu.read(result), np.arange(8))
    del result
    assert alive()
    del capsule
    assert not alive()
