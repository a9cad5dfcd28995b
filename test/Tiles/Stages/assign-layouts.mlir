// RUN: nvgpu-opt %s --nvgpu-assign-layouts --mlir-print-local-scope | filecheck %s

gpu.module @kernels {
  // The lanes' steps pass through the reshape and the slice, so nothing is converted.
  // CHECK-LABEL: @three_axes
  // CHECK: nvgpu.tile.load {{.*}} #nvgpu.layout<[0, 8], [0, 16], [0, 32], [0, 64], [1, 0], [2, 0], [4, 0]>
  // CHECK-NEXT: nvgpu.tile.reshape {{.*}} -> tensor<8x2x64xf16, #nvgpu.layout<[0, 0, 8], [0, 0, 16], [0, 0, 32], [0, 1, 0], [1, 0, 0]
  // CHECK-NEXT: nvgpu.tile.slice {{.*}} -> tensor<8x2x32xf16, #nvgpu.layout<[0, 0, 4], [0, 0, 8], [0, 0, 16], [0, 1, 0], [1, 0, 0]
  // CHECK-NEXT: nvgpu.tile.store
  gpu.func @three_axes(%a: memref<8x128xf16>, %b: memref<8x2x32xf16>) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    %c0 = arith.constant 0 : index
    %rows = nvgpu.tile.load %a[%c0, %c0] : memref<8x128xf16> -> tensor<8x128xf16>
    %heads = nvgpu.tile.reshape %rows : tensor<8x128xf16> -> tensor<8x2x64xf16>
    %odd = nvgpu.tile.slice %heads[0, 0, 1] strides [1, 1, 2]
        : tensor<8x2x64xf16> -> tensor<8x2x32xf16>
    nvgpu.tile.store %odd, %b[%c0, %c0, %c0] : tensor<8x2x32xf16> to memref<8x2x32xf16>
    gpu.return
  }

  // CHECK-LABEL: @three_warpgroups
  // CHECK: nvgpu.tile.dot wgmma {{.*}} tensor<192x176xf32, #nvgpu.layout<{{.*}} [32, 0], [64, 0] * 3>>
  gpu.func @three_warpgroups(%a: memref<?x?xf16>) kernel
      attributes {known_block_size = array<i32: 384, 1, 1>} {
    %c0 = arith.constant 0 : index
    %zeros = arith.constant dense<0.0> : tensor<192x176xf32>
    %q = nvgpu.tile.load %a[%c0, %c0] : memref<?x?xf16> -> tensor<192x64xf16>
    %k = nvgpu.tile.load %a[%c0, %c0] : memref<?x?xf16> -> tensor<64x176xf16>
    %scores = nvgpu.tile.dot wgmma %q, %k, %zeros
        : tensor<192x64xf16>, tensor<64x176xf16>, tensor<192x176xf32>
    gpu.return
  }
}
