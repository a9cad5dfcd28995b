"""Reads from the outlined IR what a caller must know about its functions and kernels."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from mlir_nvgpu import ir
from mlir_nvgpu._mlir_libs._nvgpu import TensorMapDescriptorType
from mlir_nvgpu.arrays.dtypes import ELEMENTS
from mlir_nvgpu.arrays.types import MemRefType, ScalarType
from mlir_nvgpu.compiler.diagnostics import where
from mlir_nvgpu.compiler.operations import children, descendants, operand_groups
from mlir_nvgpu.launch.contract import Apart, Contract
from mlir_nvgpu.launch.signature import Alignment, KernelInterface, Signature

# Ops that pass a memref on, and ops that take one without loading or storing through it.
_VIEWS = {
    f"memref.{name}"
    for name in (
        "assume_alignment",
        "cast",
        "collapse_shape",
        "expand_shape",
        "extract_strided_metadata",
        "memory_space_cast",
        "reinterpret_cast",
        "subview",
        "transpose",
        "view",
    )
} | {"arith.select"}
_DEVICE_USES = {
    "gpu.launch_func",
    "gpu.memcpy",
    "gpu.memset",
    "memref.dim",
    "memref.extract_aligned_pointer_as_index",
    "memref.rank",
    "nvgpu.tma.create.descriptor",
}


def symbol_name(op: ir.Operation) -> str:
    return str(op.attributes["sym_name"].value)


def host_functions(module: ir.Module) -> list[ir.Operation]:
    return [op for op in children(module.operation, "func.func") if len(op.regions[0].blocks)]


def is_memref(value: ir.Value) -> bool:
    return isinstance(value.type, ir.MemRefType | ir.UnrankedMemRefType)


def is_tensor_map(value: ir.Value) -> bool:
    return isinstance(value.type, TensorMapDescriptorType)


def scalar_type(value_type: ir.Type) -> ScalarType | None:
    return ScalarType.named(str(value_type))


def memref_type(memref: ir.Type) -> MemRefType | None:
    """None unless `memref` is a strided memref whose elements an array can hold."""
    if not isinstance(memref, ir.MemRefType | ir.UnrankedMemRefType):
        return None
    element = str(memref.element_type)
    if element not in ELEMENTS:
        return None
    if isinstance(memref, ir.UnrankedMemRefType):
        return MemRefType(str(memref), element, None, None, 0)
    shape = tuple(map(static, memref.shape))
    if memref.layout == ir.AffineMapAttr.get(ir.AffineMap.get_identity(memref.rank)):
        return MemRefType(str(memref), element, shape, None, 0)
    try:
        strides, offset = memref.get_strides_and_offset()
    except RuntimeError:
        return None
    return MemRefType(str(memref), element, shape, tuple(map(static, strides)), static(offset))


def static(number: int) -> int | None:
    """None for MLIR's marker of a dynamic size, stride or offset."""
    return None if number == ir.ShapedType.get_dynamic_size() else number


def read_signature(function: ir.Operation) -> Signature:
    name, function_type = symbol_name(function), function.attributes["function_type"].value

    def refuse(problem: str) -> Signature:
        message = f"{where(function)}error: @{name} cannot be called from Python: it {problem}"
        return Signature(name, problem=message)

    attributes = _argument_attributes(function)
    parameters: list[ScalarType | MemRefType] = []
    results = []
    for each in function_type.inputs:
        if (parameter := scalar_type(each) or memref_type(each)) is None:
            return refuse(
                f"takes {each}\nnote: arguments must be scalars, or strided memrefs of elements "
                "that fill whole bytes; pass anything else as bytes and use memref.view"
            )
        if isinstance(parameter, MemRefType) and "aligned_rows" in attributes[len(parameters)]:
            strides = parameter.strides or (*[None] * (each.rank - 1), 1)
            parameter = replace(parameter, aligned_axis=strides.index(1) if 1 in strides else None)
        parameters.append(parameter)
    for each in function_type.results:
        if (result := scalar_type(each) or memref_type(each)) is None:
            return refuse(
                f"returns {each}\nnote: results must be scalars, or strided memrefs of elements "
                "that fill whole bytes"
            )
        results.append(result)
    arguments = function.regions[0].blocks[0].arguments
    used = frozenset(
        index for index, value in enumerate(arguments) if _may_be_used_on_host(value, function)
    )
    try:
        contract = _read_contract(attributes, parameters)
    except ValueError as error:
        return refuse(str(error))
    return Signature(name, tuple(parameters), tuple(results), used, None, contract)


def _argument_attributes(function: ir.Operation) -> list[dict[str, Any]]:
    """Those of our dialect, by their names without its prefix."""
    if "arg_attrs" not in function.attributes:
        return [{} for _ in function.attributes["function_type"].value.inputs]
    return [
        {
            each.name.removeprefix("nvgpu."): each.attr
            for each in (dictionary[index] for index in range(len(dictionary)))
            if each.name.startswith("nvgpu.")
        }
        for dictionary in function.attributes["arg_attrs"]
    ]


