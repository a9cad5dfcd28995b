"""`--gpu-lower-to-nvvm-pipeline`, whose output runs on a stand-in for upstream's CUDA runtime."""

import ctypes
import re
from ctypes import CFUNCTYPE, c_char_p, c_int64, c_void_p
from pathlib import Path

import numpy as np
import pytest
from mlir_nvgpu import emulator, ir
from mlir_nvgpu.compiler.targets import ARCHITECTURES
from mlir_nvgpu.execution_engine import ExecutionEngine
from mlir_nvgpu.program.host.runtime import read_memref, read_words
from mlir_nvgpu.runtime import get_ranked_memref_descriptor

EXAMPLES = Path(__file__).parents[3] / "examples"
EXP = """
func.func @exp(%x: memref<32xf32>) attributes {llvm.emit_c_interface} {
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  gpu.launch blocks(%i, %j, %k) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%t, %u, %v) in (%sx = %c32, %sy = %c1, %sz = %c1) {
    %value = memref.load %x[%t] : memref<32xf32>
    %power = math.exp %value : f32
    memref.store %power, %x[%t] : memref<32xf32>
    gpu.terminator
  }
  return
}"""


@pytest.fixture
def lower(command):
    return lambda source, options: command(
        "nvgpu-opt", f"--gpu-lower-to-nvvm-pipeline={options}", stdin=source
    )


def run(text, name, *arrays):
    """Calls a lowered host function. Returns the sizes of its kernel's parameters."""
    memory, loaded = list(arrays), {}

    def load(ptx):
        loaded["module"] = emulator.Module(ptx.decode())

    def find(module, kernel):
        loaded["kernel"] = loaded["module"].kernels[kernel.decode()]

    def encode(rank, descriptor, data_type, interleave, swizzle, promotion, fill, box):
        tensor = read_memref(rank, descriptor, 2)
        layout = tensor.sizes[::-1], [2 * tensor.strides[0]], read_words(box, rank)[::-1], [1, 1]
        data = emulator.encode_tensor_map(
            data_type, tensor.address, *layout, interleave, swizzle, fill
        )
        buffer = np.empty(256, np.uint8)
        memory.append(buffer[-buffer.ctypes.data % 128 :][:128])
        memory[-1][:] = np.frombuffer(data, np.uint8)
        return memory[-1].ctypes.data

    def launch(kernel, gx, gy, gz, bx, by, bz, shared_bytes, stream, pointers):
        kernel, parameters = loaded["kernel"], b""
        addresses = read_words(pointers, len(kernel.parameters))
        for parameter, address in zip(kernel.parameters, addresses, strict=True):
            parameters = parameters.ljust(parameter.offset, b"\0")
            parameters += ctypes.string_at(address, parameter.size)
        kernel.launch(
            parameters,
            allocations=sorted((each.ctypes.data, each.nbytes, True) for each in memory),
            grid=(gx, gy, gz),
            block=(bx, by, bz),
            cluster=None,
            shared_bytes=shared_bytes & 0xFFFFFFFF,
        )

    def allocate(size):
        memory.append(np.empty(size, np.uint8))
        return memory[-1].ctypes.data

    nothing = CFUNCTYPE(c_void_p)(lambda: 0)
    runtime = {
        "ModuleLoadJIT": CFUNCTYPE(None, c_char_p)(load),
        "ModuleGetFunction": CFUNCTYPE(None, c_void_p, c_char_p)(find),
        "TensorMapEncodeTiledMemref": CFUNCTYPE(c_int64, *[c_int64] * 8)(encode),
        "LaunchKernel": CFUNCTYPE(None, *[c_int64] * 10)(launch),
        **dict.fromkeys(("StreamCreate", "StreamSynchronize", "StreamDestroy"), nothing),
        "MemAlloc": CFUNCTYPE(c_int64, c_int64)(allocate),
        "Memcpy": CFUNCTYPE(c_void_p, *[c_int64] * 3)(ctypes.memmove),
        **dict.fromkeys(("MemFree", "ModuleUnload"), nothing),
    }
    with ir.Context():
        engine = ExecutionEngine(ir.Module.parse(text))
    for symbol, function in runtime.items():
        engine.raw_register_runtime(f"mgpu{symbol}", ctypes.cast(function, c_void_p))
    engine.initialize()
    descriptors = (get_ranked_memref_descriptor(each) for each in arrays)
    engine.invoke(name, *(ctypes.pointer(ctypes.pointer(each)) for each in descriptors))
    del engine
    return [parameter.size for parameter in loaded["kernel"].parameters]


