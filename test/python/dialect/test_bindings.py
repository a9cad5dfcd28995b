import importlib

import pytest
from mlir_nvgpu import ir
from mlir_nvgpu.dialects import arith, memref, nvgpu
from mlir_nvgpu.extras import types


@pytest.fixture(autouse=True)
def module():
    with ir.Context(), ir.Location.unknown():
        module = ir.Module.create()
        with ir.InsertionPoint(module.body):
            yield module


def number():
    return arith.constant(types.f32(), 1.0)


def buffer():
    return memref.alloc(types.memref(4, types.f32()), [], [])


def shared(*shape):
    return ir.MemRefType.get(shape, types.f16(), memory_space=ir.Attribute.parse("3"))


BUILDERS = {
    "affine": lambda d: d.AffineApplyOp(ir.AffineMap.get_constant(1), []),
    "amdgpu": lambda d: d.LDSBarrierOp(),
    "arith": lambda d: d.AddFOp(number(), number()),
    "bufferization": lambda d: d.CloneOp(types.memref(4, types.f32()), buffer()),
    "builtin": lambda d: d.ModuleOp(),
    "cf": lambda d: d.AssertOp(arith.constant(types.bool(), 1), "holds"),
    "func": lambda d: d.FuncOp("declared", ([], []), visibility="private"),
    "gpu": lambda d: d.ThreadIdOp(d.Dimension.x),
    "index": lambda d: d.ConstantOp(1),
    "linalg": lambda d: d.fill(number(), outs=[buffer()]),
    "llvm": lambda d: d.ZeroOp(d.PointerType.get()),
    "math": lambda d: d.Exp2Op(number()),
    "memref": lambda d: d.DeallocOp(buffer()),
    "nvgpu": lambda d: d.ElectOp(),
    "nvvm": lambda d: d.LaneIdOp(types.i32()),
    "rocdl": lambda d: d.ThreadIdXOp(types.i32()),
    "scf": lambda d: d.ForallOp([0], [4], [1]).terminator(),
    "tensor": lambda d: d.EmptyOp([4], types.f32()),
    "vector": lambda d: d.BroadcastOp(types.vector(4, types.f32()), number()),
}
EXTENSIONS = {
    "bufferization": lambda d, any_op: d.OneShotBufferizeOp(any_op),
    "debug": lambda d, any_op: d.EmitRemarkAtOp(any_op, "here"),
    "gpu": lambda d, any_op: d.MapForallToBlocks(any_op),
    "loop": lambda d, any_op: d.LoopUnrollOp(any_op, factor=2),
    "memref": lambda d, any_op: d.MemRefEraseDeadAllocAndStoresOp(any_op),
    "nvgpu": lambda d, any_op: d.CreateAsyncGroupsOp(any_op.type, any_op),
    "structured": lambda d, any_op: d.TileUsingForOp(any_op, sizes=[8]),
}
PATTERN_EXTENSIONS = {
    "tensor": lambda d: d.ApplyFoldTensorEmptyPatternsOp(),
    "vector": lambda d: d.ApplyLowerBroadcastPatternsOp(),
}


def dialect(name):
    return importlib.import_module(f"mlir_nvgpu.dialects.{name}")


@pytest.mark.parametrize("name", BUILDERS)
def test_dialect_builds_an_op(name, module):
    BUILDERS[name](dialect(name))
    assert module.operation.verify()
    assert module.body.operations[-1].operation.name.startswith(f"{name}.")


@pytest.mark.parametrize("name", [*EXTENSIONS, *PATTERN_EXTENSIONS])
def test_transform_extension_builds_an_op(name, module):
    transform, extension = dialect("transform"), dialect(f"transform.{name}")
    sequence = transform.SequenceOp(
        transform.FailurePropagationMode.Propagate, [], transform.AnyOpType.get()
    )
    with ir.InsertionPoint(sequence.body):
        if name in EXTENSIONS:
            op = EXTENSIONS[name](extension, sequence.bodyTarget)
        else:
            with ir.InsertionPoint(transform.ApplyPatternsOp(sequence.bodyTarget).patterns):
                op = PATTERN_EXTENSIONS[name](extension)
        transform.YieldOp()
    assert module.operation.verify()
    assert op.operation.name in str(module)


