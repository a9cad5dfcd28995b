// RUN: nvgpu-opt %s --split-input-file --verify-diagnostics

func.func @scan_axis(%x: tensor<4x256xf32>) {
  // expected-error @below {{the axis}}
  %sums = nvgpu.tile.scan %x axis 2 : tensor<4x256xf32> -> tensor<4x256xf32> {
  ^combine(%a: f32, %b: f32):
    nvgpu.yield %a : f32
  }
  return
}

// -----

func.func @scan_changes_shape(%x: tensor<4x256xf32>) {
  // expected-error @below {{cannot give 'tensor<4x1xf32>'}}
  %sums = nvgpu.tile.scan %x axis 1 : tensor<4x256xf32> -> tensor<4x1xf32> {
  ^combine(%a: f32, %b: f32):
    nvgpu.yield %a : f32
  }
  return
}

// -----

func.func @partner_outside(%x: tensor<4x24xi32>) {
  // expected-error @below {{bits}}
  %partners = nvgpu.tile.swap %x axis 1 bits 8 : tensor<4x24xi32>
  return
}

// -----

func.func @take_from_two_rows(%codes: tensor<2x16xf16>, %places: tensor<8x8xi32>) {
  // expected-error @below {{takes places of i32 in one row}}
  %found = nvgpu.tile.take %codes[%places] : tensor<2x16xf16>, tensor<8x8xi32> -> tensor<8x8xf16>
  return
}

// -----

func.func @count_halves(%ones: tensor<1x64xf16>, %places: tensor<1x64xi32>) {
  // expected-error @below {{adds elements of 32 or 64 bits, not 'f16'}}
  %counts = nvgpu.tile.bincount %ones[%places]
      : tensor<1x64xf16>, tensor<1x64xi32> -> tensor<1x8xf16>
  return
}

// -----

func.func @offsets_of_another_shape(%table: memref<?x?xf16>, %ids: tensor<64x1xi32>, %i: index) {
  // expected-error @below {{takes one tile of integers of its own shape}}
  %found = nvgpu.tile.gather %table[%i, %i] dims [-1, 1] offsets [0] (%ids : tensor<64x1xi32>)
      : memref<?x?xf16> -> tensor<64x128xf16>
  return
}

// -----

!tile = tensor<8x8xi32>
func.func @mask_of_integers(%x: !tile, %out: memref<?x?xi32>, %i: index) {
  // expected-error @below {{takes a mask of i1 of its own shape}}
  nvgpu.tile.scatter %x, %out[%i, %i] dims [0, 1] offsets [] mask (%x : !tile)
      : !tile to memref<?x?xi32>
  return
}
