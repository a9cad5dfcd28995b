"""Kernel files as people save them, kernels that are too large, threads, and long runs."""

import gc
import importlib.util
import weakref
from concurrent.futures import ThreadPoolExecutor
from textwrap import indent

import mlir_nvgpu as nv
import numpy as np
import pytest
from mlir_nvgpu import lang as nl
from mlir_nvgpu.lang import limits

HEAD = """import itertools
from mlir_nvgpu import lang as nl

def deep(value, levels):
    return deep(value + 1, levels - 1) if levels else value

@nl.kernel(device="emulator")
def kernel(x):
    with nl.grid(1):
"""


def load(path, body, encode=str.encode):
    path.write_bytes(encode(HEAD + indent(body, " " * 8)))
    spec = importlib.util.spec_from_file_location("saved", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.kernel


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: f"# coding: gb18030\n{text}".encode("gb18030"),
    ],
)
def test_files_as_people_save_them(tmp_path, encode):
    body = 'größe = x[0]  # 大小\nassert größe < 9, "zu groß"\nx[1] = größe + 1'
    kernel, x = load(tmp_path / "my kérnel.py", body, encode), np.array([4, 0])
    kernel(x)
    assert x[1] == 5 and kernel.compile(x).cubin
    with pytest.raises(nv.KernelError, match=r"my kérnel\.py:1\d: .*zu groß"):
        kernel(x + 9)


def chain(count):
    arms = "".join(f"elif value == {n}:\n    x[1] = {n}\n" for n in range(count))
    return f"value = x[0]\nif value < 0:\n    pass\n{arms}"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (chain(120), 119),
        ("x[1] = deep(x[0], 60)", 179),
        ("n = 0\nfor i in range(300):\n for j in range(300):\n  n += j\nx[1] = n", 300 * 44850),
    ],
    ids=["branches", "calls", "loops on constants"],
)
def test_a_kernel_near_the_limits_runs(tmp_path, body, expected):
    load(tmp_path / "large.py", body)(x := np.array([119, 0]))
    assert x[1] == expected


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (chain(130), limits.NESTING),
        ("x[1] = deep(x[0], 64)", limits.CALLS),
        ("nl.unrolled(range(10**12))", limits.UNROLLED),
        ("for i in itertools.count():\n x[i] = 1", limits.OPS),
        ("[i for i in itertools.count()]", limits.STEPS),
        ("x[1] = " + " + ".join(["1"] * 1000), "nest deeper here than Python's stack allows"),
    ],
    ids=["branches", "calls", "unrolled", "operations", "steps", "stack"],
)
def test_a_kernel_past_a_limit_is_refused(tmp_path, body, message):
    with pytest.raises(nv.CompileError, match=r"large\.py:\d+") as refusal:
        load(tmp_path / "large.py", body)(np.zeros(2))
    assert str(message) in str(refusal.value)


def add(x, *, step):
    with nl.grid(1):
        x[:8] += step


def test_threads_compile_and_launch_one_kernel():
    kernel = nl.kernel(device="emulator")(add)

    def work(number):
        kernel(x := np.arange(8) * number, step=number % 5)
        return x

    with ThreadPoolExecutor(8) as pool:
        for number, x in enumerate(pool.map(work, range(40))):
            np.testing.assert_array_equal(x, np.arange(8) * number + number % 5)


def test_nothing_keeps_arrays_or_a_kernel_that_is_gone():
    kernel, x = nl.kernel(device="emulator")(add), np.zeros(8)
    kernel(x, step=1)
    array, compiled = weakref.ref(x), weakref.ref(kernel.compile(x, step=1))
    del x
    assert array() is None
    del kernel
    gc.collect()
    assert compiled() is None
