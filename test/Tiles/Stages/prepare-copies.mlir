// RUN: nvgpu-opt %s --nvgpu-prepare-copies --mlir-print-local-scope | filecheck %s

!in = memref<64x64xf16>
!ring = !nvgpu.ring<2, tma, [<64x64xf16>]>
// The host tests the pitch, and copies the matrix if TMA cannot read it.
// CHECK-LABEL: @any_pitch
// CHECK: gpu.launch {{.*}}repack
// CHECK: nvgpu.ring.fill %{{.*}} from %{{[^a]}}
func.func @any_pitch(%a: memref<?x?xf16>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %threads = arith.constant 128 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) {
    %ring = nvgpu.ring.create : !ring
    nvgpu.ring.fill %ring from %a at (%c0, %c0) dims [0, 1] : !ring from memref<?x?xf16>
    gpu.terminator
  }
  return
}

// CHECK-LABEL: @known_pitch
// CHECK-NOT: repack
// CHECK: nvgpu.ring.fill %{{.*}} from %arg0
func.func @known_pitch(%a: !in) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %threads = arith.constant 128 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) {
    %ring = nvgpu.ring.create : !ring
    nvgpu.ring.fill %ring from %a at (%c0, %c0) dims [0, 1] : !ring from !in
    gpu.terminator
  }
  return
}

// CHECK-LABEL: @no_tma_for_doubles
// CHECK: nvgpu.tile.store {{.*}} reduce add :
func.func @no_tma_for_doubles(%a: memref<64x64xf64>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %threads = arith.constant 128 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) {
    %ones = arith.constant dense<1.0> : tensor<64x64xf64>
    nvgpu.tile.store %ones, %a[%c0, %c0] reduce add {tma} : tensor<64x64xf64> to memref<64x64xf64>
    gpu.terminator
  }
  return
}
