// RUN: nvgpu-opt %s --nvgpu-convert-tile-ops --mlir-print-local-scope | filecheck %s

!half = tensor<64x64xf16>
!sums = tensor<64x64xf32>
!tile = !nvgpu.shared_tile<64x64xf16>
!in = memref<64x64xf16>
!out = memref<64x64xf32>
gpu.module @kernels {
  // It adds no barrier or fence after the share, and leaves the wait where it is.
  // CHECK-LABEL: @as_written
  // CHECK-NOT: {{barrier|fence}}
  // CHECK: %[[PRODUCT:.*]] = nvgpu.warpgroup.mma %{{.*}}noWait
  // CHECK: nvgpu.warpgroup.mma.wait %[[PRODUCT]]
  // CHECK-COUNT-8: nvgpu.store.reduce add {{.*}} vector<4xf32>
  // CHECK-NOT: tensor<
  gpu.func @as_written(%a: !in, %out: !out) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    %c0 = arith.constant 0 : index
    %zeros = arith.constant dense<0.0> : !sums
    %x = nvgpu.tile.load %a[%c0, %c0] : !in -> !half
    %s = nvgpu.tile.share %x : !half -> !tile
    %first = nvgpu.tile.dot wgmma async %s, %s, %zeros : !tile, !tile, !sums
    %done = nvgpu.tile.dot_wait pending 0 for %first : !sums -> !sums
    nvgpu.tile.store %done, %out[%c0, %c0] reduce add : !sums to !out
    gpu.return
  }
}