@pytest.mark.parametrize(("bare", "parameters"), [(0, 5), (1, 1)])
def test_libdevice_and_calling_conventions(lower, bare, parameters):
    done = lower(EXP, f"cubin-format=isa kernel-bare-ptr-calling-convention={bare}")
    x = np.random.default_rng(0).random(32, np.float32)
    expected = np.exp(x)
    assert run(done.stdout, "exp", x) == [8] * parameters
    np.testing.assert_allclose(x, expected, rtol=1e-6)


def test_synchronous_memory_ops(lower):
    buffer = "memref<32xf32>"
    source = EXP.replace("%x[", "%copy[").replace(
        "  gpu.launch",
        f"%copy = gpu.alloc() : {buffer}\ngpu.memcpy %copy, %x : {buffer}, {buffer}\ngpu.launch",
    )
    source = source.replace(
        "  return",
        f"gpu.memcpy %x, %copy : {buffer}, {buffer}\ngpu.dealloc %copy : {buffer}\nreturn",
    )
    x = np.random.default_rng(0).random(32, np.float32)
    expected = np.exp(x)
    run(lower(source, "cubin-format=isa").stdout, "exp", x)
    np.testing.assert_allclose(x, expected, rtol=1e-6)


def test_a_gemm_takes_its_tensor_maps_by_address(lower):
    source = (EXAMPLES / "hopper_gemm.mlir").read_text()
    source = re.sub(
        r"(@gemm\(.*?\)) \{", r"\1 attributes {llvm.emit_c_interface} {", source, flags=re.S
    )
    done = lower(source, "cubin-chip=sm_90a cubin-features=+ptx80 opt-level=3 cubin-format=isa")
    random = np.random.default_rng(0)
    a, b = (random.integers(-3, 4, shape).astype(np.float16) for shape in ((136, 72), (72, 264)))
    c = np.zeros((136, 264), np.float16)
    assert max(run(done.stdout, "gemm", a, b, c)) == 8
    assert np.array_equal(c, a @ b)


@pytest.mark.parametrize(
    ("options", "start"),
    [
        ("", r'"P\EDU\BA'),
        ("cubin-format=bin", r'bin = "\7FELF'),
        ("cubin-format=llvm", r'offload = "BC\C0\DE'),
    ],
)
@pytest.mark.parametrize("chip", ["sm_70", "sm_80"])
def test_formats(lower, chip, options, start):
    done = lower(EXP, f"cubin-chip={chip} {options}")
    assert start in done.stdout
    is_for_turing = (chip, options) == ("sm_70", "cubin-format=bin")
    assert ("this cubin is for sm_75" in done.stderr) == is_for_turing


@pytest.mark.parametrize("chip", ARCHITECTURES)
def test_every_chip(lower, chip):
    assert lower(EXP, f"cubin-chip={chip}").returncode == 0
    x = np.random.default_rng(0).random(32, np.float32)
    expected = np.exp(x)
    run(lower(EXP, f"cubin-chip={chip} cubin-format=isa").stdout, "exp", x)
    np.testing.assert_allclose(x, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (EXP, "cubin-format=elf", "must be llvm, isa, bin or fatbin"),
        (EXP, "index-bitwidth=32", "addresses have 64 bits"),
        (EXP, "opt-level=4", "must be 0 to 3"),
        (EXP, "cubin-chip=sm_50", "unknown architecture 'sm_50'"),
        (EXP, "ptxas-cmd-options=--no-such-flag", "ptxas failed"),
        (EXP.replace("32xf32", "?xf32"), "kernel-bare-ptr-calling-convention", "no sizes"),
    ],
)
def test_refusals(lower, source, options, message):
    done = lower(source, options)
    assert done.returncode == 1
    assert message in done.stderr
