// RUN: nvgpu-opt %s --fold-memref-alias-ops | filecheck %s

!ring = memref<4x16x64xf16, 3>
!stage = memref<16x64xf16, strided<[64, 1], offset: ?>, 3>

// CHECK-LABEL: @matrices
// CHECK-NOT: memref.subview
// CHECK: nvgpu.ldmatrix %arg0[%arg1, %arg2, %arg3]
// CHECK: nvgpu.stmatrix %{{.*}}, %arg0[%arg1, %arg3, %arg2]
func.func @matrices(%ring: !ring, %s: index, %i: index, %j: index) {
  %stage = memref.subview %ring[%s, 0, 0] [1, 16, 64] [1, 1, 1] : !ring to !stage
  %v = nvgpu.ldmatrix %stage[%i, %j] {numTiles = 1 : i32, transpose = false}
      : !stage -> vector<1x2xf16>
  nvgpu.stmatrix %v, %stage[%j, %i] : vector<1x2xf16> to !stage
  return
}

!run = memref<32xf16, strided<[1], offset: 8>>

// CHECK-LABEL: @both_sides_of_copies
// CHECK-NOT: memref.subview
// CHECK: nvgpu.device_async_copy %arg0[%{{.*}}], %arg1[%arg2, %arg3, %arg3], 8
// CHECK: nvgpu.bulk.async.store %arg1[%arg2, %arg3, %arg3], %arg0[%{{.*}}], %arg3
func.func @both_sides_of_copies(%far: memref<64xf16>, %ring: !ring, %s: index, %i: index) {
  %run = memref.subview %far[8] [32] [1] : memref<64xf16> to !run
  %stage = memref.subview %ring[%s, 0, 0] [1, 16, 64] [1, 1, 1] : !ring to !stage
  %copy = nvgpu.device_async_copy %run[%i], %stage[%i, %i], 8 : !run to !stage
  nvgpu.bulk.async.store %stage[%i, %i], %run[%i], %i : !stage to !run
  return
}

// CHECK-LABEL: @other_dialects
// CHECK-NEXT: memref.load %arg0[%arg1, %arg2, %arg2]
func.func @other_dialects(%ring: !ring, %s: index, %i: index) -> f16 {
  %stage = memref.subview %ring[%s, 0, 0] [1, 16, 64] [1, 1, 1] : !ring to !stage
  %x = memref.load %stage[%i, %i] : !stage
  return %x : f16
}
