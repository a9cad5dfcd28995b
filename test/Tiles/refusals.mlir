// RUN: nvgpu-opt %s --split-input-file --nvgpu-lower-tiles --verify-diagnostics

func.func @unknown_block(%a: memref<?x?xf32>, %i: index) {
  // expected-error @below {{needs a kernel whose block size is a constant multiple of 32}}
  %t = nvgpu.tile.load %a[%i, %i] : memref<?x?xf32> -> tensor<8x8xf32>
  return
}

// -----

gpu.module @kernels {
  gpu.func @divergent(%a: memref<?x?xf32>, %i: index) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %thread = gpu.thread_id x
    %some = arith.cmpi ult, %thread, %i : index
    // expected-note @below {{they may take different ways here}}
    scf.if %some {
      // expected-error @below {{is run by 64 threads together, but some of them may not reach it}}
      %t = nvgpu.tile.load %a[%i, %i] : memref<?x?xf32> -> tensor<8x8xf32>
    }
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @own_index(%a: memref<?x?xf32>) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %i = gpu.thread_id x
    // expected-error @below {{its 'index' may differ between them}}
    %t = nvgpu.tile.load %a[%i, %i] : memref<?x?xf32> -> tensor<8x8xf32>
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @other_team(%a: memref<?x?xf32>, %i: index) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %t = nvgpu.tile.load %a[%i, %i] : memref<?x?xf32> -> tensor<8x8xf32>
    nvgpu.role first 1 warps 1 {
      // expected-error @below {{uses a tile that its own team has not made}}
      nvgpu.tile.store %t, %a[%i, %i] : tensor<8x8xf32> to memref<?x?xf32>
    }
    gpu.return
  }
}

// -----

!tile = tensor<64x8xf32, #nvgpu.layout<[1, 0], [2, 0], [4, 0], [8, 0], [16, 0], [32, 0]>>
gpu.module @kernels {
  gpu.func @too_few_warps(%a: memref<?x?xf32>, %i: index) kernel
      attributes {known_block_size = array<i32: 32, 1, 1>} {
    // expected-error @below {{which needs 64 threads, but its team has 32}}
    %t = nvgpu.tile.load %a[%i, %i] : memref<?x?xf32> -> !tile
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @huge(%a: memref<?x?xf32>, %i: index) kernel
      attributes {known_block_size = array<i32: 32, 1, 1>} {
    // expected-error @below {{gives each thread 32768 elements, but the limit is 2048}}
    %t = nvgpu.tile.load %a[%i, %i] : memref<?x?xf32> -> tensor<1024x1024xf32>
    gpu.return
  }
}

// -----

!ring = !nvgpu.ring<2, tma, [<64x64xf16>]>
func.func @odd_column(%a: memref<?x?xf16>, %i: index) {
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1) {
    %ring = nvgpu.ring.create : !ring
    // expected-error @below {{tma starts only at a multiple of 16 bytes into a row}}
    nvgpu.ring.fill %ring from %a at (%i, %i) dims [0, 1] : !ring from memref<?x?xf16>
    gpu.terminator
  }
  return
}

// -----

