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
