"""Arguments, and the caches in memory and on disk."""

import importlib
import os
import subprocess
import sys
import types

import mlir_nvgpu as nv
import numpy as np
import pytest
from mlir_nvgpu import lang as nl
from mlir_nvgpu.compiler import pipeline


@nl.kernel(device="emulator")
def axpy(a: float, x: nl.Vector[np.float32], y: nl.Vector, shift: np.int8 = 0, *, width=64):
    with nl.grid(nl.cdiv(len(x), width)) as block:
        part = nl.span(block * width, width)
        y[part] += a * x[part] + shift


X = np.arange(100, dtype=np.float32)


class Exporter:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_arguments_go_by_position_or_name_and_through_dlpack():
    y = np.zeros(100)
    axpy(2, Exporter(X), Exporter(y))
    axpy(y=y, x=X, a=0.5, shift=-3, width=32)
    np.testing.assert_array_equal(y, 2.5 * X - 3)


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        (
            (1, X.astype("f2"), X),
            {},
            TypeError,
            "x of axpy: expected an array of float32, not float16",
        ),
        ((1, X, X[None]), {}, ValueError, r"y of axpy: .* ndim 1, not of shape \(1, 100\)"),
        ((1, X, X.astype("c8")), {}, TypeError, "y of axpy: kernels have no complex64 values"),
        ((1, X, X.astype(">f4")), {}, TypeError, "y of axpy: .* other byte order"),
        ((1, X, np.zeros(9, "f4,i1")["f0"]), {}, ValueError, "y of axpy: .*not whole elements"),
        ((1, X, [1.0]), {}, TypeError, "y of axpy: expected a NumPy array"),
        ((X, X, X), {}, TypeError, "a of axpy: expected float, not ndarray"),
        ((1, X, X, 1.5), {}, TypeError, "shift of axpy: expected int8, not float"),
        ((1, X, X, 200), {}, ValueError, "shift of axpy: 200 does not fit in int8"),
        ((1, X), {}, TypeError, "axpy: missing a required argument: 'y'"),
        ((1, X, X), {"height": 2}, TypeError, "unexpected keyword argument 'height'"),
        ((1, X, X), {"width": {}}, TypeError, "width of axpy: a constant must be hashable"),
    ],
)
def test_a_wrong_argument_is_named(arguments, options, error, message):
    with pytest.raises(error, match=message):
        axpy(*arguments, **options)


def test_a_wrong_annotation_or_target_is_refused():
    with pytest.raises(nv.CompileError, match="constants go after"):

        @nl.kernel
        def named(name: str):
            pass

    with pytest.raises(nv.CompileError, match="unknown arch 'sm_1'"):
        axpy.options(arch="sm_1")(1, X, X)


def test_calls_of_one_kind_share_their_code():
    compiled = axpy.compile(1, X, X)
    assert axpy.compile(2.5, X[:40], X[4:], 1) is compiled
    assert axpy.compile(1, X[::2], X) is not compiled
    assert axpy.compile(1, X, X, width=32) is not compiled


SCALE = 2
settings = types.ModuleType("settings")


def helper(value):
    return value * SCALE


def test_whatever_a_kernel_captured_is_watched(monkeypatch):
    offsets, table, sign = [1], np.array([0]), 1
    settings.bias = 0

    class Options:
        extra = 0

    @nl.kernel(device="emulator")
    def value(out, *, flag=0):
        with nl.grid(1):
            out[0] = sign * (helper(10) + offsets[0] + settings.bias + table[0] + Options.extra)
            out[1] = isinstance(flag, bool)

    def run(**constants):
        value(out := np.zeros(2, int), **constants)
        return out.tolist()

    assert (run(flag=1), run(flag=True), run()) == ([21, 0], [21, 1], [21, 0])
    monkeypatch.setitem(globals(), "SCALE", 3)
    assert run()[0] == 31
    offsets[0] = 2
    assert run()[0] == 32
    settings.bias = 100
    assert run()[0] == 132
    table[0] = 1000
    assert run()[0] == 1132
    Options.extra = 5
    assert run()[0] == 1137
    sign = -1
    assert run()[0] == -1137
    monkeypatch.setitem(globals(), "helper", lambda value: 0)
    assert run()[0] == -1107


def test_a_helper_that_is_edited_and_reloaded_is_read_again(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (file := tmp_path / "edited_helper.py").write_text("def value(n=1):\n    return 2 * n\n")
    module = importlib.import_module("edited_helper")

    @nl.kernel(device="emulator")
    def store(out):
        with nl.grid(1):
            out[0] = module.value()

    def run():
        store(out := np.zeros(1, int))
        return out[0]

    assert run() == 2
    file.write_text("def value(n=1):\n    return 30 * n\n")
    importlib.reload(module)
    assert run() == 30
    module.value.__defaults__ = (2,)  # as IPython's autoreload does
    assert run() == 60


def test_a_kernel_cannot_change_what_it_captured():
    seen = []

    @nl.kernel(device="emulator")
    def record(n: int):
        for _ in range(n):
            seen.append(1)

    with pytest.raises(nv.CompileError, match="changes an object that it captured"):
        record(3)


def test_the_disk_cache_skips_the_compiler_and_heals(tmp_path, monkeypatch):
    monkeypatch.setenv("MLIR_NVGPU_CACHE_DIR", str(tmp_path))
    runs, run_passes = [], pipeline.run_passes
    monkeypatch.setattr(pipeline, "run_passes", lambda *a: runs.append(a[1]) or run_passes(*a))

    def compiles(**options):
        runs.clear()
        nl.kernel(device="emulator", **options)(axpy.__wrapped__)(2, X, y := np.zeros(100))
        np.testing.assert_array_equal(y, 2 * X)
        return bool(runs)

    assert (compiles(), compiles(), compiles(arch="sm_80")) == (True, False, True)
    for entry in tmp_path.glob("*/*"):
        entry.write_bytes(entry.read_bytes()[:-9])
    assert (compiles(), compiles()) == (True, False)
    monkeypatch.setattr(pipeline, "_COMPILER_IDENTITY", "another build")
    assert compiles()


SCRIPT = """
import hashlib, numpy as np
from tutorial_3_layer_norm import layer_norm
from tutorial_5_attention import attention
x = np.zeros((1, 1, 64, 64), np.float16)
one = layer_norm.options(arch="sm_80").compile(x[0, 0], x[0, 0, 0], x[0, 0, 0], x[0, 0], 0.5, 1)
print(hashlib.sha256((one.ptx + attention.compile(x, x, x, x, head=64).ptx).encode()).hexdigest())
"""


def test_processes_agree_on_the_ptx_and_can_share_a_cache(tmp_path, pytestconfig):
    def start(seed, cache):
        environment = os.environ | {"PYTHONHASHSEED": seed, "MLIR_NVGPU_CACHE_DIR": cache}
        command, folder = [sys.executable, "-c", SCRIPT], pytestconfig.rootpath / "examples"
        return subprocess.Popen(command, env=environment, cwd=folder, stdout=subprocess.PIPE)

    processes = [start("1", ""), start("2", str(tmp_path)), start("3", str(tmp_path))]
    [digest] = {process.communicate()[0] for process in processes}
    assert len(digest.strip()) == 64
