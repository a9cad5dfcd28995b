// RUN: nvgpu-opt %s --nvgpu-arrange-shared-tiles --mlir-print-local-scope | filecheck %s

gpu.module @kernels {
  // wgmma reads bytes only along K, so B is turned.
  // CHECK-LABEL: @along_k
  // CHECK: nvgpu.tile.share {{.*}} -> <64x32xi8, column_major, swizzle = 64>
  gpu.func @along_k(%a: memref<?x?xi8>) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    %c0 = arith.constant 0 : index
    %zeros = arith.constant dense<0> : tensor<64x32xi32>
    %x = nvgpu.tile.load %a[%c0, %c0] : memref<?x?xi8> -> tensor<64x64xi8>
    %y = nvgpu.tile.load %a[%c0, %c0] : memref<?x?xi8> -> tensor<64x32xi8>
    %sums = nvgpu.tile.dot wgmma %x, %y, %zeros : tensor<64x64xi8>, tensor<64x32xi8>, tensor<64x32xi32>
    gpu.return
  }

  // CHECK-LABEL: @as_the_source
  // CHECK: nvgpu.ring.create : <2, tma, [<64x16xf16, row_major, swizzle = 32>, <64x16xf16, column_major, swizzle = 128>]>
  gpu.func @as_the_source(%a: memref<64x64xf16>) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    %c0 = arith.constant 0 : index
    %ring = nvgpu.ring.create : <2, tma, [<64x16xf16>, <64x16xf16>]>
    nvgpu.ring.fill %ring from %a, %a at (%c0, %c0), (%c0, %c0) dims [0, 1, 1, 0]
        : <2, tma, [<64x16xf16>, <64x16xf16>]> from memref<64x64xf16>, memref<64x64xf16>
    gpu.return
  }
}
