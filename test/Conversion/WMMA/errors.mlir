// RUN: nvgpu-opt %s --split-input-file --verify-diagnostics=only-expected --convert-gpu-wmma-to-nvvm=arch=sm_80

func.func @larger_than_buffer(%m: memref<3x3xf16>, %i: index) {
  // expected-error @below {{leaves 'memref<3x3xf16>': its 16x16 matrix covers 0 to 15 of dimension 0, which has 3}}
  // expected-note @below {{pad the buffer to whole matrices}}
  // expected-note @below {{leadDimension is the distance in memory, in elements, from one row of the matrix to the next, which is 3}}
  %0 = gpu.subgroup_mma_load_matrix %m[%i, %i] {leadDimension = 3 : index} : memref<3x3xf16> -> !gpu.mma_matrix<16x16xf16, "AOp">
  return
}

// -----

func.func @past_the_end_of_a_row(%m: memref<32x32xf32>, %c: !gpu.mma_matrix<32x8xf32, "COp">, %i: index) {
  %j = arith.constant 8 : index
  // expected-error @below {{covers 8 to 39 of dimension 1, which has 32}}
  gpu.subgroup_mma_store_matrix %c, %m[%i, %j] {leadDimension = 32 : index, transpose} : !gpu.mma_matrix<32x8xf32, "COp">, memref<32x32xf32>
  return
}

// -----

func.func @last_turn_of_a_loop(%m: memref<16x40xf16>) {
  %c0 = arith.constant 0 : index
  %c16 = arith.constant 16 : index
  %c40 = arith.constant 40 : index
  scf.for %k = %c0 to %c40 step %c16 {
    // expected-error @below {{covers 32 to 47 of dimension 1, which has 40}}
    %0 = gpu.subgroup_mma_load_matrix %m[%c0, %k] {leadDimension = 40 : index} : memref<16x40xf16> -> !gpu.mma_matrix<16x16xf16, "AOp">
  }
  return
}

// -----

func.func @flat_buffer(%m: memref<256xf16>, %i: index) {
  // expected-error @below {{covers 0 to 495 of dimension 0, which has 256}}
  %0 = gpu.subgroup_mma_load_matrix %m[%i] {leadDimension = 32 : index} : memref<256xf16> -> !gpu.mma_matrix<16x16xf16, "AOp">
  return
}

// -----

func.func @width_of_the_fragment(%m: memref<64x64xf16>, %i: index) {
  // expected-error @below {{has leadDimension = 16, so its rows do not follow those of 'memref<64x64xf16>'}}
  // expected-note @below {{which is 64 for the rows of}}
  %0 = gpu.subgroup_mma_load_matrix %m[%i, %i] {leadDimension = 16 : index} : memref<64x64xf16> -> !gpu.mma_matrix<16x16xf16, "AOp">
  return
}

// -----

func.func @negative(%m: memref<?xf16>, %i: index) {
  // expected-error @below {{has leadDimension = -16, but it must be 0 to 2^31 - 1}}
  %0 = gpu.subgroup_mma_load_matrix %m[%i] {leadDimension = -16 : index} : memref<?xf16> -> !gpu.mma_matrix<16x16xf16, "AOp">
  return
}

// -----

func.func @store_to_one_row(%m: memref<?xf32>, %c: !gpu.mma_matrix<16x16xf32, "COp">, %i: index) {
  // expected-error @below {{has leadDimension = 0, so its rows of 16 elements overlap}}
  gpu.subgroup_mma_store_matrix %c, %m[%i] {leadDimension = 0 : index} : !gpu.mma_matrix<16x16xf32, "COp">, memref<?xf32>
  return
}

// -----

func.func @odd_pitch(%m: memref<20x20xf16>, %i: index) {
  // expected-error @below {{has leadDimension = 20, but each row must start on 16 bytes; pad the buffer's rows to a multiple of 8 elements}}
  %0 = gpu.subgroup_mma_load_matrix %m[%i, %i] {leadDimension = 20 : index} : memref<20x20xf16> -> !gpu.mma_matrix<16x16xf16, "AOp">
  return
}

// -----

func.func @odd_start(%m: memref<32x32xf16>, %i: index) {
  %j = arith.constant 3 : index
  // expected-error @below {{starts 3 elements into its buffer, but must start on 16 bytes}}
  %0 = gpu.subgroup_mma_load_matrix %m[%i, %j] {leadDimension = 32 : index} : memref<32x32xf16> -> !gpu.mma_matrix<16x16xf16, "AOp">
  return
}

// -----

func.func @too_few_indices(%m: memref<16x16xf16>, %i: index) {
  // expected-error @below {{has 1 indices for 'memref<16x16xf16>', which needs 2}}
  %0 = gpu.subgroup_mma_load_matrix %m[%i] {leadDimension = 16 : index} : memref<16x16xf16> -> !gpu.mma_matrix<16x16xf16, "AOp">
  return
}

// -----

func.func @other_element(%m: memref<16x16xf32>, %i: index) {
  // expected-error @below {{moves 'f16' and converts nothing, but the memref holds 'f32'}}
  %0 = gpu.subgroup_mma_load_matrix %m[%i, %i] {leadDimension = 16 : index} : memref<16x16xf32> -> !gpu.mma_matrix<16x16xf16, "AOp">
  return
}

// -----

func.func @stack(%i: index) {
  %m = memref.alloca() : memref<16x16xf16>
  // expected-error @below {{needs memory that the whole warp sees}}
  %0 = gpu.subgroup_mma_load_matrix %m[%i, %i] {leadDimension = 16 : index} : memref<16x16xf16> -> !gpu.mma_matrix<16x16xf16, "AOp">
  return
}

// -----

