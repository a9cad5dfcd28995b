"""Host code stays inside its buffers, up to their very last element."""

import mlir_nvgpu as nv
import numpy as np
import pytest

ROW, VIEW = "memref<?xf32>", "memref<?xf32, strided<[?], offset: ?>>"
FOUR, MASK = "vector<4xf32>", "vector<4xi1>"
PRELUDE = f"""
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %seven = arith.constant 7.0 : f32
  %four = arith.constant dense<7.0> : {FOUR}
  %mask = vector.create_mask %lanes : {MASK}
  %offsets = arith.constant dense<[3, 0, 1, 900]> : vector<4xi32>"""
KEEP = f"\n vector.store %x, %a[%c0] : {ROW}, {FOUR}"


def fill(kind):
    return f"\n linalg.fill ins(%seven : f32) outs(%view : {kind})"


# Each has the highest `%i` that suits an `%a` of 8 elements and a mask of 3 lanes.
ACCESSES = {
    "store": (7, f"memref.store %seven, %a[%i] : {ROW}"),
    "load": (7, f"%x = memref.load %a[%i] : {ROW}\n memref.store %x, %a[%c0] : {ROW}"),
    "affine": (6, f"affine.store %seven, %a[symbol(%i) * 1 + 1] : {ROW}"),
    "atomic": (7, f"%x = memref.atomic_rmw addf %seven, %a[%i] : (f32, {ROW}) -> f32"),
    "vector.store": (4, f"vector.store %four, %a[%i] : {ROW}, {FOUR}"),
    "vector.load": (4, f"%x = vector.load %a[%i] : {ROW}, {FOUR}" + KEEP),
    "transfer": (4, f"vector.transfer_write %four, %a[%i] {{in_bounds = [true]}} : {FOUR}, {ROW}"),
    "masked": (5, f"vector.maskedstore %a[%i], %mask, %four : {ROW}, {MASK}, {FOUR}"),
    "compress": (5, f"vector.compressstore %a[%i], %mask, %four : {ROW}, {MASK}, {FOUR}"),
    "scatter": (
        4,
        f"vector.scatter %a[%i][%offsets], %mask, %four : {ROW}, vector<4xi32>, {MASK}, {FOUR}",
    ),
    "gather": (
        4,
        f"%x = vector.gather %a[%i][%offsets], %mask, %four"
        f" : {ROW}, vector<4xi32>, {MASK}, {FOUR} into {FOUR}" + KEEP,
    ),
    "subview": (
        1,
        f"%view = memref.subview %a[%i] [%lanes] [%lanes] : {ROW} to {VIEW}" + fill(VIEW),
    ),
    "reinterpret_cast": (
        5,
        "%view = memref.reinterpret_cast %a to offset: [%i], sizes: [%lanes], strides: [%c1]"
        f" : {ROW} to {VIEW}" + fill(VIEW),
    ),
    "view": (
        5,
        f"""%bytes = memref.alloc() : memref<32xi8>
        %shift = arith.muli %i, %c4 : index
        %view = memref.view %bytes[%shift][%lanes] : memref<32xi8> to {ROW}
        {fill(ROW)}
        %x = memref.load %view[%c0] : {ROW}
        memref.store %x, %a[%c0] : {ROW}""",
    ),
}


def compiled(parameters, body):
    return nv.compile(f"func.func @f({parameters}) {{ {body}\n return }}", device="emulator")["f"]


@pytest.mark.parametrize("name", ACCESSES)
def test_an_access_past_either_end_is_raised(name):
    last, body = ACCESSES[name]
    function = compiled(f"%a: {ROW}, %i: index, %lanes: index", f"{PRELUDE}\n{body}")
    memory = np.arange(24, dtype=np.float32)
    for index in (last + 1, -2, 2**40):
        with pytest.raises(nv.KernelError, match=r"<source>:\d+:\d+: .* reaches outside") as error:
            function(memory[8:16], index, 3)
        assert error.value.kind == "out-of-bounds"
    np.testing.assert_array_equal(memory, np.arange(24))
    function(memory[8:16], last, 3)
    assert set(np.flatnonzero(memory != np.arange(24))) <= set(range(8, 16))
    assert (memory != np.arange(24)).any()


@pytest.mark.parametrize("name", ["masked", "compress", "scatter", "subview", "reinterpret_cast"])
def test_what_touches_nothing_may_lie_anywhere(name):
    function = compiled(f"%a: {ROW}, %i: index, %lanes: index", f"{PRELUDE}\n{ACCESSES[name][1]}")
    function(memory := np.zeros(8, np.float32), 99, 0)
    assert not memory.any()


def test_the_gaps_of_a_strided_array_are_outside_it():
    rows = "memref<?x?xf32, strided<[?, 1], offset: ?>>"
    body = f"""%four = arith.constant dense<7.0> : {FOUR}
      vector.store %four, %a[%i, %j] : {rows}, {FOUR}"""
    function, memory = compiled(f"%a: {rows}, %i: index, %j: index", body), np.zeros((3, 9), "f4")
    with pytest.raises(nv.KernelError, match="outside dimension 1 of argument 0"):
        function(memory[:, :6], 0, 3)
    function(memory[:, :6], 2, 2)
    assert memory.sum() == memory[2, 2:6].sum() == 28


@pytest.mark.parametrize("kind", [VIEW, "memref<*xf32>"])
def test_a_cast_is_held_to_its_type(kind):
    source = f"""func.func @f(%a: {kind}) {{
      %four = memref.cast %a : {kind} to memref<4xf32>
      call @fill(%four) : (memref<4xf32>) -> ()
      return
    }}
    func.func @fill(%view: memref<4xf32>) {{
      %seven = arith.constant 7.0 : f32 {fill("memref<4xf32>")}
      return
    }}"""
    function, memory = nv.compile(source, device="emulator")["f"], np.zeros(8, np.float32)
    for wrong in [memory[:3], memory[3::-1]] + [memory.reshape(4, 2)] * ("*" in kind):
        with pytest.raises(nv.KernelError, match=r"memref\.cast on the host"):
            function(wrong)
    function(memory[:4])
    assert memory.tolist() == [7] * 4 + [0] * 4


def test_a_linalg_op_on_sizes_that_disagree():
    function = compiled(f"%a: {ROW}, %b: {ROW}", f"linalg.copy ins(%a : {ROW}) outs(%b : {ROW})")
    memory = np.zeros(8, np.float32)
    with pytest.raises(nv.KernelError, match="outside dimension 0 of argument 1"):
        function(np.ones(8, np.float32), memory[:4])
    assert not memory[4:].any()
