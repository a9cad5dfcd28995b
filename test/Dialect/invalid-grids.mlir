// RUN: nvgpu-opt %s --split-input-file --verify-diagnostics

func.func @remote_bytes(%v: vector<1xf16>, %m: memref<8xf16, 3>, %i: index,
    %b: !nvgpu.mbarrier.group<memorySpace = 3>) {
  // expected-error @below {{moves 4, 8 or 16 bytes}}
  nvgpu.store.remote %v, %m[%i], %b[%i], %i
      : vector<1xf16> to memref<8xf16, 3>, !nvgpu.mbarrier.group<memorySpace = 3>
  return
}

// -----

func.func @remote_space(%v: vector<4xf32>, %m: memref<8xf32>, %i: index,
    %b: !nvgpu.mbarrier.group<memorySpace = 3>) {
  // expected-error @below {{the destination must be in shared memory}}
  nvgpu.store.remote %v, %m[%i], %b[%i], %i
      : vector<4xf32> to memref<8xf32>, !nvgpu.mbarrier.group<memorySpace = 3>
  return
}

// -----

func.func @uneven_strips(%t: tensor<8x32xf32>) {
  // expected-error @below {{is not one of equal strips}}
  %s = nvgpu.tile.cluster_sum %t : tensor<8x32xf32> -> tensor<8x24xf32>
  return
}

// -----

func.func @narrow_sums(%t: tensor<8x32xf16>) {
  // expected-error @below {{adds f32, f64, i32 or i64}}
  %s = nvgpu.tile.cluster_sum %t : tensor<8x32xf16> -> tensor<8x16xf16>
  return
}
