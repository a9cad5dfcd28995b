// RUN: nvgpu-opt %s --split-input-file --verify-diagnostics

!tile = memref<64x16xf16, 3>
!descriptor = !nvgpu.warpgroup.descriptor<tensor = memref<64x16xf16, 3>>
func.func @no_swizzle(%tile: !tile) {
  // expected-error @below {{needs a tensor map, or a 'swizzle' in its result type}}
  %0 = nvgpu.warpgroup.generate.descriptor %tile : !tile -> !descriptor
  return
}

// -----

!tile = memref<64x16xbf16, 3>
!descriptor = !nvgpu.warpgroup.descriptor<tensor = memref<64x16xf16, 3>, swizzle = swizzle_32b>
func.func @tile_element(%tile: !tile) {
  // expected-error @below {{the tile holds 'bf16', but the descriptor says 'f16'}}
  %0 = nvgpu.warpgroup.generate.descriptor %tile : !tile -> !descriptor
  return
}

// -----

!map = !nvgpu.tensormap.descriptor<tensor = memref<64x16xf16, 3>, swizzle = swizzle_32b,
                                   l2promo = none, oob = zero, interleave = none>
!tile = memref<64x16xf16, 3>
!descriptor = !nvgpu.warpgroup.descriptor<tensor = memref<64x16xf16, 3>, swizzle = none>
func.func @two_swizzles(%tile: !tile, %map: !map) {
  // expected-error @below {{the tensor map has swizzle_32b, but the descriptor says none}}
  %0 = nvgpu.warpgroup.generate.descriptor %tile, %map : !tile, !map -> !descriptor
  return
}

// -----

!map = !nvgpu.tensormap.descriptor<tensor = memref<64x16xf16, 3>, swizzle = swizzle_32b,
                                   l2promo = none, oob = zero, interleave = none>
!tile = memref<64x16xbf16, 3>
!descriptor = !nvgpu.warpgroup.descriptor<tensor = memref<64x16xbf16, 3>>
func.func @map_element(%tile: !tile, %map: !map) {
  // expected-error @below {{the tensor map moves 'f16', but the descriptor says 'bf16'}}
  %0 = nvgpu.warpgroup.generate.descriptor %tile, %map : !tile, !map -> !descriptor
  return
}

// -----

!map = !nvgpu.tensormap.descriptor<tensor = memref<2x64x8xf16, 3>, swizzle = none,
                                   l2promo = none, oob = zero, interleave = interleave_16b>
!tile = memref<64x16xf16, 3>
!descriptor = !nvgpu.warpgroup.descriptor<tensor = memref<64x16xf16, 3>>
func.func @interleaved(%tile: !tile, %map: !map) {
  // expected-error @below {{wgmma cannot read an interleaved tile}}
  %0 = nvgpu.warpgroup.generate.descriptor %tile, %map : !tile, !map -> !descriptor
  return
}

// -----

!map = !nvgpu.tensormap.descriptor<tensor = memref<64x16xf16, 3>, swizzle = none,
                                   l2promo = none, oob = zero, interleave = none>
!tile = memref<64x16xf16, 3>
!descriptor = !nvgpu.warpgroup.descriptor<tensor = memref<64x16xf16, 3>>
func.func @wide_box_without_swizzle(%tile: !tile, %map: !map) {
  // expected-error @below {{the box has rows of 32 bytes, but without a swizzle wgmma reads panels of 16}}
  %0 = nvgpu.warpgroup.generate.descriptor %tile, %map : !tile, !map -> !descriptor
  return
}

// -----

!tile = memref<64x16xf16>
!descriptor = !nvgpu.warpgroup.descriptor<tensor = memref<64x16xf16, 3>, swizzle = swizzle_32b>
func.func @global(%tile: !tile) {
  // expected-error @below {{the tile must be in shared memory}}
  %0 = nvgpu.warpgroup.generate.descriptor %tile : !tile -> !descriptor
  return
}

// -----

!tile = memref<64x24xf16, 3>
!descriptor = !nvgpu.warpgroup.descriptor<tensor = memref<64x24xf16, 3>, swizzle = swizzle_32b>
func.func @part_of_a_panel(%tile: !tile) {
  // expected-error @below {{is 48 bytes, which is not a whole number of 32-byte panels}}
  %0 = nvgpu.warpgroup.generate.descriptor %tile : !tile -> !descriptor
  return
}

// -----

