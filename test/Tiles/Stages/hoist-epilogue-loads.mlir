// RUN: nvgpu-opt %s --nvgpu-hoist-epilogue-loads --mlir-print-local-scope | filecheck %s

!sums = tensor<64x64xf32>
!tile = !nvgpu.shared_tile<64x64xf16>
!in = memref<64x64xf16>
!out = memref<64x64xf32>
!ring = !nvgpu.ring<2, tma, [<64x64xf16>]>
// CHECK-LABEL: @bias
// CHECK: nvgpu.tile.load
// CHECK: scf.for
// CHECK-NOT: nvgpu.tile.load
func.func @bias(%a: !in, %b: memref<64xf32>, %out: !out, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %threads = arith.constant 128 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) {
    %ring = nvgpu.ring.create : !ring
    %zeros = arith.constant dense<0.0> : !sums
    nvgpu.ring.fill %ring from %a at (%c0, %c0) dims [0, 1] : !ring from !in
    %sums = scf.for %i = %c0 to %n step %n iter_args(%c = %zeros) -> !sums {
      %x = nvgpu.ring.wait %ring : !ring
      nvgpu.ring.fill %ring from %a at (%c0, %c0) dims [0, 1] : !ring from !in
      %next = nvgpu.tile.dot wgmma %x, %x, %c : !tile, !tile, !sums
      nvgpu.ring.release %ring : !ring
      scf.yield %next : !sums
    }
    %bias = nvgpu.tile.load %b[%c0] dims [-1, 0] : memref<64xf32> -> tensor<1x64xf32>
    %biases = nvgpu.tile.broadcast %bias : tensor<1x64xf32> -> !sums
    %result = arith.addf %sums, %biases : !sums
    nvgpu.tile.store %result, %out[%c0, %c0] : !sums to !out
    gpu.terminator
  }
  return
}
