// RUN: nvgpu-opt %s --nvgpu-prepare-dots --mlir-print-local-scope | filecheck %s

!half = tensor<64x64xf16>
!sums = tensor<64x64xf32>
!in = memref<64x64xf16>
!out = memref<64x64xf32>
gpu.module @kernels {
  // CHECK-LABEL: @shared_b
  // CHECK: %[[A:.*]] = nvgpu.tile.load
  // CHECK: %[[B:.*]] = nvgpu.tile.share %[[A]]
  // CHECK: nvgpu.tile.dot wgmma %[[A]], %[[B]]
  gpu.func @shared_b(%a: !in) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    %c0 = arith.constant 0 : index
    %zeros = arith.constant dense<0.0> : !sums
    %x = nvgpu.tile.load %a[%c0, %c0] : !in -> !half
    %sums = nvgpu.tile.dot wgmma %x, %x, %zeros : !half, !half, !sums
    gpu.return
  }

  // CHECK-LABEL: @tf32x3
  // CHECK-COUNT-3: nvgpu.tile.dot wgmma {{.*}}tf32Enabled
  // CHECK-NOT: nvgpu.tile.dot
  gpu.func @tf32x3(%a: !out) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    %c0 = arith.constant 0 : index
    %x = nvgpu.tile.load %a[%c0, %c0] : !out -> !sums
    %sums = nvgpu.tile.dot wgmma %x, %x, %x : !sums, !sums, !sums
    gpu.return
  }
}
