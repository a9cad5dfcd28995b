"""Kernels in the graphs of `torch.compile`, on CPU tensors, which are emulated."""

import numpy as np
import pytest
from mlir_nvgpu import lang as nl

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore")
kernel = nl.kernel(device="emulator")


@kernel
def scaled(x, sums, factor: float, bias=None, *, dtype, function=np.negative):
    assert x.dtype == torch.float32
    out, halves = nl.empty(x.shape, dtype), nl.zeros(len(x) // 2, torch.int32)
    with nl.grid(len(x)) as row:
        out[row] = function(x[row] * factor).astype(dtype)
        sums[row] += x[row].sum()
        nl.atomic_add(halves, row // 2, 1)
    return out, sums, halves


@nl.autotune(configs=[{"width": 32}, {"width": 64}])
@kernel
def bump(x, step: int, *, width):
    with nl.grid(nl.cdiv(len(x), width)) as block:
        x[nl.span(block * width, width)] += step


def doubled(x):
    return 2 * x


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_graph_has_the_results_and_the_writes(dynamic):
    def model(x, sums):
        before = sums + 0
        out, same, halves = scaled(x + 1, sums, 0.5, dtype=torch.bfloat16, function=doubled)
        bump(sums, len(x))
        return out * 2, same - before, halves

    torch.compiler.reset()
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager", dynamic=dynamic)
    for shape in [(4, 20), (6, 50)]:
        x, sums = torch.randint(9, shape).float(), torch.ones(shape[0])
        out, added, halves = compiled(x, sums)
        assert torch.equal(out, (2 * x + 2).bfloat16()) and halves.tolist() == [2] * (len(x) // 2)
        assert torch.equal(added, (x + 1).sum(1) + len(x)) and torch.equal(sums, added + 1)


@kernel
def negate(x, *, function=np.negative, dtype=np.float32, step=0):
    with nl.grid(1):
        x[:] = function(x).astype(dtype) + step


@kernel
def clear(x, *, function=None, dtype=None, step=0):
    with nl.grid(1):
        x[:] = 0


def halved(x):
    return x / 2


def test_a_graph_holds_only_for_its_kernel_and_its_constants():
    def model(x, chosen, function, dtype, step):
        chosen(x, function=function, dtype=dtype, step=step)

    torch.compiler.reset()
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    for *given, expected in [
        (negate, doubled, np.float32, 0, 6),
        (clear, doubled, np.float32, 0, 0),
        (negate, halved, np.float32, 0, 1.5),
        (negate, halved, np.int32, 0, 1),
        (negate, halved, np.int32, 2, 3),
        (negate, halved, np.int32, 3, 4),
    ]:
        compiled(x := torch.full((5,), 3.0), *given)
        assert x.tolist() == [expected] * 5
