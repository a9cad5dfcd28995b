"""The default schedule on functions that are more than one matmul with its epilogue."""

import mlir_nvgpu as nv
import numpy as np
import pytest
from testing.payloads import total

pytestmark = pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])

ALIASES = """
#each = affine_map<(m, n) -> (m, n)>
!h = tensor<?x?xf16>
!f = tensor<?x?xf32>
!H = memref<?x?xf16>
!F = memref<?x?xf32>
"""
CONSTANTS = """
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
"""


def compiled(arch, signature, body, before=""):
    source = f"{ALIASES}{before}func.func @f{signature} {{{CONSTANTS}{body}\n}}"
    script = nv.schedules.matmul(tile=(64, 32, 32))
    return nv.compile(source, arch, schedule=script, device="emulator", profile=True)


def whole(*shape, dtype=np.float16, seed=0):
    return np.random.default_rng([seed, *shape]).integers(-2, 3, shape).astype(dtype)


def product(name, a, b):
    """Defines `%name`, an f32 tensor."""
    return f"""
      %{name}_m = tensor.dim {a}, %c0 : !h
      %{name}_n = tensor.dim {b}, %c1 : !h
      %{name}_empty = tensor.empty(%{name}_m, %{name}_n) : !f
      %{name}_zeros = linalg.fill ins(%zero : f32) outs(%{name}_empty : !f) -> !f
      %{name} = linalg.matmul ins({a}, {b} : !h, !h) outs(%{name}_zeros : !f) -> !f"""


def times(a, b):
    return a.astype(np.float32) @ b.astype(np.float32)


def test_two_layers_are_two_kernels(arch):
    body = f"""{product("first", "%x", "%v")}
      %empty = tensor.empty(%first_m, %first_n) : !h
      %hidden = linalg.generic {{indexing_maps = [#each, #each],
                                 iterator_types = ["parallel", "parallel"]}}
          ins(%first : !f) outs(%empty : !h) {{
      ^body(%sum: f32, %unused: f16):
        %positive = arith.maximumf %sum, %zero : f32
        %half = arith.truncf %positive : f32 to f16
        linalg.yield %half : f16
      }} -> !h
      {product("second", "%hidden", "%w")}
      return %second : !f"""
    program = compiled(arch, "(%x: !h, %v: !h, %w: !h) -> !f", body)
    for hidden, launches in [(40, 2), (41, 4)]:
        x, v, w = whole(70, 24), whole(24, hidden), whole(hidden, 48)
        np.testing.assert_array_equal(program["f"](x, v, w), times(np.maximum(times(x, v), 0), w))
        assert len(program.profiles) == launches
    assert program["f"].plan is not None


def test_two_products_that_one_op_combines(arch):
    body = f"""{product("gate", "%x", "%v")} {product("up", "%x", "%w")}
      %y = linalg.mul ins(%gate, %up : !f, !f) outs(%up_empty : !f) -> !f
      return %y, %gate : !f, !f"""
    program = compiled(arch, "(%x: !h, %v: !h, %w: !h) -> (!f, !f)", body)
    x, v, w = whole(70, 24), whole(24, 40), whole(24, 40, seed=1)
    y, gate = program["f"](x, v, w)
    np.testing.assert_array_equal(gate, times(x, v))
    np.testing.assert_array_equal(y, times(x, v) * times(x, w))
    assert len(program.profiles) == 2


def test_a_reduction_of_the_product_gets_its_own_kernel(arch):
    body = f"""{product("c", "%a", "%b")}
      %empty = tensor.empty(%c_m) : tensor<?xf32>
      %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?xf32>) -> tensor<?xf32>
      %sums = linalg.reduce {{arith.addf}} ins(%c : !f) outs(%zeros : tensor<?xf32>)
          dimensions = [1]
      return %sums : tensor<?xf32>"""
    program = compiled(arch, "(%a: !h, %b: !h) -> tensor<?xf32>", body)
    a, b = whole(70, 24), whole(24, 40)
    np.testing.assert_array_equal(program["f"](a, b), times(a, b).sum(axis=1))
    assert program["f"].plan is not None


def test_named_ops_as_a_front_end_writes_them(arch):
    body = f"""{product("c", "%a", "%b")}
      %rows = linalg.broadcast ins(%bias : tensor<?xf32>) outs(%c_empty : !f) dimensions = [0]
      %shifted = linalg.add ins(%c, %rows : !f, !f) outs(%c_empty : !f) -> !f
      %bent = linalg.tanh ins(%shifted : !f) outs(%c_empty : !f) -> !f
      %flipped = tensor.empty(%c_n, %c_m) : !f
      %y = linalg.transpose ins(%bent : !f) outs(%flipped : !f) permutation = [1, 0]
      return %y : !f"""
    program = compiled(arch, "(%a: !h, %b: !h, %bias: tensor<?xf32>) -> !f", body)
    a, b, bias = whole(70, 24) / 4, whole(24, 40), whole(40, dtype=np.float32)
    expected = np.tanh(times(a, b) + bias).T
    np.testing.assert_allclose(program["f"](a, b, bias), expected, rtol=1e-6)
    assert len(program.profiles) == 1


