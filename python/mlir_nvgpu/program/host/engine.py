"""Compiles a module's host code with MLIR's ExecutionEngine, and calls into it."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlir_nvgpu import ir
from mlir_nvgpu._mlir_libs import _nvgpu
from mlir_nvgpu.arrays.dtypes import dtype_of
from mlir_nvgpu.arrays.types import MemRefType, ScalarType
from mlir_nvgpu.compiler.operations import children, descendants, run_passes
from mlir_nvgpu.compiler.pipeline import Compilation
from mlir_nvgpu.errors import CompileError
from mlir_nvgpu.execution_engine import ExecutionEngine
from mlir_nvgpu.launch.signature import Signature
from mlir_nvgpu.program.host import gpu, memory, printing, support
from mlir_nvgpu.program.host.runtime import HostCall, callback_address, read_memref
from mlir_nvgpu.program.interface import symbol_name

_RUNTIME = gpu.FUNCTIONS | memory.FUNCTIONS | printing.FUNCTIONS
_GUARDS = {name: ctypes.c_void_p(address) for name, address in _nvgpu.guard_addresses().items()}
_PREFIX = "host."


class HostCode:
    def __init__(self, compilation: Compilation) -> None:
        with compilation.outlined() as module:
            _prefix_definitions(module)
            _lower(module)
            declared = _check_declarations(module)
            self._engine = ExecutionEngine(module, opt_level=2, enable_object_dump=False)
        addresses = {
            **_GUARDS,
            **{name: callback_address(_RUNTIME[name]) for name in declared if name in _RUNTIME},
            **support.addresses(),
        }
        for name, address in addresses.items():
            self._engine.raw_register_runtime(name, address)

    def run(self, signature: Signature, values: Sequence[Any], call: HostCall) -> list[Any]:
        """The results. A memref among them is valid for as long as `call` is held."""
        entry = self._engine.raw_lookup(_PREFIX + signature.name)
        if not entry:
            raise CompileError(f"the host code of @{signature.name} could not be linked")
        # The entry takes a pointer to each field of each argument, then one to a result struct.
        fields, descriptors = _flatten(signature.parameters, values)
        words = (ctypes.c_int64 * len(fields))(*fields)
        layout = np.dtype([("", _result_dtype(each)) for each in signature.results], align=True)
        results = np.zeros(1, layout)
        pointers = [ctypes.addressof(words) + 8 * index for index in range(len(fields))]
        packed = (ctypes.c_void_p * (len(fields) + 1))(*pointers, results.ctypes.data)
        call.run(entry, ctypes.addressof(packed))
        del descriptors
        pairs = zip(signature.results, layout.names or (), strict=True)
        return [_read_result(each, results[name]) for each, name in pairs]


def _result_dtype(result: ScalarType | MemRefType) -> np.dtype[Any]:
    if isinstance(result, ScalarType):
        return result.dtype
    return np.dtype((np.int64, 2 if result.shape is None else 3 + 2 * len(result.shape)))


def _read_result(result: ScalarType | MemRefType, field: NDArray[Any]) -> Any:
    if isinstance(result, ScalarType):
        return result.from_bytes(field.tobytes())
    ranked = result.shape is not None and (len(result.shape), field.ctypes.data)
    rank, descriptor = ranked or field[0].tolist()
    return read_memref(rank, descriptor, dtype_of(result.element).itemsize)


def _lower(module: ir.Module) -> None:
    types = [op.attributes["function_type"].value for op in children(module.operation, "func.func")]
    try:
        run_passes(module, "nvgpu-lower-host")
    except ir.MLIRError:
        if any(isinstance(each, ir.RankedTensorType) for f in types for each in f.inputs):
            ir.Location.unknown().emit_error(
                "a function on tensors needs a schedule, such as nv.schedules.matmul()"
            )
        raise


def _prefix_definitions(module: ir.Module) -> None:
    """Keeps the module's functions apart from those that LLVM calls, such as memcpy and exp."""
    for function in children(module.operation, "func.func"):
        if len(function.regions[0].blocks):
            name = symbol_name(function)
            ir.SymbolTable.replace_all_symbol_uses(name, _PREFIX + name, module.operation)
            ir.SymbolTable.set_symbol_name(function, _PREFIX + name)


def _flatten(
    parameters: Sequence[ScalarType | MemRefType], values: Sequence[Any]
) -> tuple[list[int], list[object]]:
    """The arguments as 64-bit words, and the descriptors that unranked memrefs point to."""
    fields: list[int] = []
    descriptors: list[object] = []
    for parameter, value in zip(parameters, values, strict=True):
        if isinstance(parameter, ScalarType):
            fields.append(parameter.to_bits(value))
        elif parameter.shape is not None:
            fields += value.fields()
        else:
            descriptor = np.array(value.fields(), np.int64)
            descriptors.append(descriptor)
            fields += len(value.sizes), descriptor.ctypes.data
    return fields, descriptors


def _check_declarations(module: ir.Module) -> list[str]:
    """Reports the functions that are called but cannot be linked, and names those declared."""
    called = {
        op.attributes[key].value
        for op in descendants(module.operation)
        for key in ("callee", "global_name")
        if key in op.attributes
    }
    process = ctypes.CDLL(None)
    declared = []
    for function in children(module.operation, "llvm.func"):
        name = symbol_name(function)
        if len(function.regions[0].blocks) or name not in called or name in _GUARDS:
            continue
        declared.append(name)
        shown = name.removeprefix("_mlir_ciface_")
        given = str(function.attributes["function_type"]).removeprefix("!llvm.func<")[:-1]
        if name in _RUNTIME and given != _RUNTIME[name].type:
            function.location.emit_error(
                f"@{shown} is declared as `{given}` in LLVM's terms, "
                f"but the runtime defines it as `{_RUNTIME[name].type}`"
            )
        elif name not in _RUNTIME and not hasattr(process, name):
            function.location.emit_error(
                f"@{shown} is called, but neither the module, the runtime "
                "nor the C library defines it"
            )
    return declared