!tile = memref<12x16xf16, 3>
!descriptor = !nvgpu.warpgroup.descriptor<tensor = memref<12x16xf16, 3>, swizzle = swizzle_32b>
func.func @rows(%tile: !tile) {
  // expected-error @below {{the tile has 12 rows, but needs a multiple of 8}}
  %0 = nvgpu.warpgroup.generate.descriptor %tile : !tile -> !descriptor
  return
}

// -----

!tile = memref<128x16xf16, 3>
!descriptor = !nvgpu.warpgroup.descriptor<tensor = memref<64x16xf16, 3>, swizzle = swizzle_32b>
func.func @shape(%tile: !tile) {
  // expected-error @below {{the tile must be 64x16, or a stack of panels of 64x16}}
  %0 = nvgpu.warpgroup.generate.descriptor %tile : !tile -> !descriptor
  return
}

// -----

!tile = memref<64x16xf16, strided<[32, 1]>, 3>
!descriptor = !nvgpu.warpgroup.descriptor<tensor = memref<64x16xf16, 3>, swizzle = swizzle_32b>
func.func @row_stride(%tile: !tile) {
  // expected-error @below {{the rows of the tile must be contiguous and 32 bytes apart under swizzle_32b}}
  %0 = nvgpu.warpgroup.generate.descriptor %tile : !tile -> !descriptor
  return
}

// -----

!tile = memref<2x64x16xf16, strided<[512, 16, 1]>, 3>
!descriptor = !nvgpu.warpgroup.descriptor<tensor = memref<64x32xf16, 3>, swizzle = swizzle_32b>
func.func @overlapping_panels(%tile: !tile) {
  // expected-error @below {{the panels of the tile must not overlap}}
  %0 = nvgpu.warpgroup.generate.descriptor %tile : !tile -> !descriptor
  return
}

// -----

!tile = memref<64x32xf16, strided<[32, 1]>, 3>
!descriptor = !nvgpu.warpgroup.descriptor<tensor = memref<64x32xf16, 3>, swizzle = swizzle_32b>
func.func @cut_from_panels(%whole: memref<128x32xf16, 3>) {
  %tile = memref.subview %whole[0, 0] [64, 32] [1, 1] : memref<128x32xf16, 3> to !tile
  // expected-error @below {{the tile is cut out of a matrix of several panels}}
  %0 = nvgpu.warpgroup.generate.descriptor %tile : !tile -> !descriptor
  return
}

// -----

!tile = memref<64x16xf16, strided<[16, 1], offset: 64>, 3>
!descriptor = !nvgpu.warpgroup.descriptor<tensor = memref<64x16xf16, 3>, swizzle = swizzle_32b>
func.func @misaligned(%tile: !tile) {
  // expected-error @below {{the tile must start on a multiple of 256 bytes, but starts 128 past one}}
  %0 = nvgpu.warpgroup.generate.descriptor %tile : !tile -> !descriptor
  return
}

// -----

!map = !nvgpu.tensormap.descriptor<tensor = memref<5x16xf16, 3>, swizzle = swizzle_32b,
                                   l2promo = none, oob = zero, interleave = none>
!tile = memref<64x32xf16, 3>
!descriptor = !nvgpu.warpgroup.descriptor<tensor = memref<64x32xf16, 3>>
func.func @box_rows(%tile: !tile, %map: !map) {
  // expected-error @below {{the boxes must have a multiple of 8 rows}}
  %0 = nvgpu.warpgroup.generate.descriptor %tile, %map : !tile, !map -> !descriptor
  return
}

// -----

!tile = memref<2x64x16xf16, 3>
!descriptor = !nvgpu.warpgroup.descriptor<tensor = memref<64x32xf16, 3>, swizzle = swizzle_32b,
                                          box = [128, 16]>
func.func @box_disagrees(%tile: !tile) {
  // expected-error @below {{the panels are 64 rows apart, but the descriptor's box says 128}}
  %0 = nvgpu.warpgroup.generate.descriptor %tile : !tile -> !descriptor
  return
}

// -----

!tile = memref<2x64x16xf16, strided<[131072, 16, 1]>, 3>
!descriptor = !nvgpu.warpgroup.descriptor<tensor = memref<64x32xf16, 3>, swizzle = swizzle_32b>
func.func @panels_far_apart(%tile: !tile) {
  // expected-error @below {{the distance between panels is 262144}}
  %0 = nvgpu.warpgroup.generate.descriptor %tile : !tile -> !descriptor
  return
}
