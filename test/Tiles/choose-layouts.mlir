// RUN: nvgpu-opt %s --nvgpu-choose-layouts=report --verify-diagnostics --mlir-print-local-scope | filecheck %s
// RUN: nvgpu-opt %s --nvgpu-choose-layouts -o %t.once
// RUN: nvgpu-opt %t.once --nvgpu-choose-layouts | diff - %t.once

#columns = #nvgpu.layout<[1, 0], [2, 0], [4, 0], [8, 0], [16, 0], [0, 1], [0, 2]>

gpu.module @kernels {
  // CHECK-LABEL: @coalesced
  // CHECK: nvgpu.tile.load {{.*}} #nvgpu.layout<[0, 8], [0, 16], [0, 32], [1, 0], [2, 0], [4, 0], [8, 0]>
  // CHECK-NOT: convert_layout
  gpu.func @coalesced(%a: memref<?x?xf16>, %i: index) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    %t = nvgpu.tile.load %a[%i, %i] : memref<?x?xf16> -> tensor<64x64xf16>
    %e = math.exp %t : tensor<64x64xf16>
    nvgpu.tile.store %e, %a[%i, %i] : tensor<64x64xf16> to memref<?x?xf16>
    gpu.return
  }

  // CHECK-LABEL: @recomputed
  // CHECK-COUNT-2: nvgpu.tile.iota
  // CHECK-NOT: convert_layout
  gpu.func @recomputed(%a: memref<?x?xi32>, %i: index) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    %line = nvgpu.tile.iota : tensor<1x64xi32>
    %t = nvgpu.tile.broadcast %line : tensor<1x64xi32> -> tensor<64x64xi32>
    nvgpu.tile.store %t, %a[%i, %i] : tensor<64x64xi32> to memref<?x?xi32>
    nvgpu.tile.store %t, %a[%i, %i] dims [1, 0] : tensor<64x64xi32> to memref<?x?xi32>
    gpu.return
  }

  // CHECK-LABEL: @product
  // CHECK: nvgpu.ring.create : <1, registers, [<64x32xf16, row_major, swizzle = 64>, <32x64xf16, row_major, swizzle = 128>]>
  // CHECK: nvgpu.tile.load {{.*}} -> tensor<1x64xf32, #nvgpu.layout<[0, 2], [0, 4], [0, 0], [0, 0], [0, 0], [0, 0], [0, 32]>>
  // CHECK: nvgpu.tile.dot {{.*}} #nvgpu.layout<[0, 2], [0, 4], [1, 0], [2, 0], [4, 0], [16, 0], [0, 32]>
  gpu.func @product(%a: memref<?x?xf16>, %bias: memref<?xf32>, %c: memref<?x?xf16>, %i: index)
      kernel attributes {known_block_size = array<i32: 128, 1, 1>} {
    %ring = nvgpu.ring.create : <1, registers, [<64x32xf16>, <32x64xf16>]>
    nvgpu.ring.fill %ring from %a, %a at (%i, %i), (%i, %i) dims [0, 1, 0, 1]
        : <1, registers, [<64x32xf16>, <32x64xf16>]> from memref<?x?xf16>, memref<?x?xf16>
    %x, %y = nvgpu.ring.wait %ring : <1, registers, [<64x32xf16>, <32x64xf16>]>
    %row = nvgpu.tile.load %bias[%i] : memref<?xf32> -> tensor<1x64xf32>
    %first = nvgpu.tile.broadcast %row : tensor<1x64xf32> -> tensor<64x64xf32>
    %sums = nvgpu.tile.dot mma_sync %x, %y, %first {mmaShape = array<i64: 16, 8, 16>}
        : !nvgpu.shared_tile<64x32xf16>, !nvgpu.shared_tile<32x64xf16>, tensor<64x64xf32>
    %halves = arith.truncf %sums : tensor<64x64xf32> to tensor<64x64xf16>
    // expected-remark @below {{costs each thread 16 shuffles and 48 selects}}
    nvgpu.tile.store %halves, %c[%i, %i] : tensor<64x64xf16> to memref<?x?xf16>
    gpu.return
  }

  // CHECK-LABEL: @named
  // CHECK: nvgpu.tile.load {{.*}} #nvgpu.layout<[1, 0], [2, 0], [4, 0], [8, 0], [16, 0], [0, 1], [0, 2]>
  // CHECK-NOT: convert_layout
  gpu.func @named(%a: memref<?x?xf32>, %i: index) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    %t = nvgpu.tile.load %a[%i, %i] : memref<?x?xf32> -> tensor<32x32xf32>
    %u = nvgpu.tile.convert_layout %t : tensor<32x32xf32> -> tensor<32x32xf32, #columns>
    nvgpu.tile.store %u, %a[%i, %i] : tensor<32x32xf32, #columns> to memref<?x?xf32>
    gpu.return
  }
}