def _read_contract(
    attributes: list[dict[str, Any]], parameters: list[ScalarType | MemRefType]
) -> Contract:
    memrefs = [at for at, each in enumerate(parameters) if isinstance(each, MemRefType)]

    def listed(name: str) -> dict[int, list[int]]:
        lists = {at: attributes[at][name] for at in memrefs if name in attributes[at]}
        for at, others in lists.items():
            if not isinstance(others, ir.DenseI64ArrayAttr) or not set(others) <= set(memrefs):
                raise ValueError(
                    f"has nvgpu.{name} = {others} on argument {at}\n"
                    "note: that must be an array<i64> of the positions of memref arguments"
                )
        return {at: list(others) for at, others in lists.items()}

    disjoint, or_same = listed("disjoint"), listed("disjoint_or_same")
    distinct = sorted(disjoint | or_same)
    apart = [
        Apart(at, other, lists is or_same)
        for lists in (disjoint, or_same)
        for at, others in lists.items()
        for other in others
    ]
    return Contract(
        tuple(at for at in memrefs if "written" in attributes[at] or at in distinct),
        tuple(distinct),
        tuple(apart),
        tuple((at, other) for at, others in listed("same").items() for other in others),
    )


def _may_be_used_on_host(argument: ir.Value, function: ir.Operation) -> bool:
    symbols = None
    # Each value is paired with whether a call led to it.
    pending, seen = [(argument, False)], set()
    while pending:
        value, is_in_callee = item = pending.pop()
        if item in seen or not is_memref(value):
            continue
        seen.add(item)
        for use in value.uses:
            op = use.owner.operation
            if op.name in _VIEWS:
                pending.append((op.results[0], is_in_callee))
            elif op.name == "func.call":
                symbols = symbols or ir.SymbolTable(function.parent)
                blocks = symbols[op.attributes["callee"].value].regions[0].blocks
                if not len(blocks):
                    return True
                pending.append((blocks[0].arguments[use.operand_number], True))
            # Only what the outermost function returns is known to go to Python.
            elif is_in_callee if op.name == "func.return" else op.name not in _DEVICE_USES:
                return True
    return False


def launched_kernel(launch: ir.Operation) -> str:
    return str(launch.attributes["kernel"].value[-1])


def read_kernels(module: ir.Module) -> dict[str, KernelInterface]:
    launches = [
        op
        for function in host_functions(module)
        for op in descendants(function)
        if op.name == "gpu.launch_func"
    ]
    interfaces = {}
    for gpu_module in children(module.operation, "gpu.module"):
        for kernel in children(gpu_module, "gpu.func"):
            name = symbol_name(kernel)
            sizes = [_shared_bytes(op) for op in launches if launched_kernel(op) == name]
            known = [size for size in sizes if size is not None]
            arguments = list(_positioned_arguments(kernel))
            interfaces[name] = KernelInterface(
                tuple(each for argument in arguments for each in _alignments(kernel, *argument)),
                frozenset(position for position, value in arguments if is_tensor_map(value)),
                max(known) if known and known == sizes else None,
                any(children(kernel, "nvgpu.grid.wait")),
            )
    return interfaces


def _shared_bytes(launch: ir.Operation) -> int | None:
    *_, shared_bytes, _arguments, _stream = operand_groups(launch)
    if not shared_bytes:
        return 0
    [size] = shared_bytes
    is_constant = isinstance(size, ir.OpResult) and size.owner.name == "arith.constant"
    return int(size.owner.attributes["value"].value) if is_constant else None


def _positioned_arguments(kernel: ir.Operation) -> Iterator[tuple[int, ir.Value]]:
    """Each argument, after the position of its first parameter in PTX."""
    count = len(kernel.attributes["function_type"].value.inputs)
    position = 0
    for value in list(kernel.regions[0].blocks[0].arguments)[:count]:
        yield position, value
        if isinstance(value.type, ir.MemRefType):
            position += 3 + 2 * value.type.rank
        else:
            position += 2 if is_memref(value) else 1


def _alignments(kernel: ir.Operation, position: int, value: ir.Value) -> Iterator[Alignment]:
    for use in value.uses:
        op = use.owner.operation
        if op.name == "memref.cast":
            yield from _alignments(kernel, position, op.result)
        # One that is under a condition promises nothing about every launch.
        elif op.name == "memref.assume_alignment" and op.block == kernel.regions[0].blocks[0]:
            if bits := getattr(value.type.element_type, "width", None):
                yield Alignment(position, bits, op.attributes["alignment"].value, where(op))
            yield from _alignments(kernel, position, op.result)
