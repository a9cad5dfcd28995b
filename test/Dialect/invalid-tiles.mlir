// RUN: nvgpu-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{the step [0, 3] must be a power of two}}
#odd = #nvgpu.layout<[0, 3]>

// -----

// expected-error @below {{which no other bit has}}
#twice = #nvgpu.layout<[1, 0], [1, 0]>

// -----

// expected-error @below {{a tile of 24x8 is not a multiple of twice each step}}
!tile = tensor<24x8xf32, #nvgpu.layout<[8, 0]>>

// -----

// expected-error @below {{the swizzle is 48 bytes wide}}
!tile = !nvgpu.shared_tile<64x64xf16, row_major, swizzle = 48>

// -----

// expected-error @below {{a ring has 1 to 64 stages, not 0}}
!ring = !nvgpu.ring<0, tma, [<64x64xf16>]>

// -----

func.func @same_dims(%a: memref<?x?xf32>, %i: index) {
  // expected-error @below {{rows and columns cannot both run along dimension 1}}
  %0 = nvgpu.tile.load %a[%i, %i] dims [1, 1] : memref<?x?xf32> -> tensor<8x8xf32>
  return
}

// -----

func.func @rows_of_a_line(%a: memref<?xf32>, %i: index) {
  // expected-error @below {{an entry of dims is -1, but must be 0 to 0}}
  %0 = nvgpu.tile.load %a[%i] : memref<?xf32> -> tensor<8x8xf32>
  return
}

// -----

func.func @broadcast(%a: tensor<2x8xf32>) {
  // expected-error @below {{repeats only axes of size 1}}
  %0 = nvgpu.tile.broadcast %a : tensor<2x8xf32> -> tensor<8x8xf32>
  return
}

// -----

func.func @slice(%a: tensor<8x8xf32>) {
  // expected-error @below {{[2, 0] is not the corner of one of the equal parts}}
  %0 = nvgpu.tile.slice %a[2, 0] : tensor<8x8xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @short_k(%a: tensor<64x8xf16>, %b: tensor<8x64xf16>, %c: tensor<64x64xf32>) {
  // expected-error @below {{the tile is 64x64x8 (MxNxK), but wgmma takes multiples of 64x8x16}}
  %0 = nvgpu.tile.dot wgmma %a, %b, %c : tensor<64x8xf16>, tensor<8x64xf16>, tensor<64x64xf32>
  return
}

// -----

func.func @narrow_sums(%a: tensor<8x8xf32>, %c: tensor<8x8xf16>) {
  // expected-error @below {{the sum's type must hold both}}
  %0 = nvgpu.tile.dot fma %a, %a, %c : tensor<8x8xf32>, tensor<8x8xf32>, tensor<8x8xf16>
  return
}

// -----

func.func @budget_of_a_warp() {
  // expected-error @below {{only whole warpgroups have a budget}}
  nvgpu.role first 0 warps 1 registers 40 {
  }
  return
}

// -----

func.func @three_bytes(%a: memref<?xi8>, %i: index) {
  // expected-error @below {{moves 1, 2, 4, 8 or 16 bytes}}
  %0 = nvgpu.load %a[%i] : memref<?xi8> -> vector<3xi8>
  return
}
