"""However an array lies, a call gives the right answer or an error that names the argument."""

import re

import mlir_nvgpu as nv
import numpy as np
import pytest
from mlir_nvgpu import lang as nl
from mlir_nvgpu.arrays.array import as_array
from mlir_nvgpu.arrays.overlap import overlap, overlaps_itself
from mlir_nvgpu.ops import op

N = 16
VALUES = np.random.default_rng(0).integers(-3, 4, (3, 2 * N, 2 * N)).astype(np.float16)
STRIDED = "memref<?x?xf16, strided<[?, ?], offset: ?>>"
PRODUCT = f"""
func.func @product(%a: {STRIDED}, %b: {STRIDED}, %c: {STRIDED}) {{
  %zero = arith.constant 0.0 : f16
  linalg.fill ins(%zero : f16) outs(%c : {STRIDED})
  linalg.matmul ins(%a, %b : {STRIDED}, {STRIDED}) outs(%c : {STRIDED})
  return
}}"""
COPY_WORD = """
.version 8.0
.target sm_90
.address_size 64
.entry copy(.param .u64 source, .param .u64 target) {
  .reg .b64 a, b, word;
  ld.param.u64 a, [source];
  ld.param.u64 b, [target];
  ld.global.b64 word, [a];
  st.global.b64 [b], word;
}
.entry take(.param .align 64 .b8 tiles[128]) { }
"""


def read_only(x):
    view = x[:N, :N]
    view.flags.writeable = False
    return view


def shifted(x, count, dtype=np.float16):
    return x.reshape(-1).view(np.uint8)[count : count + 2 * N * N].view(dtype).reshape(N, N)


def misaligned(x):
    values, view = x[:N, :N].copy(), shifted(x, 1)
    view[...] = values
    return view


# Each takes a matrix of twice the size.
FORMS = {
    "whole": lambda x: shifted(x, 0),
    "transposed": lambda x: shifted(x, 0).T,
    "sliced": lambda x: x[3 : 3 + N, 5 : 5 + N],
    "stepped": lambda x: x[::2, ::2],
    "reversed": lambda x: x[:N, :N][::-1, ::-1],
    "broadcast": lambda x: np.lib.stride_tricks.as_strided(x, (N, N), (0, 2)),
    "sliding": lambda x: np.lib.stride_tricks.as_strided(x, (N, N), (16, 2)),
    "read-only": read_only,
    "off by an element": lambda x: shifted(x, 2),
    "misaligned": misaligned,
    "big-endian": lambda x: shifted(x, 0, ">f2"),
}
NEVER_TAKEN = {"misaligned", "big-endian"}
NEVER_WRITTEN = NEVER_TAKEN | {"broadcast", "sliding", "read-only"}


class Place:
    """Matrices in the memory of the host or of the GPU, and calls on NumPy's views of them."""

    def __init__(self, device, gpu):
        self.device, self.gpu = device, gpu

    def matrices(self):
        return [self.gpu.upload(each) if self.gpu else each.copy() for each in VALUES]

    def call(self, function, *views, **options):
        """Three times, so that the last is a replay."""
        if not self.gpu:
            return function(*views, **options)
        before = [view.copy() for view in views]
        for _ in range(3):
            for view, values in zip(views, before, strict=True):
                if view.flags.writeable:
                    view[...] = values
            result = function(*(self.gpu.view(view, 7) for view in views), **options)
            self.gpu.cuStreamSynchronize(7)
        return result and self.gpu.read(result)


@pytest.fixture(params=["emulator", "host arrays on a GPU", "GPU arrays"])
def place(request):
    gpu = None if request.param == "emulator" else request.getfixturevalue("gpu")
    op._place.cache_clear()
    yield Place("cuda" if gpu else "emulator", gpu if request.param == "GPU arrays" else None)
    op._place.cache_clear()


def multiply(a, b, c):
    with nl.grid(1):
        c[:N, :N] = a[:N, :N] @ b[:N, :N]


@pytest.fixture(params=["compile", "lang"])
def product(request, place):
    """A function of A, B and C, and its names for them."""
    if request.param == "lang":
        return nl.kernel(device=place.device)(multiply), "abc"
    program = nv.compile(PRODUCT, schedule=nv.schedules.matmul(), device=place.device)
    return program["product"], "012"


def test_inputs_and_outputs_of_any_form(place, product):
    function, names = product
    for position, refused in [(0, NEVER_TAKEN), (2, NEVER_WRITTEN)]:
        for form, make in FORMS.items():
            matrices = place.matrices()
            views = [shifted(each, 0) for each in matrices]
            views[position] = make(matrices[position])
            if form in refused:
                with pytest.raises((TypeError, ValueError), match=f"argument {names[position]} of"):
                    place.call(function, *views)
                continue
            expected = matrices[2].copy()
            (make if position else FORMS["whole"])(expected)[...] = views[0] @ views[1]
            place.call(function, *views)
            np.testing.assert_array_equal(matrices[2], expected, err_msg=form)


def test_empty_arrays(place, product):
    a, b, c = (shifted(each, 0) for each in place.matrices())
    place.call(product[0], a[:0], b, c[:0])
    place.call(product[0], a[:, :0], b[:0], c)
    assert not c.any()


