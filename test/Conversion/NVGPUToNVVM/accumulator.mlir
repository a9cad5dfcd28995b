// RUN: nvgpu-opt %s --convert-nvgpu-to-nvvm | filecheck %s

!c = !nvgpu.warpgroup.accumulator<fragmented = vector<64x16xf32>>

// CHECK-LABEL: @reading_waits
// CHECK: wgmma.wait_group.sync.aligned 0;
func.func @reading_waits(%c: !c) -> vector<2x4xf32> {
  %v = nvgpu.warpgroup.accumulator.to_vector %c : !c -> vector<2x4xf32>
  return %v : vector<2x4xf32>
}

// CHECK-LABEL: @an_explicit_wait_is_the_only_one
// CHECK: wgmma.wait_group.sync.aligned 1;
// CHECK-NOT: wait_group
func.func @an_explicit_wait_is_the_only_one(%c: !c) -> vector<2x4xf32> {
  %done = nvgpu.warpgroup.mma.wait %c {pending = 1} : !c
  %v = nvgpu.warpgroup.accumulator.to_vector %done : !c -> vector<2x4xf32>
  return %v : vector<2x4xf32>
}

// CHECK-LABEL: @swizzled_halves_use_stmatrix
// CHECK-NOT: llvm.store
// CHECK: nvvm.stmatrix {{.*}} : !llvm.ptr<3>, i32, i32, i32, i32
// CHECK-NOT: llvm.store
func.func @swizzled_halves_use_stmatrix(%v: vector<2x4xf32>, %tile: memref<64x16xf16, 3>) {
  %c = nvgpu.warpgroup.accumulator.from_vector %v : vector<2x4xf32> -> !c
  nvgpu.warpgroup.mma.store %c, %tile swizzle = swizzle_32b : !c to memref<64x16xf16, 3>
  return
}

// CHECK-LABEL: @halves_come_in_pairs
// CHECK-SAME: -> !llvm.struct<(i32, i32)>
func.func @halves_come_in_pairs() -> !nvgpu.warpgroup.accumulator<fragmented = vector<64x8xf16>> {
  %zeros = nvgpu.warpgroup.mma.init.accumulator -> <fragmented = vector<64x8xf16>>
  return %zeros : !nvgpu.warpgroup.accumulator<fragmented = vector<64x8xf16>>
}
