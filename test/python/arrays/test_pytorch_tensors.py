"""With PyTorch's autograd and tracers, a call is right or raises. CPU tensors are emulated."""

import mlir_nvgpu as nv
import numpy as np
import pytest
from mlir_nvgpu import lang as nl

torch = pytest.importorskip("torch")
forward_ad = pytest.importorskip("torch.autograd.forward_ad")
make_fx = pytest.importorskip("torch.fx.experimental.proxy_tensor").make_fx

MLIR = """
func.func @double(%x: memref<8xf32>, %out: memref<8xf32>) {
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%i, %ty, %tz) in (%sx = %c8, %sy = %c1, %sz = %c1) {
    %value = memref.load %x[%i] : memref<8xf32>
    %twice = arith.addf %value, %value : f32
    memref.store %twice, %out[%i] : memref<8xf32>
    gpu.terminator
  }
  return
}"""


@nl.kernel(device="emulator")
def double(x, out):
    with nl.grid(1):
        out[:8] = 2 * x[:8]


@nl.kernel(device="emulator")
def doubled(x):
    out = nl.empty(x.shape, x.dtype)
    with nl.grid(1):
        out[:8] = 2 * x[:8]
    return out


@pytest.fixture(params=["kernel", "MLIR", "PTX"], scope="module")
def write(request):
    """Doubles its first argument into its second."""
    if request.param == "kernel":
        return double
    program = nv.compile(MLIR, device="emulator")
    if request.param == "MLIR":
        return program["double"]
    [kernel] = map((module := nv.load_ptx(program.ptx, device="emulator")).__getitem__, module)
    layout = np.int64([0, 8, 1])
    return lambda x, out: kernel.launch(x, x, *layout, out, out, *layout, grid=1, block=8)


def test_a_write_spoils_a_saved_tensor_and_a_read_does_not(write):
    weight, x, out = torch.ones(8, requires_grad=True), torch.ones(8), torch.ones(8)
    read, written = (weight * x).sum(), (weight * out).sum()
    write(x, out)
    read.backward()
    assert out.tolist() == [2] * 8 and weight.grad.tolist() == [1] * 8
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        written.backward()


def test_a_gradient_through_what_is_written_raises(write):
    x, out = torch.ones(8, requires_grad=True), torch.zeros(2, 8)
    write(x, out[1])
    assert out.tolist() == [[0] * 8, [2] * 8]
    with pytest.raises(RuntimeError, match="has no backward pass"):
        (out + x).sum().backward()


def test_a_parameter_is_written_only_without_gradients(write):
    weight = torch.nn.Parameter(torch.zeros(8))
    with pytest.raises(RuntimeError, match="leaf Variable"):
        write(torch.ones(8), weight)
    assert not weight.any()
    with torch.no_grad():
        write(torch.ones(8), weight)
    assert weight.is_leaf and weight.tolist() == [2] * 8


def test_a_gradient_through_a_result_raises():
    x = torch.ones(8, requires_grad=True)
    with pytest.raises(RuntimeError, match="doubled has no backward pass"):
        (doubled(x) + x).sum().backward()
    with torch.inference_mode():
        double(x, out := torch.ones(8))
        assert not doubled(x).requires_grad and out.tolist() == [2] * 8


def test_a_kernel_in_an_autograd_function_has_its_derivatives():
    class Double(torch.autograd.Function):
        forward = backward = jvp = staticmethod(lambda context, x: doubled(x))

    x = torch.ones(8, requires_grad=True)
    Double.apply(x).sum().backward()
    with forward_ad.dual_level():
        result = Double.apply(forward_ad.make_dual(x, torch.ones(8)))
        assert forward_ad.unpack_dual(result).tangent.tolist() == x.grad.tolist() == [2] * 8


def square(x):
    return nv.ops.matmul(x.view(8, 1), x.view(1, 8), tf32=True)


def custom_op(x):
    pytest.importorskip("mlir_nvgpu.ops.pytorch")
    return torch.ops.mlir_nvgpu.matmul(x.view(8, 1), x.view(1, 8), tf32=True)


@pytest.mark.parametrize("function", [doubled, square, custom_op])
def test_a_tangent_is_never_dropped(function):
    x = torch.ones(8)
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward-mode"):
        function(forward_ad.make_dual(x, x))
    with pytest.raises((NotImplementedError, TypeError), match=r"forward-mode|its memory"):
        torch.func.jvp(function, (x,), (x,))


TRACERS = {
    "real": lambda function, x: make_fx(function)(x),
    "fake": lambda function, x: make_fx(function, tracing_mode="fake")(x),
    "pre-dispatch": lambda function, x: make_fx(function, pre_dispatch=True)(x),
    "jit": lambda function, x: torch.jit.trace(function, x),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("tracer", TRACERS)
def test_a_tracer_records_an_op_and_refuses_a_kernel(tracer):
    x = torch.arange(8.0)
    assert torch.equal(TRACERS[tracer](square, torch.ones(8))(x), torch.outer(x, x))
    with pytest.raises((RuntimeError, TypeError), match=r"PyTorch is tracing|its memory"):
        TRACERS[tracer](lambda x: doubled(x), x)


def test_a_kernel_in_a_custom_op_is_traced():
    op = torch.library.custom_op(
        "test::doubled", lambda x: doubled(x), mutates_args=(), schema="(Tensor x) -> Tensor"
    )
    graph = make_fx(lambda x: op(x))(torch.ones(8))
    assert graph(torch.arange(8.0)).tolist() == [*range(0, 16, 2)]


def test_a_mode_that_only_looks_on_stops_nothing():
    counter = pytest.importorskip("torch.utils.flop_counter").FlopCounterMode(display=False)
    with counter:
        assert doubled(torch.ones(8)).tolist() == [2] * 8


@pytest.mark.filterwarnings("ignore")
def test_a_kernel_under_torch_compile():
    def layer(x):
        double(x + 1, out := torch.empty(8))
        return doubled(out) + 1

    compiled = torch.compile(layer, backend="aot_eager")
    for value in (1.0, 2.0):
        assert compiled(torch.full((8,), value)).tolist() == [4 * value + 5] * 8
