// RUN: nvgpu-opt %s --canonicalize --cse | filecheck %s

!tile = memref<64x16xf16, 3>
!group = !nvgpu.mbarrier.group<memorySpace = 3>
!map = !nvgpu.tensormap.descriptor<tensor = !tile, swizzle = swizzle_32b,
                                   l2promo = none, oob = zero, interleave = none>
!operand = !nvgpu.warpgroup.descriptor<tensor = !tile>
!sums = !nvgpu.warpgroup.accumulator<fragmented = vector<64x64xf32>>
!row = vector<1x2xf16>

// CHECK-LABEL: @unused_values_go
// CHECK-NEXT: return
func.func @unused_values_go(%tile: !tile, %map: !map, %i: index, %x: vector<2xf32>) {
  %0 = nvgpu.ldmatrix %tile[%i, %i] {numTiles = 1 : i32, transpose = false} : !tile -> !row
  %1 = nvgpu.warpgroup.generate.descriptor %tile, %map : !tile, !map -> !operand
  %2 = nvgpu.warpgroup.mma.init.accumulator -> !sums
  %3 = nvgpu.rcp %x {rounding = rn} : vector<2xf32>
  %4 = nvgpu.mbarrier.create -> !group
  return
}

// CHECK-LABEL: @unused_results_of_effects_stay
// CHECK-NEXT: nvgpu.device_async_copy
// CHECK-COUNT-2: nvgpu.device_async_create_group
// CHECK-COUNT-2: nvgpu.mbarrier.arrive
// CHECK-COUNT-2: nvgpu.warpgroup.mma
func.func @unused_results_of_effects_stay(%far: memref<?xf16>, %tile: !tile, %group: !group,
                                          %x: !operand, %sums: !sums, %i: index) {
  %0 = nvgpu.device_async_copy %far[%i], %tile[%i, %i], 8 : memref<?xf16> to !tile
  %1 = nvgpu.device_async_create_group
  %2 = nvgpu.device_async_create_group
  %3 = nvgpu.mbarrier.arrive %group[%i] : !group -> !nvgpu.mbarrier.token
  %4 = nvgpu.mbarrier.arrive %group[%i] : !group -> !nvgpu.mbarrier.token
  %5 = nvgpu.warpgroup.mma %x, %x, %sums : !operand, !operand, !sums -> !sums
  %6 = nvgpu.warpgroup.mma %x, %x, %sums : !operand, !operand, !sums -> !sums
  return
}

// CHECK-LABEL: @groups_stay_apart
// CHECK-COUNT-2: nvgpu.mbarrier.create
func.func @groups_stay_apart() -> (!group, !group) {
  %full = nvgpu.mbarrier.create -> !group
  %empty = nvgpu.mbarrier.create -> !group
  return %full, %empty : !group, !group
}

// CHECK-LABEL: @loads_merge_but_not_across_a_wait
// CHECK: %[[OLD:.*]] = nvgpu.ldmatrix
// CHECK-NEXT: nvgpu.mbarrier.try_wait.parity
// CHECK-NEXT: %[[NEW:.*]] = nvgpu.ldmatrix
// CHECK-NEXT: return %[[OLD]], %[[OLD]], %[[NEW]]
func.func @loads_merge_but_not_across_a_wait(%tile: !tile, %full: !group, %i: index, %parity: i1)
    -> (!row, !row, !row) {
  %0 = nvgpu.ldmatrix %tile[%i, %i] {numTiles = 1 : i32, transpose = false} : !tile -> !row
  %1 = nvgpu.ldmatrix %tile[%i, %i] {numTiles = 1 : i32, transpose = false} : !tile -> !row
  nvgpu.mbarrier.try_wait.parity %full[%i], %parity, %i : !group
  %2 = nvgpu.ldmatrix %tile[%i, %i] {numTiles = 1 : i32, transpose = false} : !tile -> !row
  return %0, %1, %2 : !row, !row, !row
}

// CHECK-LABEL: @polls_stay_apart
// CHECK-COUNT-2: nvgpu.mbarrier.try_wait
func.func @polls_stay_apart(%full: !group, %i: index, %parity: i1) -> (i1, i1) {
  %first = nvgpu.mbarrier.try_wait %full[%i], %parity : !group
  %second = nvgpu.mbarrier.try_wait %full[%i], %parity : !group
  return %first, %second : i1, i1
}
