"""`nvgpu-run` reads its arguments from .npy files, and writes only those named as outputs."""

import os
import resource
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from mlir_nvgpu.cli.outputs import write_files

PROGRAM = """
!in = memref<?x?xELEMENT, strided<[1, ?]>>
!out = memref<?x?xELEMENT>
func.func @copy(%from: !in, %to: !out, %succeeds: i1) -> (!out, i1) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = memref.dim %from, %c0 : !in
  %n = memref.dim %from, %c1 : !in
  %new = memref.alloc(%m, %n) : !out
  memref.copy %from, %to : !in to !out
  memref.copy %from, %new : !in to !out
  cf.assert %succeeds, "as asked"
  return %new, %succeeds : !out, i1
}
"""
SCALARS = """
func.func @main(%a: f64, %b: i32, %c: bf16, %d: memref<f32>, %e: memref<f32>) -> (f64, i32, f32) {
  %wide = arith.extf %c : bf16 to f32
  memref.store %wide, %d[] : memref<f32>
  %alias = memref.load %e[] : memref<f32>
  return %a, %b, %alias : f64, i32, f32
}
"""
VALUES = np.random.default_rng(0).standard_normal((3, 5)).astype(np.float32)


@pytest.fixture
def copy(call):
    Path("copy.mlir").write_text(PROGRAM.replace("ELEMENT", "f32"))
    np.save("from.npy", VALUES)
    np.save("to.npy", np.zeros_like(VALUES))
    return partial(call, "run", "copy.mlir", "--device=emulator")


def files():
    return {path: path.read_bytes() for path in Path().iterdir()}


def test_only_outputs_are_written(copy):
    os.symlink("to.npy", "link.npy")
    os.chmod("to.npy", 0o640)
    before = os.stat("from.npy")
    output, errors = copy("from.npy", "-o", "new.npy", "link.npy=to.npy", "true")
    assert (output, errors) == ("True\n", "nvgpu-run: wrote link.npy, new.npy\n")
    assert (np.load("to.npy") == VALUES).all() and (np.load("new.npy") == VALUES).all()
    assert os.path.islink("link.npy") and os.stat("to.npy").st_mode & 0o777 == 0o640
    assert os.stat("from.npy").st_ino == before.st_ino
    assert copy("from.npy", "to.npy", 1) == (f"{VALUES} True\n", "")


def test_an_output_starts_as_another_file_which_stays(copy):
    before = files()
    assert copy("from.npy", "/dev/null=to.npy", 1).err == ""
    assert files() == before
    copy("from.npy", "lr=1.npy=to.npy", 1)
    assert files().items() > before.items() and (np.load("lr=1.npy") == VALUES).all()
    assert copy("lr=1.npy", "new.npy=to.npy", 1).err.endswith("new.npy\n")


@pytest.mark.parametrize(
    ("element", "dtype"),
    [
        ("f32", ">f4"),
        ("i8", np.uint8),
        ("bf16", ml_dtypes.bfloat16),
        ("f8E4M3FN", ml_dtypes.float8_e4m3fn),
        ("f8E5M2", ml_dtypes.float8_e5m2),
    ],
)
def test_elements_as_numpy_saves_them(copy, element, dtype):
    Path("copy.mlir").write_text(PROGRAM.replace("ELEMENT", element))
    values = abs(VALUES * 9).astype(dtype)
    np.save("from.npy", values)
    copy("from.npy", "made.npy=zeros:3x5", 1)
    assert (np.load("made.npy").view(values.dtype.newbyteorder("=")) == values).all()


def test_scalars_and_a_file_that_is_named_twice(call):
    Path("scalars.mlir").write_text(SCALARS)
    np.save("c.npy", ml_dtypes.bfloat16(1.5))
    words = "-1e-3", "-0x10", "c.npy", "d.npy=zeros", "./d.npy"
    assert call("run", "scalars.mlir", *words).out == "-0.001 -16 1.5\n"
    assert np.load("d.npy") == 1.5


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("from.npy to.npy 0 -o new.npy", "assertion failed: as asked"),
        ("from.npy to.npy", "takes 3 arguments, not 2"),
        ("from.npy to.npy 0.5", "argument 2 of copy, 0.5: expected a value of i1"),
        ("from.npy gone.npy 1", "gone.npy: No such file"),
        ("from.npy new.npy=zeros 1", "give the sizes of memref"),
        ("from.npy copy.mlir 1", "copy.mlir: it is not a .npy file"),
        ("from.npy doubles.npy 1", "it holds float64, but .* needs numpy.float32"),
        ("from.npy row.npy 1", "argument 1 of copy, row.npy: .* does not take the shape"),
        ("from.npy objects.npy 1", "Object arrays cannot be loaded"),
        ("from.npy to.npy 1 -o a.npy -o b.npy", "returns 1 array"),
        ("from.npy to.npy 1", "changed to.npy, which is only an input.* OUT.npy=to.npy"),
        ("from.npy from.npy=to.npy 1", "the file is an earlier argument too"),
        ("from.npy to.npy=to.npy 1 -o to.npy", "two arrays would be written to to.npy"),
        ("from.npy to.npy 1 -o gone/new.npy", "gone/new.npy: No such file"),
        ("from.npy to.npy=to.npy 1 -o /dev/full", "/dev/full: No space left"),
    ],
)
def test_a_failure_leaves_every_file_as_it_was(copy, words, message):
    np.save("doubles.npy", np.zeros((3, 5)))
    np.save("row.npy", VALUES[0])
    np.save("objects.npy", np.array([{}]))
    before = files()
    with pytest.raises(SystemExit, match=message):
        copy(*words.split())
    assert files() == before


def test_a_write_that_fails_half_way(copy):
    before, limits = files(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (150, limits[1]))
    try:
        with pytest.raises(OSError, match=r"File too large: 'to\.npy'"):
            write_files({"from.npy": bytes(100), "to.npy": bytes(200)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert files() == before
