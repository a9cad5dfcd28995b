// RUN: nvgpu-opt %s --nvgpu-pad-tiles --mlir-print-local-scope | filecheck %s

gpu.module @kernels {
  // CHECK-LABEL: @row
  // CHECK: %[[CUT:.*]] = memref.subview
  // CHECK: nvgpu.tile.load %[[CUT]]{{.*}} -> tensor<1024xf32>
  // CHECK: %[[MASKED:.*]] = arith.select
  // CHECK: nvgpu.tile.reduce %[[MASKED]] : tensor<1024xf32> -> tensor<1xf32>
  gpu.func @row(%a: memref<?xf32>) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    %c0 = arith.constant 0 : index
    %row = nvgpu.tile.load %a[%c0] : memref<?xf32> -> tensor<1000xf32>
    %sum = nvgpu.tile.reduce %row : tensor<1000xf32> -> tensor<1xf32> {
    ^pair(%x: f32, %y: f32):
      %both = arith.addf %x, %y : f32
      nvgpu.yield %both : f32
    }
    gpu.return
  }

  // Only the padding of K can reach the result, so only that is masked.
  // CHECK-LABEL: @product
  // CHECK: nvgpu.ring.create : <2, registers, [<64x48xf16>, <48x24xf16>]>
  // CHECK-COUNT-2: arith.select
  // CHECK: nvgpu.tile.dot wgmma {{.*}} : tensor<64x48xf16>, tensor<48x24xf16>, tensor<64x24xf32>
  gpu.func @product(%a: memref<?x?xf16>) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    %c0 = arith.constant 0 : index
    %ring = nvgpu.ring.create : <2, registers, [<50x40xf16>, <40x20xf16>]>
    nvgpu.ring.fill %ring from %a, %a at (%c0, %c0), (%c0, %c0) dims [0, 1, 0, 1]
        : <2, registers, [<50x40xf16>, <40x20xf16>]> from memref<?x?xf16>, memref<?x?xf16>
    %x, %y = nvgpu.ring.wait %ring : <2, registers, [<50x40xf16>, <40x20xf16>]>
    %zeros = arith.constant dense<0.0> : tensor<50x20xf32>
    %sums = nvgpu.tile.dot wgmma %x, %y, %zeros
        : !nvgpu.shared_tile<50x40xf16>, !nvgpu.shared_tile<40x20xf16>, tensor<50x20xf32>
    gpu.return
  }

  // CHECK-LABEL: @slice
  // CHECK: nvgpu.tile.slice {{.*}}unpadded = array<i64: 1001, 500>{{.*}} tensor<1024xf32> -> tensor<512xf32>
  gpu.func @slice(%a: memref<?xf32>) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    %c0 = arith.constant 0 : index
    %row = nvgpu.tile.load %a[%c0] : memref<?xf32> -> tensor<1001xf32>
    %odd = nvgpu.tile.slice %row[1] strides [2] : tensor<1001xf32> -> tensor<500xf32>
    gpu.return
  }
}