def test_an_epilogue_that_knows_its_indices(arch):
    body = """
      linalg.matmul ins(%a, %b : !H, !H) outs(%c : !F)
      linalg.generic {indexing_maps = [#each], iterator_types = ["parallel", "parallel"]}
          outs(%c : !F) {
      ^body(%sum: f32):
        %m = linalg.index 0 : index
        %n = linalg.index 1 : index
        %is_below = arith.cmpi ule, %n, %m : index
        %scaled = arith.mulf %sum, %scale : f32
        %kept = arith.select %is_below, %scaled, %zero : f32
        linalg.yield %kept : f32
      }
      return"""
    program = compiled(arch, "(%a: !H, %b: !H, %c: !F, %scale: f32)", body)
    a, b, c = whole(70, 24), whole(24, 72), np.ones((70, 72), np.float32)
    program["f"](a, b, c, 0.5)
    np.testing.assert_array_equal(c, np.tril(times(a, b) + 1) / 2)
    assert len(program.profiles) == 1


@pytest.mark.parametrize(
    "formula", ["hmk,kn->hmn", "mhk,nhk->hmn", "mjk,jkn->mn", "ghmk,ghkn->ghmn", "km,hnk->nhm"]
)
def test_other_contractions(arch, formula):
    sizes = {"g": 2, "h": 3, "j": 2, "m": 20, "n": 40, "k": 24}
    axes = formula.replace("->", ",").split(",")
    loops = ", ".join(sorted(set("".join(axes))))
    maps = ", ".join(f"affine_map<({loops}) -> ({', '.join(each)})>" for each in axes)
    a, b, c = (f"memref<{'?x' * len(x)}f{n}>" for x, n in zip(axes, (16, 16, 32), strict=True))
    body = f"linalg.contract indexing_maps = [{maps}] ins(%a, %b : {a}, {b}) outs(%c : {c})\nreturn"
    program = compiled(arch, f"(%a: {a}, %b: {b}, %c: {c})", body)
    a, b, c = (whole(*map(sizes.get, each)) for each in axes)
    result = c.astype(np.float32)
    program["f"](a, b, result)
    np.testing.assert_array_equal(result, np.einsum(formula, a, b, dtype=np.float32) + c)
    assert total(program, "tensor_core_instructions") > 0


def test_unsigned_bytes(arch):
    kinds = "memref<?x?xi8>", "memref<?x?xi32>"
    body = f"""linalg.matmul {{cast = #linalg.type_fn<cast_unsigned>}}
        ins(%a, %a : {kinds[0]}, {kinds[0]}) outs(%c : {kinds[1]})
      return"""
    program = compiled(arch, f"(%a: {kinds[0]}, %c: {kinds[1]})", body)
    a, c = whole(48, 48, dtype=np.int8).view(np.uint8), np.zeros((48, 48), np.int32)
    program["f"](a, c)
    np.testing.assert_array_equal(c, a.astype(np.int32) @ a)
    assert total(program, "tensor_core_instructions") > 0


def test_views_in_a_loop_of_the_host(arch):
    part = "memref<20x?xf16, strided<[?, 1], offset: ?>>"
    body = f"""
      %k = memref.dim %b, %c0 : !H
      scf.for %i = %c0 to %count step %c1 {{
        %part = memref.subview %a[%i, %i] [20, %k] [1, 1] : !H to {part}
        linalg.matmul ins(%part, %b : {part}, !H) outs(%c : !F)
      }}
      return"""
    program = compiled(arch, "(%a: !H, %b: !H, %c: !F, %count: index)", body)
    a, b, c = whole(30, 32), whole(21, 40), np.zeros((20, 40), np.float32)
    program["f"](a, b, c, 3)
    np.testing.assert_array_equal(c, sum(times(a[i : i + 20, i : i + 21], b) for i in range(3)))


def test_a_matmul_in_a_helper(arch):
    helper = f"""func.func private @helper(%a: !h, %b: !h) -> !f {{
      {CONSTANTS}{product("c", "%a", "%b")}
      return %c : !f
    }}"""
    body = "%c = call @helper(%a, %b) : (!h, !h) -> !f\nreturn %c : !f"
    a, b = whole(70, 24), whole(24, 40)
    result = compiled(arch, "(%a: !h, %b: !h) -> !f", body, helper)["f"](a, b)
    np.testing.assert_array_equal(result, times(a, b))


def test_weights_that_are_a_constant(arch):
    a, b = whole(70, 8), whole(8, 16)
    body = f"""%weights = arith.constant dense<{b.tolist()}> : tensor<8x16xf16>
      %b = tensor.cast %weights : tensor<8x16xf16> to !h
      {product("c", "%a", "%b")}
      return %c : !f"""
    np.testing.assert_array_equal(compiled(arch, "(%a: !h) -> !f", body)["f"](a), times(a, b))


