"""Hooks into the bindings wherever one kind of hook can go, and then uses the package."""

import sys
import threading
from contextlib import suppress
from pathlib import Path

import mlir_nvgpu as nv
import numpy as np
import pytest
from mlir_nvgpu import ir
from mlir_nvgpu import lang as nl
from mlir_nvgpu._mlir_libs import _mlir
from mlir_nvgpu.dialects import arith, builtin, func, gpu, linalg, llvm, memref, nvgpu, transform
from mlir_nvgpu.isolation import isolated

EXAMPLES = Path(__file__).parents[3] / "examples"
DIALECTS = arith, builtin, func, gpu, linalg, llvm, memref, nvgpu, transform
# It has a plan with views and a buffer, and host code that is no plan.
PROGRAM = """
!rest = memref<?xf32, strided<[1], offset: 1>>
func.func @fill(%a: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %bytes = arith.constant 64 : i32
  %size = memref.dim %a, %c0 : memref<?xf32>
  %n = arith.subi %size, %c1 : index
  %rest = memref.subview %a[1] [%n] [1] : memref<?xf32> to !rest
  %scratch = gpu.alloc(%n) : memref<?xf32>
  gpu.launch blocks(%i, %j, %k) in (%gx = %n, %gy = %c1, %gz = %c1)
             threads(%x, %y, %z) in (%sx = %c1, %sy = %c1, %sz = %c1)
             dynamic_shared_memory_size %bytes {
    %one = arith.constant 1.0 : f32
    memref.store %one, %scratch[%i] : memref<?xf32>
    memref.store %one, %rest[%i] : !rest
    gpu.terminator
  }
  gpu.dealloc %scratch : memref<?xf32>
  return
}
func.func @last(%a: memref<?xf32>) -> f32 {
  call @fill(%a) : (memref<?xf32>) -> ()
  %c3 = arith.constant 3 : index
  %value = memref.load %a[%c3] : memref<?xf32>
  return %value : f32
}"""


class Reached(BaseException):
    pass


def hook(*arguments, **options):
    raise Reached


def classes(base):
    found = {each for module in (ir, *DIALECTS) for each in vars(module).values() if callable(each)}
    return [each for each in found if isinstance(each, type) and issubclass(each, base)]


def type_ids(base):
    for each in classes(base):
        with suppress(AttributeError):
            yield each.static_typeid


def value_casters():
    for type_id in type_ids(ir.Type):
        ir.register_value_caster(type_id, replace=True)(hook)
    return lambda op: op.result


def type_casters():
    for type_id in (*type_ids(ir.Type), *type_ids(ir.Attribute)):
        ir.register_type_caster(type_id, replace=True)(hook)
    return lambda op: op.result.type


def attribute_builders():
    for kind in ("I32Attr", "I64Attr", "StrAttr", "UnitAttr", "ArrayAttr", "DenseI64ArrayAttr"):
        ir.register_attribute_builder(kind, replace=True)(hook)
    return lambda op: nvgpu.TmaStoreWaitOp(pending=1)


def op_classes():
    for each in classes(ir.OpView):
        if hasattr(each, "OPERATION_NAME"):
            replacement = type("Replacement", (each,), {"__new__": hook})
            _mlir.register_operation(arith._Dialect, replace=True)(replacement)
    return lambda op: op.opview


def operators():
    for owner in (ir.Value, ir.OpResult, ir.BlockArgument):
        for name in ("eq", "ne", "hash", "bool", "lt", "add", "iadd", "or", "len", "getitem"):
            setattr(owner, f"__{name}__", hook)
    return lambda op: op.result == 0


def use_the_package(use_hook):
    x = np.zeros(4, np.float32)
    program = nv.compile(PROGRAM, device="emulator")
    assert program["last"](x) == 1 and x.tolist() == [0, 1, 1, 1]
    assert program["fill"].plan is not None and program["last"].plan is None
    with pytest.raises(nv.CompileError, match="needs sm_90"):
        nv.compile(EXAMPLES / "hopper_gemm.mlir", arch="sm_80")

    random = np.random.default_rng(0)
    a, b = (random.integers(-3, 4, shape).astype(np.float16) for shape in ((64, 64), (64, 128)))
    np.testing.assert_array_equal(nv.ops.matmul.options(device="emulator")(a, b), a @ b)
    assert nv.TensorMap(a, box=(8, 8)).spec.tiling.data_type == 6

    def schedule(payload):
        use_hook()
        nv.schedules.matmul()(payload)
        payload.match("func.func").apply_registered_pass("cse")
        use_hook()

    layer = nv.compile(EXAMPLES / "bias_relu.mlir", schedule=schedule, device="emulator")["layer"]
    np.testing.assert_array_equal(layer(a, b, np.zeros(128, np.float32)), np.maximum(a @ b, 0))

    @nl.kernel(device="emulator")
    def transpose(x, out):
        with nl.grid(1):
            out[:64, :64] = x[:64, :64].T

    transpose(a, out := np.empty_like(a))
    np.testing.assert_array_equal(out, a.T)
    assert transpose.compile(a, out).conversions


def main(kind):
    context = ir.Context()
    module = ir.Module.parse("%0 = arith.constant 0 : index", context)
    op = module.body.operations[0].operation
    reach = globals()[kind]()

    def use_hook():
        """The user's own code still gets what it has registered."""
        with context, ir.Location.unknown(), pytest.raises(Reached):
            reach(op)

    with context, ir.Location.unknown(), ir.InsertionPoint(module.body), ir.loc_tracebacks():
        use_the_package(use_hook)
    use_hook()
    with isolated():
        other = threading.Thread(target=use_hook)
        other.start()
        other.join()


if __name__ == "__main__":
    main(sys.argv[1])
