"""Checks on a GPU what calls assume of the driver, PyTorch, CuPy and JAX.

    python benchmarks/gpu_probes.py [NAME ...]

The probes run side by side, each in a process of its own. The exit status is 0 if all passed.
"""

import gc
import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import ml_dtypes
import mlir_nvgpu as nv
import numpy as np
from mlir_nvgpu import lang as nl

SECONDS = 36
PROBES: dict[str, Callable[[], None]] = {}


def probe(function: Callable[[], None]) -> None:
    PROBES[function.__name__] = function


@nl.kernel
def add(x: Any, out: Any, *, step: int = 1) -> None:
    with nl.grid(nl.cdiv(len(x), 1024)) as block:
        part = nl.span(block * 1024, 1024)
        out[part] = x[part] + step


@nl.kernel
def doubled(x: Any) -> Any:
    out = nl.empty(x.shape, x.dtype)
    with nl.grid(nl.cdiv(len(x), 1024)) as block:
        part = nl.span(block * 1024, 1024)
        out[part] = x[part] + x[part]
    return out


class Foreign:
    """An array of a library that is not known here, such as Numba."""

    def __init__(self, tensor: Any, stream: int = 1) -> None:
        self.tensor = tensor
        self.__cuda_array_interface__ = {**tensor.__cuda_array_interface__, "stream": stream}


def host_ints(*shape: int) -> Any:
    """Small whole numbers, whose products and sums are exact."""
    return np.random.default_rng().integers(-2, 3, shape).astype(np.float16)


def ints(*shape: int) -> Any:
    import torch

    return torch.randint(-2, 3, shape, device="cuda").half()


def product(a: Any, b: Any) -> Any:
    return nv.ops.matmul(a, b, dtype=np.float32)


def is_product(c: Any, a: Any, b: Any) -> bool:
    return bool((c.double() == a.double() @ b.double()).all())


def refuses(words: str, function: Callable[..., Any], *arguments: Any) -> bool:
    try:
        function(*arguments)
    except (ValueError, RuntimeError) as error:
        if words not in str(error):
            raise
        return True
    return False


@probe
def fork_after_compile() -> None:
    x, a = np.ones(2048, np.float32), host_ints(64, 64)
    assert doubled.compile(x).device.name == nv.ops.matmul.compile(a, a).device.name == "cuda"

    def in_child(function: Callable[[], bool]) -> bool:
        if child := os.fork():
            return os.waitpid(child, 0)[1] == 0
        try:
            os._exit(not function())
        except Exception as error:
            print(repr(error), flush=True)
            os._exit(1)

    assert in_child(lambda: (doubled(x) == 2).all() and (product(a, a) == a @ a).all())
    doubled(x)
    assert in_child(partial(refuses, "fork", add.options(device="cuda"), x, x))


@probe
def tensor_maps() -> None:
    """Calls in full, replays that encode their maps again, and those that move them."""
    sizes = [(520 + 8 * step, 256 + 8 * step) for step in range(40)] + [(520, 256)] * 8
    pairs = [(ints(m, k), ints(k, 512)) for m, k in sizes]
    results = [product(*pair) for pair in pairs]
    assert all(is_product(c, *pair) for c, pair in zip(results, pairs, strict=True))


@probe
def torch_autograd() -> None:
    import torch
    from torch.autograd import forward_ad
    from torch.fx.experimental.proxy_tensor import make_fx

    x, out = torch.ones(2, 4096, device="cuda")
    for _ in range(4):  # The last are replays.
        before = out._version
        add(x, out)
        doubled(x)
        assert out._version > before
    assert refuses("no backward pass", doubled(x.clone().requires_grad_()).sum().backward)
    with forward_ad.dual_level():
        assert refuses("tangent", doubled, forward_ad.make_dual(x.clone(), x.clone()))
    assert refuses("tracing", make_fx(lambda x: doubled(x)), x)
    a, b = ints(64, 64), ints(64, 64)
    for _ in range(4):
        nv.ops.matmul(a, a)
    assert is_product(make_fx(lambda a: nv.ops.matmul(a, a))(a)(b), b, b)


@probe
def graph_with_temporaries() -> None:
    import torch

    operands = [(ints(67, 131), ints(131, 259)), (ints(16, 8192), ints(8192, 256))]
    assert all(is_product(product(*each), *each) for each in operands)
    # Four times, so that calls in full and replays are both captured.
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        results = [(product(a.clone(), b), a, b) for a, b in operands * 4]
    for _ in range(3):
        for a, _ in operands:
            a.copy_(ints(*a.shape))
        graph.replay()
        assert all(is_product(*each) for each in results)


@probe
def graph_with_async_allocator() -> None:
    os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "backend:cudaMallocAsync"
    PROBES["graph_with_temporaries"]()


@probe
def graph_while_result_dies() -> None:
    import torch

    x = torch.ones(4096, device="cuda")
    held = [doubled(Foreign(x))]
    assert torch.from_dlpack(held[0]).sum() == torch.as_tensor(held[0], device="cuda").sum() == 8192
    gc.collect()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = x + 1
        held.clear()
        assert refuses("graph", doubled, Foreign(x, torch.cuda.current_stream().cuda_stream))
        y = y + 1
    graph.replay()
    assert y[0] == 3


