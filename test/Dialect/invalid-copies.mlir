// RUN: nvgpu-opt %s --split-input-file --verify-diagnostics

func.func @ldmatrix_global(%tile: memref<16x16xf16>, %i: index) {
  // expected-error @below {{the source must be in shared memory}}
  %0 = nvgpu.ldmatrix %tile[%i, %i] {numTiles = 4 : i32, transpose = false}
      : memref<16x16xf16> -> vector<4x2xf16>
  return
}

// -----

func.func @ldmatrix_f64(%tile: memref<16x16xf64, 3>, %i: index) {
  // expected-error @below {{moves scalars of 4, 8, 16 or 32 bits, not 'f64'}}
  %0 = nvgpu.ldmatrix %tile[%i, %i] {numTiles = 4 : i32, transpose = false}
      : memref<16x16xf64, 3> -> vector<4x1xf64>
  return
}

// -----

func.func @ldmatrix_three_tiles(%tile: memref<16x16xf16, 3>, %i: index) {
  // expected-error @below {{moves 1, 2 or 4 tiles, not 3}}
  %0 = nvgpu.ldmatrix %tile[%i, %i] {numTiles = 3 : i32, transpose = false}
      : memref<16x16xf16, 3> -> vector<3x2xf16>
  return
}

// -----

func.func @ldmatrix_fragment(%tile: memref<16x16xf16, 3>, %i: index) {
  // expected-error @below {{makes 'vector<4x2xf16>', not 'vector<2x4xf16>'}}
  %0 = nvgpu.ldmatrix %tile[%i, %i] {numTiles = 4 : i32, transpose = false}
      : memref<16x16xf16, 3> -> vector<2x4xf16>
  return
}

// -----

func.func @ldmatrix_transposed_bytes(%tile: memref<16x16xi8, 3>, %i: index) {
  // expected-error @below {{can transpose only 16-bit elements, not 'i8'}}
  %0 = nvgpu.ldmatrix %tile[%i, %i] {numTiles = 4 : i32, transpose = true}
      : memref<16x16xi8, 3> -> vector<4x4xi8>
  return
}

// -----

func.func @ldmatrix_indices(%tile: memref<16x16xf16, 3>, %i: index) {
  // expected-error @below {{the source has rank 2, but gets 1 indices}}
  %0 = nvgpu.ldmatrix %tile[%i] {numTiles = 4 : i32, transpose = false}
      : memref<16x16xf16, 3> -> vector<4x2xf16>
  return
}

// -----

func.func @ldmatrix_strided(%tile: memref<16x16xf16, strided<[32, 2]>, 3>, %i: index) {
  // expected-error @below {{the source must have contiguous rows}}
  %0 = nvgpu.ldmatrix %tile[%i, %i] {numTiles = 4 : i32, transpose = false}
      : memref<16x16xf16, strided<[32, 2]>, 3> -> vector<4x2xf16>
  return
}

// -----

func.func @ldmatrix_outside(%tile: memref<16x16xf16, 3>, %i: index) {
  %c16 = arith.constant 16 : index
  // expected-error @below {{the source index 0 is 16, but must be 0 to 15}}
  %0 = nvgpu.ldmatrix %tile[%c16, %i] {numTiles = 4 : i32, transpose = false}
      : memref<16x16xf16, 3> -> vector<4x2xf16>
  return
}

// -----

func.func @ldmatrix_misaligned(%tile: memref<16x16xf16, 3>, %i: index) {
  %c4 = arith.constant 4 : index
  // expected-error @below {{must start on a multiple of 16 bytes, but starts 8 past one}}
  %0 = nvgpu.ldmatrix %tile[%i, %c4] {numTiles = 4 : i32, transpose = false}
      : memref<16x16xf16, 3> -> vector<4x2xf16>
  return
}

// -----

func.func @stmatrix_global(%v: vector<1x2xf16>, %tile: memref<64xf16>, %i: index) {
  // expected-error @below {{the destination must be in shared memory}}
  nvgpu.stmatrix %v, %tile[%i] : vector<1x2xf16> to memref<64xf16>
  return
}

// -----

func.func @copy_from_shared(%src: memref<64xf32, 3>, %dst: memref<64xf32, 3>, %i: index) {
  // expected-error @below {{the source must be in global memory}}
  %0 = nvgpu.device_async_copy %src[%i], %dst[%i], 4 : memref<64xf32, 3> to memref<64xf32, 3>
  return
}

// -----

func.func @copy_to_global(%src: memref<64xf32>, %dst: memref<64xf32>, %i: index) {
  // expected-error @below {{the destination must be in shared memory}}
  %0 = nvgpu.device_async_copy %src[%i], %dst[%i], 4 : memref<64xf32> to memref<64xf32>
  return
}

// -----

func.func @copy_converts(%src: memref<64xf32>, %dst: memref<64xi32, 3>, %i: index) {
  // expected-error @below {{copies bytes and cannot convert 'f32' to 'i32'}}
  %0 = nvgpu.device_async_copy %src[%i], %dst[%i], 4 : memref<64xf32> to memref<64xi32, 3>
  return
}

// -----

func.func @copy_padded_elements(%src: memref<64xi24>, %dst: memref<64xi24, 3>, %i: index) {
  // expected-error @below {{cannot copy 'i24'}}
  %0 = nvgpu.device_async_copy %src[%i], %dst[%i], 4 : memref<64xi24> to memref<64xi24, 3>
  return
}

// -----

func.func @copy_size(%src: memref<64xf32>, %dst: memref<64xf32, 3>, %i: index) {
  // expected-error @below {{copies 4, 8 or 16 bytes, which 3 elements of 'f32' are not}}
  %0 = nvgpu.device_async_copy %src[%i], %dst[%i], 3 : memref<64xf32> to memref<64xf32, 3>
  return
}

// -----

func.func @copy_bypass(%src: memref<64xf32>, %dst: memref<64xf32, 3>, %i: index) {
  // expected-error @below {{can bypass L1 only for 16 bytes, but copies 8}}
  %0 = nvgpu.device_async_copy %src[%i], %dst[%i], 2 {bypassL1}
      : memref<64xf32> to memref<64xf32, 3>
  return
}

// -----

func.func @copy_reads_more(%src: memref<64xf32>, %dst: memref<64xf32, 3>, %i: index) {
  %c5 = arith.constant 5 : index
  // expected-error @below {{srcElements is 5, but must be 0 to 4}}
  %0 = nvgpu.device_async_copy %src[%i], %dst[%i], 4, %c5 : memref<64xf32> to memref<64xf32, 3>
  return
}

// -----

func.func @copy_half_a_byte(%src: memref<64xi4>, %dst: memref<64xi4, 3>, %i: index) {
  %c3 = arith.constant 3 : index
  // expected-error @below {{srcElements of 'i4' must be an even constant}}
  %0 = nvgpu.device_async_copy %src[%i], %dst[%i], 32, %c3 : memref<64xi4> to memref<64xi4, 3>
  return
}

// -----

func.func @copy_past_the_end(%src: memref<6xf32>, %dst: memref<64xf32, 3>, %i: index) {
  %c4 = arith.constant 4 : index
  // expected-error @below {{the source has 2 elements left in its row, but 4 are moved}}
  %0 = nvgpu.device_async_copy %src[%c4], %dst[%i], 4 : memref<6xf32> to memref<64xf32, 3>
  return
}

// -----

func.func @wait(%group: !nvgpu.device.async.token) {
  // expected-error @below {{numGroups is -1}}
  nvgpu.device_async_wait %group {numGroups = -1 : i32}
  return
}
