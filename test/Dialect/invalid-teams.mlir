// RUN: nvgpu-opt %s --split-input-file --verify-diagnostics

func.func @map_arguments(%t: tensor<1x8xi32>) {
  // expected-error @below {{must take an element of each source}}
  %r = nvgpu.tile.map %t : tensor<1x8xi32> -> tensor<1x8xf32> {
  ^element(%x: f32):
    nvgpu.yield %x : f32
  }
  return
}

// -----

func.func @map_shapes(%t: tensor<1x8xi32>) {
  // expected-error @below {{takes tiles of one shape}}
  %r = nvgpu.tile.map %t : tensor<1x8xi32> -> tensor<2x8xi32> {
  ^element(%x: i32):
    nvgpu.yield %x : i32
  }
  return
}

// -----

func.func @map_of_tiles(%t: tensor<1x8xi32>) {
  %r = nvgpu.tile.map %t : tensor<1x8xi32> -> tensor<1x8xi32> {
  ^element(%x: i32):
    // expected-error @below {{is inside a tile.map, which runs scalar code}}
    nvgpu.team.sync
    nvgpu.yield %x : i32
  }
  return
}

// -----

func.func @item(%t: tensor<1x8xi32>) {
  // expected-error @below {{takes a tile of one element}}
  %r = nvgpu.tile.item %t : tensor<1x8xi32>
  return
}

// -----

func.func @transpose(%t: !nvgpu.shared_tile<8x64xf16, row_major, swizzle = 128>) {
  // expected-error @below {{gives '!nvgpu.shared_tile<64x8xf16, column_major, swizzle = 128>'}}
  %r = nvgpu.tile.transpose_shared %t
      : <8x64xf16, row_major, swizzle = 128> -> <64x8xf16, row_major, swizzle = 16>
  return
}

// -----

func.func @kept_turn() {
  // expected-error @below {{needs a turn.pass in its block}}
  nvgpu.turn.take
  return
}

// -----

func.func @no_turn() {
  // expected-error @below {{needs a turn.take before it}}
  nvgpu.turn.pass
  return
}

// -----

func.func @atomic_type(%m: memref<?xf32>, %i: index, %x: f32) {
  // expected-error @below {{xor does not take 'f32'}}
  %r = nvgpu.atomic xor %m[%i], %x : memref<?xf32>
  return
}

// -----

func.func @atomic_values(%m: memref<?xi32>, %i: index, %x: i32) {
  // expected-error @below {{takes two values for cas}}
  %r = nvgpu.atomic cas %m[%i], %x : memref<?xi32>
  return
}

// -----

!ring = !nvgpu.ring<2, cp_async, [<8x64xf16>]>
func.func @multicast(%ring: !ring, %a: memref<?x?xf16>, %i: index) {
  // expected-error @below {{multicast needs a tma ring}}
  nvgpu.ring.fill %ring from %a at (%i, %i) dims [0, 1] {multicast = array<i64: 0>}
      : !ring from memref<?x?xf16>
  return
}

// -----

func.func @part_of_a_panel(%s: !nvgpu.shared_tile<64x128xf16, row_major, swizzle = 128>) {
  // expected-error @below {{is not whole panels}}
  %p = nvgpu.tile.slice_shared %s[0, 32]
      : <64x128xf16, row_major, swizzle = 128> -> <64x64xf16, row_major, swizzle = 128>
  return
}

// -----

func.func @slot_of_another_type(%t: tensor<8x8xf32>, %s: !nvgpu.shared_tile<8x8xf16>) {
  // expected-error @below {{cannot put}}
  %r = nvgpu.tile.stage %t in %s : tensor<8x8xf32>, <8x8xf16>
  return
}

// -----

func.func @rare_numbers(%t: tensor<8x8xi8>) {
  // expected-error @below {{takes a tile of i1}}
  %r = nvgpu.tile.rarely %t : tensor<8x8xi8>
  return
}
