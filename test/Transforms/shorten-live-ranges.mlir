// RUN: nvgpu-opt %s --nvgpu-shorten-live-ranges | filecheck %s

!row = vector<4xf32>

// CHECK: memref.load %arg0
// CHECK-NEXT: memref.store
// CHECK-NEXT: memref.load %arg1
// CHECK-NEXT: gpu.barrier
// CHECK-NEXT: vector.broadcast
// CHECK-NEXT: return
func.func @f(%global: memref<!row>, %shared: memref<!row, 3>, %x: f32, %row: !row)
    -> (!row, !row, !row) {
  %wide = vector.broadcast %x : f32 to !row
  %fast = memref.load %shared[] : memref<!row, 3>
  %slow = memref.load %global[] : memref<!row>
  memref.store %row, %global[] : memref<!row>
  gpu.barrier
  return %slow, %fast, %wide : !row, !row, !row
}
