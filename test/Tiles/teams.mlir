// RUN: nvgpu-opt %s --split-input-file --nvgpu-lower-tiles --verify-diagnostics | filecheck %s

!tile = !nvgpu.shared_tile<64x64xf16>
!sums = tensor<64x64xf32>
gpu.module @kernels {
  // CHECK-LABEL: @overlap
  // CHECK: %[[FIRST:.*]] = nvgpu.warpgroup.mma %{{.*}}noWait
  // CHECK: %[[SECOND:.*]] = nvgpu.warpgroup.mma %{{.*}}noWait
  // CHECK: nvgpu.warpgroup.mma.wait %[[FIRST]] {pending = 1
  // CHECK: math.exp2
  // CHECK: nvgpu.warpgroup.mma.wait %[[SECOND]] :
  // CHECK: arith.divf
  gpu.func @overlap(%a: memref<64x64xf16>, %out: memref<64x64xf32>) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    %c0 = arith.constant 0 : index
    %zeros = arith.constant dense<0.0> : !sums
    %loaded = nvgpu.tile.load %a[%c0, %c0] : memref<64x64xf16> -> tensor<64x64xf16>
    %s = nvgpu.tile.share %loaded : tensor<64x64xf16> -> !tile
    %t = nvgpu.tile.transpose_shared %s : !tile -> !tile
    %first = nvgpu.tile.dot wgmma %s, %t, %zeros : !tile, !tile, !sums
    %second = nvgpu.tile.dot wgmma %s, %s, %zeros : !tile, !tile, !sums
    %weights = math.exp2 %first : !sums
    %ratios = arith.divf %weights, %first : !sums
    %result = arith.addf %ratios, %second : !sums
    nvgpu.tile.store %result, %out[%c0, %c0] : !sums to memref<64x64xf32>
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @named_barrier() kernel attributes {known_block_size = array<i32: 256, 1, 1>} {
    %c14 = arith.constant 14 : index
    %c256 = arith.constant 256 : index
    nvgpu.named_barrier.sync %c14, %c256
    // expected-error @below {{other teams have all those above 14}}
    nvgpu.turn.take
    nvgpu.turn.pass
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @part_of_a_warpgroup() kernel attributes {known_block_size = array<i32: 192, 1, 1>} {
    // expected-error @below {{needs a team of whole warpgroups, not of 6 warps}}
    nvgpu.turn.take
    nvgpu.turn.pass
    gpu.return
  }
}

// -----

!ring = !nvgpu.ring<2, tma, [<8x64xf16>]>
func.func @no_cluster(%a: memref<64x64xf16>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1) {
    %ring = nvgpu.ring.create : !ring
    // expected-error @below {{needs clusters of a constant size}}
    nvgpu.ring.fill %ring from %a at (%c0, %c0) dims [0, 1] {multicast = array<i64: 0>}
        : !ring from memref<64x64xf16>
    gpu.terminator
  }
  return
}

// -----

func.func @few_rows(%a: memref<?x?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1) {
    %zeros = arith.constant dense<0.0> : tensor<4x8xf32>
    // expected-error @below {{with tma stores a multiple of 8 rows}}
    nvgpu.tile.store %zeros, %a[%c0, %c0] {tma} : tensor<4x8xf32> to memref<?x?xf32>
    gpu.terminator
  }
  return
}

// -----

func.func @read_back(%a: memref<?x?xf32> {nvgpu.aligned_rows}) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1) {
    // expected-error @below {{uses a buffer that its kernel stores with tma}}
    %tile = nvgpu.tile.load %a[%c0, %c0] : memref<?x?xf32> -> tensor<8x8xf32>
    nvgpu.tile.store %tile, %a[%c0, %c0] {tma} : tensor<8x8xf32> to memref<?x?xf32>
    gpu.terminator
  }
  return
}
