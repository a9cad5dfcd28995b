"""Host functions that run as native code, and the runtime that they call."""

import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import mlir_nvgpu as nv
import numpy as np
import pytest


def compiled(source):
    return nv.compile(source, device="emulator")


def test_vector_print(capsys):
    compiled("""
    func.func @main() {
      %halves = arith.constant dense<[1.5, 0.1]> : vector<2xf16>
      %brains = arith.constant dense<[0.1, -2.0]> : vector<2xbf16>
      %large = arith.constant 1234567.0 : f64
      %negative = arith.constant -3 : i32
      vector.print %halves : vector<2xf16>
      vector.print %brains : vector<2xbf16>
      vector.print str "value: "
      vector.print %large : f64
      vector.print %negative : i32
      return
    }""")["main"]()
    expected = "( 1.5, 0.0999756 )\n( 0.100098, -2 )\nvalue: 1.23457e+06\n-3\n"
    assert capsys.readouterr().out == expected


@pytest.mark.parametrize("attributes", ["", "attributes {llvm.emit_c_interface}"])
@pytest.mark.parametrize(
    ("array", "layout", "data"),
    [
        (np.array(7, np.int32), "rank = 0 offset = 0 sizes = [] strides = []", "[7]"),
        (
            np.arange(6, dtype=np.int32)[::-2],
            "rank = 1 offset = 0 sizes = [3] strides = [-2]",
            "[5,  3,  1]",
        ),
        (
            np.arange(8, dtype=np.int32).reshape(2, 2, 2),
            "rank = 3 offset = 0 sizes = [2, 2, 2] strides = [4, 2, 1]",
            "[[[0,    1], \n  [2,    3]], \n [[4,    5], \n  [6,    7]]]",
        ),
    ],
)
def test_print_memref(capsys, attributes, array, layout, data):
    compiled(f"""
    func.func private @printMemrefI32(memref<*xi32>) {attributes}
    func.func @show(%a: memref<*xi32>) {{
      call @printMemrefI32(%a) : (memref<*xi32>) -> ()
      return
    }}""")["show"](array)
    printed = re.sub("0x[0-9a-f]+", "0x", capsys.readouterr().out)
    assert printed == f"Unranked Memref base@ = 0x {layout} data = \n{data}\n"


COPY = """
!strided = memref<?x?xf16, strided<[?, ?], offset: ?>>
func.func @copy(%source: !strided, %target: !strided) {
  memref.copy %source, %target : !strided to !strided
  return
}"""


def test_strided_copy():
    source, target = np.arange(6, dtype=np.float16).reshape(2, 3), np.zeros((3, 4), np.float16)
    compiled(COPY)["copy"](source.T, target[:, ::2])
    np.testing.assert_array_equal(target, [[0, 0, 3, 0], [1, 0, 4, 0], [2, 0, 5, 0]])


def test_host_code_cannot_change_a_read_only_array():
    target = np.frombuffer(bytes(8), np.float16).reshape(2, 2)
    with pytest.raises(ValueError, match="read-only"):
        compiled(COPY)["copy"](np.ones((2, 2), np.float16), target)
    assert not target.any()


COUNT_DOWN = """
func.func @check(%n: index) {
  %c0 = arith.constant 0 : index
  %positive = arith.cmpi sgt, %n, %c0 : index
  cf.assert %positive, "ran out"
  return
}
func.func @count_down(%from: index, %steps: index, %last: memref<index>) -> index {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %steps step %c1 {
    %n = arith.subi %from, %i : index
    func.call @check(%n) : (index) -> ()
    memref.store %n, %last[] : memref<index>
    vector.print str ""
  }
  %result = memref.load %last[] : memref<index>
  return %result : index
}"""


def test_failure_unwinds_and_the_program_can_run_again():
    count_down = compiled(COUNT_DOWN)["count_down"]
    last = np.zeros((), np.int64)
    with pytest.raises(nv.KernelError, match="ran out"):
        count_down(3, 2**62, last)
    assert count_down(9, 4, last) == last == 6


def test_ctrl_c_stops_host_code():
    count_down = compiled(COUNT_DOWN)["count_down"]
    for _ in range(10):
        timer = threading.Timer(0.02, signal.raise_signal, [signal.SIGINT])
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            count_down(2**20, 2**20, np.zeros((), np.int64))
        timer.join()


def test_threads_keep_their_failures_apart():
    count_down = compiled(COUNT_DOWN)["count_down"]
    with ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(count_down, n, 300, np.zeros((), np.int64)) for n in (200, 400) * 4]
    assert all(isinstance(call.exception(), nv.KernelError) for call in calls[::2])
    assert [call.result() for call in calls[1::2]] == [101] * 4


def test_c_library_is_linked():
    program = compiled("""
    func.func private @cbrt(f64) -> f64
    func.func private @never_called()
    func.func @root(%x: f64) -> f64 {
      %root = call @cbrt(%x) : (f64) -> f64
      return %root : f64
    }""")
    assert program["root"](64) == pytest.approx(4)


def test_operations_that_the_cpu_lacks():
    program = compiled("""
    func.func @f(%x: f64, %n: i32) -> (f64, f16, bf16) {
      %power = math.fpowi %x, %n : f64, i32
      %half = arith.truncf %x : f64 to f16
      %brain = arith.truncf %x : f64 to bf16
      return %power, %half, %brain : f64, f16, bf16
    }""")
    assert program["f"](0.1, 2) == (0.1 * 0.1, 0.0999755859375, 0.10009765625)


@pytest.mark.parametrize(
    ("name", "words"),
    [("missing", "@missing is called, but neither"), ("printMemrefF32", "the runtime defines it")],
)
def test_function_that_cannot_be_linked(name, words):
    with pytest.raises(nv.CompileError, match=f"<source>:1:1: error: .*{words}"):
        compiled(f"""func.func private @{name}()
                     func.func @main() {{
                       call @{name}() : () -> ()
                       return
                     }}""")


def test_bad_allocations_are_raised():
    program = compiled("""
    func.func private @printMemrefI8(memref<*xi8>)
    func.func @free_twice(%n: index) {
      %memory = memref.alloc(%n) : memref<?xi8>
      %any = memref.cast %memory : memref<?xi8> to memref<*xi8>
      call @printMemrefI8(%any) : (memref<*xi8>) -> ()
      memref.dealloc %memory : memref<?xi8>
      memref.dealloc %memory : memref<?xi8>
      return
    }""")
    with pytest.raises(nv.KernelError, match="freed twice"):
        program["free_twice"](4)
    with pytest.raises(MemoryError):
        program["free_twice"](2**60)
