SUM_OF_THREAD_IDS = """
func.func @main() -> i32 {
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %zero = arith.constant 0 : i32
  %sum = gpu.alloc host_shared () : memref<i32>
  memref.store %zero, %sum[] : memref<i32>
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%x, %y, %z) in (%sx = %c64, %sy = %c1, %sz = %c1) {
    %id = arith.index_cast %x : index to i32
    %before = memref.atomic_rmw addi %id, %sum[] : (i32, memref<i32>) -> i32
    gpu.terminator
  }
  %result = memref.load %sum[] : memref<i32>
  return %result : i32
}
"""


def test_the_demo_agrees_with_numpy(run, examples):
    assert "wgmma.mma_async" in run("python", examples / "bias_relu.py")


def test_nvgpu_compile_finds_nvidias_tools(run, examples):
    script = examples / "bias_relu.py"
    payload = script.with_suffix(".mlir")
    assert "HGMMA" in run("nvgpu-compile", payload, "--schedule", script, "--emit", "sass")


def test_nvgpu_run_runs_host_code_and_a_kernel(run, tmp_path):
    (tmp_path / "sum.mlir").write_text(SUM_OF_THREAD_IDS)
    assert run("nvgpu-run", "sum.mlir", JITDUMPDIR=".").split() == [str(sum(range(64)))]
    assert [file.name for file in tmp_path.iterdir()] == ["sum.mlir"]  # and no dump for perf


def test_nvgpu_opt_finds_its_library_and_ptxas(run, tmp_path):
    (tmp_path / "sum.mlir").write_text(SUM_OF_THREAD_IDS)
    lowered = run("nvgpu-opt", "sum.mlir", "--gpu-lower-to-nvvm-pipeline=cubin-format=bin")
    assert r"\7FELF" in lowered


def test_nvgpu_opt_is_native_even_in_a_repaired_wheel(run):
    assert run("sh", "-c", 'head -c 4 "$(command -v nvgpu-opt)"') == "\x7fELF"
