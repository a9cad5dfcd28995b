// RUN: nvgpu-opt %s --split-input-file --nvgpu-convert-tile-ops --verify-diagnostics

!half = tensor<64x64xf16>
!sums = tensor<64x64xf32>
!tile = !nvgpu.shared_tile<64x64xf16>
!in = memref<64x64xf16>
gpu.module @kernels {
  gpu.func @refused(%a: !in) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    %c0 = arith.constant 0 : index
    %zeros = arith.constant dense<0.0> : !sums
    %x = nvgpu.tile.load %a[%c0, %c0] : !in -> !half
    %s = nvgpu.tile.share %x : !half -> !tile
    // expected-error @below {{gives a product in flight, whose only use must be}}
    %first = nvgpu.tile.dot wgmma async %s, %s, %zeros : !tile, !tile, !sums
    %weights = math.exp2 %first : !sums
    gpu.return
  }
}

// -----

!half = tensor<64x64xf16>
!sums = tensor<64x64xf32>
!tile = !nvgpu.shared_tile<64x64xf16>
!in = memref<64x64xf16>
gpu.module @kernels {
  gpu.func @refused(%a: !in) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    %c0 = arith.constant 0 : index
    %zeros = arith.constant dense<0.0> : !sums
    %x = nvgpu.tile.load %a[%c0, %c0] : !in -> !half
    %s = nvgpu.tile.share %x : !half -> !tile
    %first = nvgpu.tile.dot wgmma async %s, %s, %zeros : !tile, !tile, !sums
    // expected-error @below {{leaves 1 products in flight, but only 0 start after}}
    %done = nvgpu.tile.dot_wait pending 1 for %first : !sums -> !sums
    gpu.return
  }
}

// -----

!half = tensor<64x64xf16>
!sums = tensor<64x64xf32>
!tile = !nvgpu.shared_tile<64x64xf16>
!in = memref<64x64xf16>
gpu.module @kernels {
  gpu.func @refused(%a: !in) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    %c0 = arith.constant 0 : index
    %zeros = arith.constant dense<0.0> : !sums
    %x = nvgpu.tile.load %a[%c0, %c0] : !in -> !half
    %s = nvgpu.tile.share %x : !half -> !tile
    %first = nvgpu.tile.dot wgmma %s, %s, %zeros : !tile, !tile, !sums
    // expected-error @below {{is for a tile that is not a product in flight}}
    %done = nvgpu.tile.dot_wait pending 0 for %first : !sums -> !sums
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @refused() kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %c0 = arith.constant 0 : index
    // expected-error @below {{needs a team of whole warpgroups}}
    nvgpu.tile.dot_wait pending 0
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @refused() kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    %c0 = arith.constant 0 : index
    // expected-error @below {{run nvgpu-number-barriers first}}
    nvgpu.role first 0 warps 2 {
    }
    gpu.return
  }
}

// -----

!in = memref<64x64xf16>
!ring = !nvgpu.ring<2, registers, [<64x64xf16>]>
gpu.module @kernels {
  gpu.func @refused(%a: !in) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    %c0 = arith.constant 0 : index
    %ring = nvgpu.ring.create : !ring
    // expected-error @below {{run nvgpu-split-register-fills first}}
    nvgpu.ring.fill %ring from %a at (%c0, %c0) dims [0, 1] : !ring from !in
    gpu.return
  }
}