def test_slices_and_reshapes_of_tensors(arch):
    body = f"""
      %a = tensor.collapse_shape %x [[0, 1], [2]] : tensor<?x?x?xf16> into !h
      %k = tensor.dim %a, %c1 : !h
      %n = tensor.dim %w, %c1 : !h
      %b = tensor.extract_slice %w[1, 0] [%k, %n] [1, 1] : !h to !h
      {product("c", "%a", "%b")}
      %y = tensor.insert_slice %c into %around[1, 1] [%c_m, %c_n] [1, 1] : !f into !f
      return %y : !f"""
    program = compiled(arch, "(%x: tensor<?x?x?xf16>, %w: !h, %around: !f) -> !f", body)
    x, w, around = whole(3, 10, 24), whole(30, 40), whole(33, 44, dtype=np.float32)
    expected = around.copy()
    expected[1:31, 1:41] = times(x.reshape(30, 24), w[1:25])
    np.testing.assert_array_equal(program["f"](x, w, around), expected)


def test_arith_and_softmax_on_whole_tensors(arch):
    body = f"""{product("c", "%a", "%b")}
      %bent = math.tanh %c : !f
      %sum = arith.addf %bent, %c : !f
      %y = linalg.softmax dimension(1) ins(%sum : !f) outs(%c_empty : !f) -> !f
      return %y : !f"""
    a, b = whole(70, 24) / 4, whole(24, 40)
    weights = np.exp(np.tanh(times(a, b)) + times(a, b))
    y = compiled(arch, "(%a: !h, %b: !h) -> !f", body)["f"](a, b)
    np.testing.assert_allclose(y, weights / weights.sum(1, keepdims=True), rtol=1e-5)


def test_a_result_may_not_replace_what_another_result_reads(arch):
    body = """
      linalg.matmul ins(%a, %b : !H, !H) outs(%c : !F)
      linalg.generic {indexing_maps = [#each, #each, #each, #each],
                      iterator_types = ["parallel", "parallel"]}
          ins(%c, %old : !F, !F) outs(%new, %kept : !F, !F) {
        ^body(%sum: f32, %x: f32, %y: f32, %z: f32):
          linalg.yield %sum, %x : f32, f32
      }
      return"""
    f = compiled(arch, "(%a: !H, %b: !H, %c: !F, %old: !F, %new: !F, %kept: !F)", body)["f"]
    a, b, old = whole(70, 24), whole(24, 40), whole(70, 40, dtype=np.float32)
    c, new, kept = np.zeros((3, 70, 40), np.float32)
    f(a, b, c, old, new, kept)
    np.testing.assert_array_equal([new, kept], [times(a, b), old])
    with pytest.raises((nv.KernelError, ValueError), match="overlap"):
        f(a, b, c, old, old, kept)


@pytest.mark.parametrize(
    ("types", "dtypes"), [(["f16", "f32"], [np.float16, np.float32]), (["f64"], [np.float64])]
)
def test_a_persistent_default_has_room_for_several_results_or_wide_ones(arch, types, dtypes):
    casts = {
        "f16": "truncf %x : f32 to f16",
        "f32": "addf %x, %zero : f32",
        "f64": "extf %x : f32 to f64",
    }

    def each(form, joint=", "):
        return joint.join(form.format(t=t, cast=casts[t]) for t in types)

    source = f"""#each = affine_map<(i, j) -> (i, j)>
    func.func @f(%a: memref<?x?xf16>, %b: memref<?x?xf16>, {each("%{t}: memref<?x?x{t}>")}) {{
      %c = memref.alloc() : memref<384x256xf32>
      %zero = arith.constant 0.0 : f32
      linalg.fill ins(%zero : f32) outs(%c : memref<384x256xf32>)
      linalg.matmul ins(%a, %b : memref<?x?xf16>, memref<?x?xf16>) outs(%c : memref<384x256xf32>)
      linalg.generic {{indexing_maps = [#each, {each("#each")}],
                      iterator_types = ["parallel", "parallel"]}}
          ins(%c : memref<384x256xf32>) outs({each("%{t}")} : {each("memref<?x?x{t}>")}) {{
        ^body(%x: f32, {each("%old_{t}: {t}")}):
          {each("%new_{t} = arith.{cast}", " ")}
          linalg.yield {each("%new_{t}")} : {each("{t}")}
      }}
      memref.dealloc %c : memref<384x256xf32>
      return
    }}"""
    schedule = nv.schedules.matmul(multiprocessors=1)
    a, b = whole(384, 24), whole(24, 256)
    results = [np.zeros((384, 256), dtype) for dtype in dtypes]
    nv.compile(source, arch, schedule=schedule, device="emulator")["f"](a, b, *results)
    for result in results:
        np.testing.assert_array_equal(result, times(a, b))


def test_a_long_softmax_of_halves_is_summed_in_f32(arch):
    body = """%y = linalg.softmax dimension(1) ins(%x : !h) outs(%x : !h) -> !h
      return %y : !h"""
    y = compiled(arch, "(%x: !h) -> !h", body)["f"](whole(2, 8192))
    np.testing.assert_allclose(y.sum(1, dtype=np.float64), 1, rtol=2e-3)
