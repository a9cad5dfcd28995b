// RUN: nvgpu-opt %s --nvgpu-require-separate-buffers --mlir-print-local-scope | filecheck %s

!sums = tensor<64x64xf32>
!out = memref<64x64xf32>
// CHECK-LABEL: @copy
// CHECK-SAME: nvgpu.
func.func @copy(%a: !out, %b: !out) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %threads = arith.constant 128 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) {
    %x = nvgpu.tile.load %a[%c0, %c0] : !out -> !sums
    nvgpu.tile.store %x, %b[%c0, %c0] : !sums to !out
    gpu.terminator
  }
  return
}
