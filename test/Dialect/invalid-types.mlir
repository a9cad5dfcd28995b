// RUN: nvgpu-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{mbarriers live in shared memory}}
!type = !nvgpu.mbarrier.group<memorySpace = #gpu.address_space<global>>

// -----

// expected-error @below {{needs at least one barrier}}
!type = !nvgpu.mbarrier.group<memorySpace = 3, num_barriers = 0>

// -----

// expected-error @below {{the box of a tensor map must be in shared memory}}
!type = !nvgpu.tensormap.descriptor<tensor = memref<8x8xf32>, swizzle = none,
                                   l2promo = none, oob = zero, interleave = none>

// -----

// expected-error @below {{must have a static, non-empty shape}}
!type = !nvgpu.tensormap.descriptor<tensor = memref<?x8xf32, 3>, swizzle = none,
                                   l2promo = none, oob = zero, interleave = none>

// -----

// expected-error @below {{must have a static, non-empty shape}}
!type = !nvgpu.tensormap.descriptor<tensor = memref<0x8xf32, 3>, swizzle = none,
                                   l2promo = none, oob = zero, interleave = none>

// -----

// expected-error @below {{the box has rank 0, but TMA takes ranks 1 to 5}}
!type = !nvgpu.tensormap.descriptor<tensor = memref<f32, 3>, swizzle = none,
                                   l2promo = none, oob = zero, interleave = none>

// -----

// expected-error @below {{the box has rank 6}}
!type = !nvgpu.tensormap.descriptor<tensor = memref<1x1x1x1x1x8xf32, 3>, swizzle = none,
                                   l2promo = none, oob = zero, interleave = none>

// -----

// expected-error @below {{a box dimension is 257, but TMA takes at most 256}}
!type = !nvgpu.tensormap.descriptor<tensor = memref<257x8xf32, 3>, swizzle = none,
                                   l2promo = none, oob = zero, interleave = none>

// -----

// expected-error @below {{TMA moves scalars of 1, 2, 4 or 8 bytes, not 'i4'}}
!type = !nvgpu.tensormap.descriptor<tensor = memref<64xi4, 3>, swizzle = none,
                                   l2promo = none, oob = zero, interleave = none>

// -----

// expected-error @below {{oob = nan needs f16, bf16, f32 or f64, not 'i32'}}
!type = !nvgpu.tensormap.descriptor<tensor = memref<8xi32, 3>, swizzle = none,
                                   l2promo = none, oob = nan, interleave = none>

// -----

// expected-error @below {{an interleaved tensor map needs rank 3 or more}}
!type = !nvgpu.tensormap.descriptor<tensor = memref<8x8xf16, 3>, swizzle = none,
                                   l2promo = none, oob = zero, interleave = interleave_16b>

// -----

// expected-error @below {{interleave_32b needs swizzle_32b}}
!type = !nvgpu.tensormap.descriptor<tensor = memref<2x8x16xf16, 3>, swizzle = none,
                                   l2promo = none, oob = zero, interleave = interleave_32b>

// -----

// expected-error @below {{a row of the box is 24 bytes, but TMA needs a multiple of 16}}
!type = !nvgpu.tensormap.descriptor<tensor = memref<8x12xf16, 3>, swizzle = none,
                                   l2promo = none, oob = zero, interleave = none>

// -----

// expected-error @below {{a row of the box is 128 bytes, but swizzle_64b takes at most 64}}
!type = !nvgpu.tensormap.descriptor<tensor = memref<8x64xf16, 3>, swizzle = swizzle_64b,
                                   l2promo = none, oob = zero, interleave = none>

// -----

// expected-error @below {{a wgmma tile must be in shared memory}}
!type = !nvgpu.warpgroup.descriptor<tensor = memref<64x16xf16>>

// -----

// expected-error @below {{a wgmma tile must have rank 2}}
!type = !nvgpu.warpgroup.descriptor<tensor = memref<2x64x16xf16, 3>>

// -----

// expected-error @below {{and 8-bit integers, not 'f64'}}
!type = !nvgpu.warpgroup.descriptor<tensor = memref<64x16xf64, 3>>

// -----

// expected-error @below {{'box' needs a 'swizzle'}}
!type = !nvgpu.warpgroup.descriptor<tensor = memref<64x16xf16, 3>, box = [64, 16]>

// -----

// expected-error @below {{'box' must be [rows, 32]}}
!type = !nvgpu.warpgroup.descriptor<tensor = memref<64x64xf16, 3>, swizzle = swizzle_64b,
                                    box = [64, 64]>

// -----

// expected-error @below {{expected one each of 'tensor = memref<...>'}}
!type = !nvgpu.warpgroup.descriptor<tensor = memref<64x16xf16, 3>, swizzle = wide>

// -----

// expected-error @below {{a descriptor needs 'tensor = memref<...>'}}
!type = !nvgpu.warpgroup.descriptor<swizzle = none>

// -----

// expected-error @below {{an accumulator is a fixed matrix of rank 2}}
!type = !nvgpu.warpgroup.accumulator<fragmented = vector<512xf32>>

// -----

// expected-error @below {{wgmma accumulates in f32, f16 or i32, not 'bf16'}}
!type = !nvgpu.warpgroup.accumulator<fragmented = vector<64x8xbf16>>

// -----

// expected-error @below {{an accumulator has a multiple of 64 rows and of 8 columns}}
!type = !nvgpu.warpgroup.accumulator<fragmented = vector<96x8xf32>>

// -----

// expected-error @below {{an accumulator has a multiple of 64 rows and of 8 columns}}
!type = !nvgpu.warpgroup.accumulator<fragmented = vector<64x12xf32>>

// -----

// expected-error @below {{does not fit the 255 registers of each thread}}
!type = !nvgpu.warpgroup.accumulator<fragmented = vector<128x256xf32>>