def test_arrays_may_interleave_but_not_overlap(place, product):
    function, (a, _, c) = product
    x = place.matrices()[0]
    left, right, below = x[:N, :N], x[:N, N:], x[N:, :N]
    expected = left @ below
    place.call(function, left, below, right)
    np.testing.assert_array_equal(right, expected)
    with pytest.raises((ValueError, nv.KernelError), match=f"argument {c} .* argument {a} "):
        place.call(function, left, below, x[:N, N // 2 : N // 2 + N])


def test_a_kernel_in_place_keeps_the_order_of_its_accesses(place):
    @nl.kernel(device=place.device)
    def shift(x, y, z):
        with nl.grid(1):
            y[1:1025] = x[:1024]
            z[:1024] = x[:1024]

    x, y, z = (each.reshape(-1) for each in place.matrices())
    for target in (y, x, y, x):
        expected = x.copy()
        if target is x:
            expected[1:] = x[:-1]
        place.call(shift, x, target, z)
        np.testing.assert_array_equal(z, expected)


def test_a_kernel_whose_ring_reads_an_array_cannot_run_in_place():
    @nl.kernel(device="emulator")
    def double(x, y):
        with nl.grid(1):
            for i, tile in nl.pipelined(range(2), lambda i: x[nl.span(N * i, N), :N]):
                y.store((nl.span(N * i, N), slice(N)), 2 * tile.read(), tma=True)

    x = VALUES[0].copy()
    with pytest.raises(ValueError, match="argument y of double is written, and is the same array"):
        double(x, x)


@pytest.mark.parametrize("name", ["matmul", "attention"])
def test_ops_on_any_form(place, name):
    function = type(getattr(nv.ops, name))().options(device=place.device, arch="sm_80")
    # Each new layout is a compile, so attention gets only one of each sort.
    forms = FORMS if name == "matmul" else ["reversed", "broadcast", "read-only", *NEVER_TAKEN]
    for form in forms:
        x, y, _ = place.matrices()
        x, y = FORMS[form](x), shifted(y, 0)
        views = (x, y) if name == "matmul" else (x[None, None], y[None, None], y[None, None])
        if form in NEVER_TAKEN:
            with pytest.raises((TypeError, ValueError), match=f"argument [aq] of {name}"):
                place.call(function, *views)
        elif name == "matmul":
            np.testing.assert_array_equal(place.call(function, *views), x @ y, err_msg=form)
        else:
            weights = np.exp(x.astype(float) @ y.T / 4)
            expected = weights @ y / weights.sum(1, keepdims=True)
            np.testing.assert_allclose(place.call(function, *views)[0, 0], expected, atol=1e-2)


def test_pointers_and_tensor_maps(place):
    module = nv.load_ptx(COPY_WORD, device=place.device)
    x, y, _ = place.matrices()
    for form in NEVER_TAKEN:
        with pytest.raises((TypeError, ValueError), match="argument 0 of copy"):
            place.call(module["copy"].launch, FORMS[form](x.copy()), y, grid=1, block=1)
    if not place.gpu:
        with pytest.raises((ValueError, nv.KernelError), match="argument 1 of copy"):
            module["copy"].launch(x, read_only(y), grid=1, block=1)
    if place.device == "emulator":
        with pytest.raises(nv.KernelError, match="note: the array is argument 0 of copy"):
            module["copy"].launch(shifted(x, 2), y, grid=1, block=1)

    def take(array):
        module["take"].launch(nv.TensorMap(array, (8, 8)), grid=1, block=1)

    for form, make in FORMS.items():
        if form in ("whole", "broadcast", "sliding", "read-only"):
            place.call(take, make(x))
            continue
        # A map that is refused as it is made has only one array.
        is_late = form in ("sliced", "off by an element")
        with pytest.raises((TypeError, ValueError, nv.KernelError)) as refusal:
            place.call(take, make(x))
        assert bool(re.search("argument 0 of take", str(refusal.value))) == is_late


def test_a_masked_array_is_refused():
    with pytest.raises(TypeError, match="argument b of matmul: a masked array"):
        nv.ops.matmul(VALUES[0], np.ma.masked_less(VALUES[1], 0))


def test_a_negated_tensor_is_refused_after_any_number_of_calls(gpu, torch):
    kernel = nl.kernel(multiply)
    a, b, c = map(torch.tensor, VALUES)
    assert [gpu.is_replayed(kernel, a, b, c) for _ in range(3)][-1]
    with pytest.raises(ValueError, match=r"argument a of multiply: .* negated"):
        kernel(torch.Tensor(a.contents, is_negated=True), b, c)


def test_tensors_of_pytorch_itself():
    torch = pytest.importorskip("torch")
    kernel = nl.kernel(device="emulator")(multiply)
    a, b, c = torch.tensor(VALUES)[:, :N, :N]
    for view in (a.T, a[:1].expand(N, N), a.clone().requires_grad_()):
        with torch.no_grad():
            kernel(view, b, c)
        assert torch.equal(c, view @ b)
    negated = torch.complex(a.float(), a.float()).conj().imag
    for view in (negated, a.to_sparse(), a.to("meta")):
        with pytest.raises((TypeError, ValueError), match="argument a of multiply"):
            kernel(view, b, c)
    with pytest.raises(ValueError, match="argument c of multiply is written"):
        kernel(a, b, c[:1].expand(N, N))


def test_overlap_is_exact():
    random, memory = np.random.default_rng(0), np.arange(200, dtype=np.int16)

    def view():
        shape, strides = random.integers(1, 4, 3), 2 * random.integers(-9, 10, 3)
        return np.lib.stride_tricks.as_strided(memory[random.integers(90, 110) :], shape, strides)

    for _ in range(300):
        a, b = view(), view()
        assert overlap(as_array(a), as_array(b)) == bool({*a.flat} & {*b.flat})
        assert overlaps_itself(as_array(a)) == (len({*a.flat}) < a.size)
