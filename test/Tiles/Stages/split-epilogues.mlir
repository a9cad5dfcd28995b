// RUN: nvgpu-opt %s --nvgpu-split-epilogues --mlir-print-local-scope | filecheck %s

!sums = tensor<64x256xf32>
!out = memref<64x256xf32>
gpu.module @kernels {
  // 128 registers of the residual come in four strips.
  // CHECK-LABEL: @residual
  // CHECK-COUNT-4: nvgpu.tile.store {{.*}} : tensor<64x64xf32,
  // CHECK-NOT: nvgpu.tile.store
  gpu.func @residual(%a: memref<?x?xf16>, %out: !out) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    %c0 = arith.constant 0 : index
    %zeros = arith.constant dense<0.0> : !sums
    %x = nvgpu.tile.load %a[%c0, %c0] : memref<?x?xf16> -> tensor<64x16xf16>
    %y = nvgpu.tile.load %a[%c0, %c0] : memref<?x?xf16> -> tensor<16x256xf16>
    %sums = nvgpu.tile.dot wgmma %x, %y, %zeros : tensor<64x16xf16>, tensor<16x256xf16>, !sums
    %old = nvgpu.tile.load %out[%c0, %c0] : !out -> !sums
    %new = arith.addf %sums, %old : !sums
    nvgpu.tile.store %new, %out[%c0, %c0] : !sums to !out
    gpu.return
  }
}