func.func @no_such_fragment(%x: f16) {
  // expected-error @below {{but sm_80 has no such fragment}}
  // expected-note @below {{sm_80 has, as MxNxK: f16 into f16 or f32 at 16x16x16, 32x8x16, 8x32x16; bf16 into f32 at 16x16x16, 32x8x16, 8x32x16; s8 or u8 into s32 at 16x16x16, 32x8x16, 8x32x16; tf32 into f32 at 16x16x8; f64 into f64 at 8x8x4}}
  %0 = gpu.subgroup_mma_constant_matrix %x : !gpu.mma_matrix<4x4xf16, "AOp">
  return
}

// -----

!a = !gpu.mma_matrix<32x16xf16, "AOp">
!b = !gpu.mma_matrix<16x32xf16, "BOp">
!c = !gpu.mma_matrix<32x32xf32, "COp">
func.func @no_such_product(%a: !a, %b: !b, %c: !c) {
  // expected-error @below {{multiplies f16 by f16 into f32 at 32x32x16, which sm_80 cannot do}}
  %0 = gpu.subgroup_mma_compute %a, %b, %c : !a, !b -> !c
  return
}

// -----

!a = !gpu.mma_matrix<16x16xf16, "AOp">
!b = !gpu.mma_matrix<16x16xf16, "BOp">
!c = !gpu.mma_matrix<16x16xf16, "COp">
func.func @bf16_accumulator(%a: !a, %b: !b, %c: !c) {
  // expected-error @below {{multiplies bf16 by bf16 into bf16}}
  %0 = gpu.subgroup_mma_compute %a, %b, %c {nvgpu.bf16} : !a, !b -> !c
  return
}

// -----

!a = !gpu.mma_matrix<16x16xf16, "AOp">
!b = !gpu.mma_matrix<16x16xf16, "BOp">
!c = !gpu.mma_matrix<16x16xf32, "COp">
func.func @two_kinds_of_product(%a: !a, %b: !b, %c: !c) {
  // expected-note @below {{the other product}}
  %0 = gpu.subgroup_mma_compute %a, %b, %c {nvgpu.bf16} : !a, !b -> !c
  // expected-error @below {{shares its "AOp" fragment with another kind of product}}
  %1 = gpu.subgroup_mma_compute %a, %b, %0 : !a, !b -> !c
  return
}

// -----

!a = !gpu.mma_matrix<16x16xf16, "AOp">
func.func @two_layouts(%m: memref<16x16xf16>, %i: index, %which: i1) {
  %0 = scf.if %which -> !a {
    // expected-note @below {{the other load}}
    %1 = gpu.subgroup_mma_load_matrix %m[%i, %i] {leadDimension = 16 : index} : memref<16x16xf16> -> !a
    scf.yield %1 : !a
  } else {
    // expected-error @below {{a product names one layout}}
    %1 = gpu.subgroup_mma_load_matrix %m[%i, %i] {leadDimension = 16 : index, transpose} : memref<16x16xf16> -> !a
    scf.yield %1 : !a
  }
  return
}

// -----

!c = !gpu.mma_matrix<16x16xf32, "COp">
func.func @one_operand(%c: !c) {
  // expected-error @below {{subf takes 2 matrices, but has 1}}
  %0 = gpu.subgroup_mma_elementwise subf %c : (!c) -> !c
  return
}

// -----

!c = !gpu.mma_matrix<16x16xf32, "COp">
func.func @integer_op_on_floats(%c: !c) {
  // expected-error @below {{addi works on integers, but the matrix holds 'f32'}}
  %0 = gpu.subgroup_mma_elementwise addi %c, %c : (!c, !c) -> !c
  return
}

// -----

!c = !gpu.mma_matrix<16x16xf16, "COp">
func.func @change_of_role(%c: !c) {
  // expected-error @below {{negatef gives its operands' type}}
  %0 = gpu.subgroup_mma_elementwise negatef %c : (!c) -> !gpu.mma_matrix<16x16xf16, "AOp">
  return
}

// -----

!c = !gpu.mma_matrix<16x16xf32, "COp">
func.func @narrowing(%c: !c) {
  // expected-error @below {{extf takes an f16 "COp" matrix to an f32 one of its shape}}
  %0 = gpu.subgroup_mma_elementwise extf %c : (!c) -> !gpu.mma_matrix<16x16xf16, "COp">
  return
}

// -----

func.func @element_of_an_input(%a: !gpu.mma_matrix<16x16xf16, "AOp">, %i: index) {
  // expected-error @below {{needs a "COp" matrix}}
  %0 = gpu.subgroup_mma_extract_thread_local %a[%i] : !gpu.mma_matrix<16x16xf16, "AOp"> -> f16
  return
}

// -----

func.func @ninth_element(%c: !gpu.mma_matrix<16x16xf16, "COp">) {
  %i = arith.constant 8 : index
  // expected-error @below {{takes one index, below the 8 elements that a lane holds}}
  %0 = gpu.subgroup_mma_extract_thread_local %c[%i] : !gpu.mma_matrix<16x16xf16, "COp"> -> f16
  return
}

// -----

!half = !gpu.mma_matrix<16x16xf16, "COp">
!full = !gpu.mma_matrix<16x16xf32, "COp">
!a = !gpu.mma_matrix<16x8xf32, "AOp">
!b = !gpu.mma_matrix<8x16xf32, "BOp">

func.func @extended_into_a_product_of_f32(%a: !a, %b: !b, %half: !half) -> !full {
  // expected-error @below {{extf gives the accumulator of a product of f32}}
  %c = gpu.subgroup_mma_elementwise extf %half : (!half) -> !full
  %d = gpu.subgroup_mma_compute %a, %b, %c : !a, !b -> !full
  return %d : !full
}
