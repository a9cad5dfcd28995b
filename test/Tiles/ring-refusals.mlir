// RUN: nvgpu-opt %s --split-input-file --nvgpu-lower-tiles --verify-diagnostics

!ring = !nvgpu.ring<2, registers, [<16x64xf16>]>
gpu.module @kernels {
  gpu.func @in_a_loop(%a: memref<?x?xf16>, %i: index) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    scf.for %k = %i to %i step %i {
      // expected-error @below {{must be at the top level of its kernel}}
      %ring = nvgpu.ring.create : !ring
    }
    gpu.return
  }
}

// -----

!ring = !nvgpu.ring<2, registers, [<16x64xf16>]>
gpu.module @kernels {
  gpu.func @argument(%ring: !ring) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    // expected-error @below {{as an argument; make it in the kernel}}
    nvgpu.ring.release %ring : !ring
    gpu.return
  }
}

// -----

!ring = !nvgpu.ring<2, registers, [<16x64xf16>]>
gpu.module @kernels {
  gpu.func @passed_on(%flag: i1) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %ring = nvgpu.ring.create : !ring
    // expected-error @below {{cannot pass on}}
    %same = arith.select %flag, %ring, %ring : !ring
    gpu.return
  }
}

// -----

!ring = !nvgpu.ring<2, registers, [<16x64xf16>]>
gpu.module @kernels {
  gpu.func @each_warp(%a: memref<?x?xf16>, %i: index) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %ring = nvgpu.ring.create : !ring
    nvgpu.each_warp {
      // expected-error @below {{cannot use a ring in each warp on its own}}
      nvgpu.ring.release %ring : !ring
    }
    gpu.return
  }
}

// -----

!ring = !nvgpu.ring<2, registers, [<16x64xf16>]>
gpu.module @kernels {
  gpu.func @two_fillers(%a: memref<?x?xf16>, %i: index) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %ring = nvgpu.ring.create : !ring
    nvgpu.role first 0 warps 1 {
      // expected-error @below {{uses a ring that one team must fill}}
      nvgpu.ring.fill %ring from %a at (%i, %i) dims [0, 1] : !ring from memref<?x?xf16>
    }
    nvgpu.role first 1 warps 1 {
      nvgpu.ring.fill %ring from %a at (%i, %i) dims [0, 1] : !ring from memref<?x?xf16>
    }
    gpu.return
  }
}

// -----

!ring = !nvgpu.ring<2, registers, [<16x64xf16>]>
gpu.module @kernels {
  gpu.func @unequal_turns(%a: memref<?x?xf16>, %i: index) kernel
      attributes {known_block_size = array<i32: 96, 1, 1>} {
    %ring = nvgpu.ring.create : !ring
    nvgpu.role first 0 warps 1 {
      // expected-error @below {{leaves slots to a team of another size}}
      nvgpu.ring.skip %ring, %i : !ring
    }
    nvgpu.role first 1 warps 2 {
      nvgpu.ring.release %ring : !ring
    }
    gpu.return
  }
}

// -----

!ring = !nvgpu.ring<2, registers, [<16x64xf16>]>
gpu.module @kernels {
  gpu.func @written_source(%a: memref<?x?xf16>, %i: index) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %ring = nvgpu.ring.create : !ring
    nvgpu.ring.fill %ring from %a at (%i, %i) dims [0, 1] : !ring from memref<?x?xf16>
    %zeros = arith.constant dense<0.0> : tensor<8x8xf16>
    // expected-error @below {{writes a buffer that a ring of its kernel reads}}
    nvgpu.tile.store %zeros, %a[%i, %i] : tensor<8x8xf16> to memref<?x?xf16>
    gpu.return
  }
}

// -----

!ring = !nvgpu.ring<2, tma, [<16x64xf16>]>
gpu.module @kernels {
  gpu.func @no_launch(%a: memref<?x?xf16>, %i: index) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %ring = nvgpu.ring.create : !ring
    // expected-error @below {{tma reads only memrefs from outside a gpu.launch that is not async}}
    nvgpu.ring.fill %ring from %a at (%i, %i) dims [0, 1] : !ring from memref<?x?xf16>
    gpu.return
  }
}

// -----

!ring = !nvgpu.ring<2, tma, [<16x64xf16>]>
func.func @rank_six(%a: memref<2x2x2x2x16x64xf16>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c32 = arith.constant 32 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c2, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1) {
    %ring = nvgpu.ring.create : !ring
    // expected-error @below {{tma reads memrefs of rank 5 at most}}
    nvgpu.ring.fill %ring from %a at (%c0, %c0, %c0, %c0, %c0, %c0) dims [4, 5]
        : !ring from memref<2x2x2x2x16x64xf16>
    gpu.terminator
  }
  return
}

// -----

!ring = !nvgpu.ring<2, tma, [<16x64xf16, row_major, swizzle = 128, unit = 32>]>
func.func @wide_unit(%a: memref<?x?xf16>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c32 = arith.constant 32 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c2, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1) {
    // expected-error @below {{TMA and wgmma swizzle in units of 16 bytes}}
    %ring = nvgpu.ring.create : !ring
    nvgpu.ring.fill %ring from %a at (%c0, %c0) dims [0, 1] : !ring from memref<?x?xf16>
    gpu.terminator
  }
  return
}

// -----

!ring = !nvgpu.ring<2, cp_async, [<16x24xf16, row_major, swizzle = 128>]>
func.func @part_of_a_panel(%a: memref<?x?xf16>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c32 = arith.constant 32 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c2, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1) {
    // expected-error @below {{cp_async and tma fill whole panels}}
    %ring = nvgpu.ring.create : !ring
    nvgpu.ring.fill %ring from %a at (%c0, %c0) dims [0, 1] : !ring from memref<?x?xf16>
    // The named layout rules out padding.
    %slot = nvgpu.ring.wait %ring : !ring
    %tile = nvgpu.tile.read %slot
        : <16x24xf16, row_major, swizzle = 128> -> tensor<16x24xf16, #nvgpu.layout<[1, 0]>>
    gpu.terminator
  }
  return
}

// -----

!ring = !nvgpu.ring<2, tma, [<8x64xf16>]>
func.func @uneven_shares(%a: memref<?x?xf16>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c32 = arith.constant 32 : index
  gpu.launch clusters(%cx, %cy, %cz) in (%kx = %c2, %ky = %c1, %kz = %c1)
             blocks(%bx, %by, %bz) in (%gx = %c2, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1) {
    %ring = nvgpu.ring.create : !ring
    // expected-error @below {{its rows in memory are not 2 shares of a multiple of 8}}
    nvgpu.ring.fill %ring from %a at (%c0, %c0) dims [0, 1] {multicast = array<i64: 0>}
        : !ring from memref<?x?xf16>
    gpu.terminator
  }
  return
}