@probe
def code_of_side_streams() -> None:
    """What was only replayed there is unloaded, and what a graph has captured is not."""
    import torch
    from cuda.bindings import driver
    from mlir_nvgpu.devices.cuda import modules

    unloaded, unload = [], driver.cuModuleUnload

    def count(module: Any) -> Any:
        unloaded.append(module)
        return unload(module)

    driver.cuModuleUnload, modules._UNLOADED_TOGETHER = count, 1
    x, stream = torch.zeros(4096, device="cuda"), torch.cuda.Stream()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    for turn in range(4):
        kernel = nl.kernel(add.__kernel_function__)
        with torch.cuda.stream(stream):
            for _ in range(3):
                kernel(x, x)
        if turn == 0:
            with torch.cuda.graph(graph, stream=stream):
                kernel(x, x)
        del kernel
        gc.collect()
    torch.cuda.synchronize()
    graph.replay()
    assert (len(unloaded), x[0]) == (2, 13), (unloaded, x[0])


@probe
def cupy_streams_and_pool() -> None:
    import cupy as cp

    a, b = host_ints(200, 131), host_ints(131, 264)  # A is repacked.
    exact = a.astype(np.float32) @ b.astype(np.float32)
    source, right, ballast = cp.asarray(a), cp.asarray(b), cp.empty(1 << 28, np.uint8)
    cp.cuda.Device().synchronize()
    sizes, allocate = [], cp.get_default_memory_pool().malloc

    def count(size: int) -> Any:
        sizes.append(size)
        return allocate(size)

    cp.cuda.set_allocator(count)
    for stream in (cp.cuda.Stream.ptds, cp.cuda.Stream(non_blocking=True)):
        with stream:
            for _ in range(4):
                left = cp.zeros(a.shape, a.dtype)
                for _ in range(20):
                    ballast.data.memset_async(0, ballast.size, stream)
                left.data.copy_from_device_async(source.data, source.nbytes, stream)
                sizes.clear()
                c = product(left, right)
                assert len(sizes) > 1 and np.array_equal(c.get(), exact)
    with stream:
        stream.begin_capture()
        sizes.clear()
        c = product(left, right)
        graph = stream.end_capture()
        assert len(sizes) == 1, "the graph's temporary came from CuPy's pool"
        graph.launch(stream)
        assert np.array_equal(c.get(), exact)


@probe
def jax_in_and_out() -> None:
    import jax
    import jax.numpy as jnp

    x = jnp.asarray(np.ones(1 << 22, np.float32))
    slow = jax.jit(lambda x: jax.lax.fori_loop(0, 1000, lambda _, x: x + 1, x))
    doubled(x)
    result = doubled(slow(x))
    assert isinstance(result, jax.Array) and (np.asarray(result) == 2002).all()
    assert refuses("immutable", add, x, result)
    half = jnp.asarray(np.ones((64, 64), ml_dtypes.bfloat16))
    square = nv.ops.matmul(half, half)
    assert square.dtype == half.dtype and (np.asarray(square) == 64).all()
    assert doubled(jnp.asarray(np.ones(0, np.float32))).shape == (0,)


@probe
def jax_result_lifetime() -> None:
    import jax
    import jax.numpy as jnp

    ones, fives = (jnp.asarray(np.full(1 << 22, n, np.float32)) for n in (1, 5))
    slow = jax.jit(lambda x: jax.lax.fori_loop(0, 1000, lambda _, y: y + x, x))
    kept = [jnp.asarray(doubled(each)) for each in (ones, Foreign(ones))]
    for _ in range(3):
        pending = slow(doubled(ones))  # JAX still reads the result that is dropped here.
        gc.collect()
        others = [doubled(fives) for _ in range(4)]
        assert (np.asarray(pending) == 2002).all() and (np.asarray(others[-1]) == 10).all()
    assert all((np.asarray(each) == 2).all() for each in kept)


@probe
def memory_held_by_torch() -> None:
    """It takes all of the GPU's memory, so it waits for its input to end, and so the others."""
    import torch

    a, b = ints(8192, 8191), ints(8191, 256)  # A is repacked into 128 MiB.
    small = ints(256, 8191)
    assert is_product(product(small, b), small, b) and nv.ops.matmul.compile(a, b).cubin
    sys.stdin.read()
    torch.empty(torch.cuda.mem_get_info()[0] - (100 << 20), dtype=torch.uint8, device="cuda")
    results = [product(a, b) for _ in range(4)]
    assert is_product(results[0], a, b) and is_product(results[-1], a, b)


def run_all(names: list[str]) -> bool:
    start, runs = time.monotonic(), []
    for name in sorted(names, key=list(PROBES).index):
        log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        command = [sys.executable, __file__, "--here", name]
        runs.append(
            (name, log, subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log))
        )
    for number, (name, log, process) in enumerate(runs, 1):
        # The last one starts its work only now, and so has some time of its own.
        limit = SECONDS - 5 * (number < len(runs)) - (time.monotonic() - start)
        try:
            process.communicate(timeout=max(limit, 0.1))
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
            print("timed out", file=log)
        verdict = "FAIL" if process.returncode else "PASS"
        print(f"{verdict} {name} [{time.monotonic() - start:.1f} s]", flush=True)
        if process.returncode:
            log.seek(0)
            print(*(f"    {line}" for line in log.readlines()[-16:]), sep="", flush=True)
    return not any(process.returncode for _, _, process in runs)


def main() -> None:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    logging.getLogger("mlir_nvgpu").setLevel(logging.ERROR)
    match sys.argv[1:]:
        case ["--here", name]:
            PROBES[name]()
        case names if PROBES.keys() >= set(names):
            sys.exit(not run_all(names or list(PROBES)))
        case _:
            sys.exit(f"{__doc__}\nThe probes are: {', '.join(PROBES)}")


if __name__ == "__main__":
    main()