def test_types_are_those_of_the_text_and_give_back_their_fields():
    swizzle = nvgpu.TensorMapSwizzleKind.SWIZZLE_64B
    tensor_map = nvgpu.TensorMapDescriptorType.get(
        shared(8, 32),
        swizzle,
        nvgpu.TensorMapL2PromoKind.L2PROMO_256B,
        nvgpu.TensorMapOOBKind.OOB_NAN,
        nvgpu.TensorMapInterleaveKind.INTERLEAVE_NONE,
    )
    group = nvgpu.MBarrierGroupType.get(ir.Attribute.parse("3"), 4)
    descriptor = nvgpu.WarpgroupMatrixDescriptorType.get(shared(64, 64), swizzle, (128, 32))
    accumulator = nvgpu.WarpgroupAccumulatorType.get(types.vector(64, 8, types.f32()))
    spellings = {
        "tensormap.descriptor<tensor = memref<8x32xf16, 3>, swizzle = swizzle_64b, "
        "l2promo = l2promo_256b, oob = nan, interleave = none>": tensor_map,
        "mbarrier.group<memorySpace = 3, num_barriers = 4>": group,
        "warpgroup.descriptor<tensor = memref<64x64xf16, 3>, swizzle = swizzle_64b, "
        "box = [128, 32]>": descriptor,
        "warpgroup.accumulator<fragmented = vector<64x8xf32>>": accumulator,
        "mbarrier.token": nvgpu.MBarrierTokenType.get(),
        "device.async.token": nvgpu.DeviceAsyncTokenType.get(),
    }
    for text, built in spellings.items():
        parsed = ir.Type.parse(f"!nvgpu.{text}")
        assert parsed == built and type(parsed) is type(built)
    assert (tensor_map.tensor, tensor_map.swizzle, tensor_map.oob) == (shared(8, 32), swizzle, 1)
    assert (descriptor.swizzle, descriptor.box, group.num_barriers) == (swizzle, [128, 32], 4)
    assert accumulator.fragmented.shape == [64, 8]
    assert nvgpu.WarpgroupMatrixDescriptorType.get(shared(64, 64)).swizzle is None


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: nvgpu.TensorMapDescriptorType.get(shared(8, 4), 0, 0, 0, 0), "multiple of 16"),
        (lambda: nvgpu.TensorMapDescriptorType.get(shared(8, 8), 4, 0, 0, 0), "out of range"),
        (lambda: nvgpu.WarpgroupAccumulatorType.get(types.f32()), "cannot make a"),
        (lambda: nvgpu.MBarrierGroupType.get(ir.Attribute.parse("1")), "shared memory"),
        (lambda: nvgpu.WarpgroupMatrixDescriptorType.get(shared(8, 8), box=(8, 8)), "swizzle"),
    ],
)
def test_a_type_that_breaks_a_rule_raises_it(make, reason):
    with pytest.raises(ir.MLIRError, match=reason):
        make()


def test_a_descriptors_tensor_map_is_given_by_position_as_upstream_or_left_out(module):
    tile, swizzle = shared(64, 64), nvgpu.TensorMapSwizzleKind.SWIZZLE_128B
    descriptor = nvgpu.WarpgroupMatrixDescriptorType.get(tile, swizzle)
    inputs = [tile, nvgpu.TensorMapDescriptorType.get(tile, swizzle)]
    function = dialect("func").FuncOp("describe", (inputs, []))
    with ir.InsertionPoint(function.add_entry_block()):
        tensor, tensor_map = function.arguments
        made = [
            nvgpu.warpgroup_generate_descriptor(descriptor, tensor, tensor_map),
            nvgpu.WarpgroupGenerateDescriptorOp(descriptor, tensor, tensor_map).result,
            nvgpu.warpgroup_generate_descriptor(descriptor, tensor),
        ]
        dialect("func").ReturnOp([])
    assert module.operation.verify()
    assert [value.owner.opview.tensorMap for value in made] == [tensor_map, tensor_map, None]