gpu.module @kernels {
  gpu.func @shared_in_each_warp(%a: memref<?x?xf16>, %i: index) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    nvgpu.each_warp {
      %t = nvgpu.tile.load %a[%i, %i] : memref<?x?xf16> -> tensor<8x8xf16>
      // expected-error @below {{cannot use a shared tile in each warp on its own}}
      %s = nvgpu.tile.share %t : tensor<8x8xf16> -> <8x8xf16>
    }
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @fma_in_each_warp(%a: memref<?x?xf16>, %i: index) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    nvgpu.each_warp {
      %t = nvgpu.tile.load %a[%i, %i] : memref<?x?xf16> -> tensor<8x8xf16>
      // expected-error @below {{runs in each warp on its own only as mma_sync}}
      %d = nvgpu.tile.dot fma %t, %t, %t : tensor<8x8xf16>, tensor<8x8xf16>, tensor<8x8xf16>
      nvgpu.tile.store %d, %a[%i, %i] : tensor<8x8xf16> to memref<?x?xf16>
    }
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @no_axis(%a: memref<?x?xf16>, %i: index) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    nvgpu.team.sync
    // expected-error @below {{a register tile is a static tensor of scalars that has an axis}}
    %point = arith.constant dense<0.0> : tensor<f16>
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @tensor_op(%a: memref<?x?xf16>, %i: index) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %t = nvgpu.tile.load %a[%i, %i] : memref<?x?xf16> -> tensor<8x8xf16>
    // expected-error @below {{has no lowering on register tiles}}
    %x = tensor.extract %t[%i, %i] : tensor<8x8xf16>
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @missing_warps(%a: memref<?x?xf16>, %i: index) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    // expected-error @below {{ends with warp 2, but the block has 2}}
    nvgpu.role first 1 warps 2 {
    }
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @tma_store_without_launch(%a: memref<?x?xf16>, %i: index) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %zeros = arith.constant dense<0.0> : tensor<8x64xf16>
    // expected-error @below {{with tma needs a memref of rank 2 to 5 from outside a gpu.launch}}
    nvgpu.tile.store %zeros, %a[%i, %i] {tma} : tensor<8x64xf16> to memref<?x?xf16>
    gpu.return
  }
}

// -----

!b = !nvgpu.shared_tile<64x64xi8, row_major, swizzle = 64>
gpu.module @kernels {
  gpu.func @bytes_across_k(%a: memref<?x?xi8>, %c: memref<?x?xi32>, %i: index) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    %t = nvgpu.tile.load %a[%i, %i] : memref<?x?xi8> -> tensor<64x64xi8>
    %b = nvgpu.tile.share %t : tensor<64x64xi8> -> !b
    %zeros = arith.constant dense<0> : tensor<64x64xi32>
    // expected-error @below {{wgmma reads all but f16 and bf16 only along K}}
    %d = nvgpu.tile.dot wgmma %t, %b, %zeros : tensor<64x64xi8>, !b, tensor<64x64xi32>
    nvgpu.tile.store %d, %c[%i, %i] : tensor<64x64xi32> to memref<?x?xi32>
    gpu.return
  }
}

// -----

!b = !nvgpu.shared_tile<16x16xf16, row_major, swizzle = 128>
gpu.module @kernels {
  gpu.func @narrow_part(%a: memref<?x?xf16>, %i: index) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    %t = nvgpu.tile.load %a[%i, %i] : memref<?x?xf16> -> tensor<64x16xf16>
    %w = nvgpu.tile.load %a[%i, %i] : memref<?x?xf16> -> tensor<16x16xf16>
    %b = nvgpu.tile.share %w : tensor<16x16xf16> -> !b
    // expected-error @below {{each warpgroup reads whole panels; narrow the swizzle}}
    %d = nvgpu.tile.dot wgmma %t, %b, %t : tensor<64x16xf16>, !b, tensor<64x16xf16>
    nvgpu.tile.store %d, %a[%i, %i] : tensor<64x16xf16> to memref<?x?xf16>
    gpu.return
  }
}

// -----

// expected-error @below {{holds tile ops, but is not a kernel, nor a helper that kernels can inline}}
func.func @recursive() {
  nvgpu.team.sync
  func.call @recursive() : () -> ()
  return
}

// -----

gpu.module @kernels {
  gpu.func @odd_in_a_warp() kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    nvgpu.each_warp {
      %a = arith.constant dense<1.0> : tensor<8x8xf16>
      // expected-error @below {{takes multiples of 16x8x8 of f16, and this one cannot be padded}}
      %0 = nvgpu.tile.dot mma_sync %a, %a, %a {mmaShape = array<i64: 16, 8, 8>}
          : tensor<8x8xf16>, tensor<8x8xf16>, tensor<8x8xf16>
    }
    gpu.return
  }
}
