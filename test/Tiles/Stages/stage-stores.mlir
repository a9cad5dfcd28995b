// RUN: nvgpu-opt %s --nvgpu-stage-stores --mlir-print-local-scope | filecheck %s

!half = tensor<64x64xf16>
!tile = !nvgpu.shared_tile<64x64xf16>
!in = memref<64x64xf16>
!ring = !nvgpu.ring<2, tma, [<64x64xf16>]>
// CHECK-LABEL: @held
// CHECK: %[[SLOT:.*]] = nvgpu.ring.wait
// CHECK: %[[STAGED:.*]] = nvgpu.tile.stage %{{.*}} in %[[SLOT]]
// CHECK: nvgpu.tile.store %[[STAGED]]
func.func @held(%a: !in, %out: !in) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %threads = arith.constant 128 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) {
    %ring = nvgpu.ring.create : !ring
    nvgpu.ring.fill %ring from %a at (%c0, %c0) dims [0, 1] : !ring from !in
    %slot = nvgpu.ring.wait %ring : !ring
    %x = nvgpu.tile.read %slot : !tile -> !half
    %squares = arith.mulf %x, %x : !half
    nvgpu.tile.store %squares, %out[%c0, %c0] {tma} : !half to !in
    nvgpu.ring.release %ring : !ring
    gpu.terminator
  }
  return
}

// CHECK-LABEL: @released
// CHECK-NOT: nvgpu.tile.stage
func.func @released(%a: !in, %out: !in) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %threads = arith.constant 128 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) {
    %ring = nvgpu.ring.create : !ring
    nvgpu.ring.fill %ring from %a at (%c0, %c0) dims [0, 1] : !ring from !in
    %slot = nvgpu.ring.wait %ring : !ring
    %x = nvgpu.tile.read %slot : !tile -> !half
    %squares = arith.mulf %x, %x : !half
    nvgpu.ring.release %ring : !ring
    nvgpu.tile.store %squares, %out[%c0, %c0] {tma} : !half to !in
    gpu.terminator
  }
  return
}
