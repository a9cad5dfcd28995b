// Every op, type and attribute of upstream's nvgpu, with and without each optional part.

!one = !nvgpu.mbarrier.group<memorySpace = 3>
!four = !nvgpu.mbarrier.group<memorySpace = #gpu.address_space<workgroup>, num_barriers = 4>
!tile = memref<64x64xf16, 3>
!map = !nvgpu.tensormap.descriptor<tensor = !tile, swizzle = swizzle_128b, l2promo = l2promo_64b,
                                   oob = nan, interleave = none>
!line = !nvgpu.tensormap.descriptor<tensor = memref<8xf32, 3>, swizzle = swizzle_64b,
                                    l2promo = none, oob = zero, interleave = none>
!narrow = !nvgpu.tensormap.descriptor<tensor = memref<64x8xf16, 3>, swizzle = swizzle_32b,
                                      l2promo = l2promo_128b, oob = zero, interleave = none>
!channels = !nvgpu.tensormap.descriptor<tensor = memref<2x8x16xf16, 3>, swizzle = swizzle_32b,
                                        l2promo = l2promo_256b, oob = zero,
                                        interleave = interleave_32b>
!operand = !nvgpu.warpgroup.descriptor<tensor = !tile>
!sums = !nvgpu.warpgroup.accumulator<fragmented = vector<64x64xf32>>

func.func private @attributes(!narrow, !channels) attributes {
  swizzle = #nvgpu<swizzle swizzle_32b>, l2promo = #nvgpu<l2promo none>, oob = #nvgpu<oob nan>,
  interleave = #nvgpu<interleave interleave_16b>, rounding = #nvgpu<rcp_rounding_mode rz>}

func.func @mma(%h4: vector<4x2xf16>, %h2: vector<2x2xf16>, %f4: vector<4x1xf32>,
               %f2: vector<2x1xf32>, %c: vector<2x2xf32>, %b4: vector<4x4xi8>, %b2: vector<2x4xi8>,
               %n: vector<2x2xi32>, %places: vector<2xi16>) {
  %0 = nvgpu.mma.sync(%h4, %h2, %c) {mmaShape = [16, 8, 16]}
      : (vector<4x2xf16>, vector<2x2xf16>, vector<2x2xf32>) -> vector<2x2xf32>
  %1 = nvgpu.mma.sync(%f4, %f2, %0) {mmaShape = [16, 8, 8], tf32Enabled, note = "kept"}
      : (vector<4x1xf32>, vector<2x1xf32>, vector<2x2xf32>) -> vector<2x2xf32>
  %2 = nvgpu.mma.sync(%b4, %b2, %n) {mmaShape = [16, 8, 32]}
      : (vector<4x4xi8>, vector<2x4xi8>, vector<2x2xi32>) -> vector<2x2xi32>
  %3 = nvgpu.mma.sp.sync(%h2, %h2, %c) metadata(%places) {mmaShape = [16, 8, 16]}
      : (vector<2x2xf16>, vector<2x2xf16>, vector<2x2xf32>) -> vector<2x2xf32>
  %4 = nvgpu.mma.sp.sync(%f2, %f2, %c) metadata(%places)
      {mmaShape = [16, 8, 8], sparsitySelector = 1 : i32, tf32Enabled}
      : (vector<2x1xf32>, vector<2x1xf32>, vector<2x2xf32>) -> vector<2x2xf32>
  %5 = nvgpu.rcp %1 {rounding = approx, ftz} : vector<2x2xf32>
  return
}

func.func @copies(%global: memref<?xf16>, %tile: !tile, %i: index) {
  %0 = nvgpu.ldmatrix %tile[%i, %i] {numTiles = 1 : i32, transpose = false} : !tile -> vector<1x2xf16>
  %1 = nvgpu.ldmatrix %tile[%i, %i] {numTiles = 4 : i32, transpose = true} : !tile -> vector<4x2xf16>
  %2 = nvgpu.device_async_copy %global[%i], %tile[%i, %i], 2 : memref<?xf16> to !tile
  %3 = nvgpu.device_async_copy %global[%i], %tile[%i, %i], 8, %i {bypassL1} : memref<?xf16> to !tile
  %4 = nvgpu.device_async_create_group %2, %3
  %5 = nvgpu.device_async_create_group
  nvgpu.device_async_wait %4 {numGroups = 1 : i32}
  nvgpu.device_async_wait %5
  return
}

func.func @mbarriers(%i: index, %count: index, %flag: i1) {
  %one = nvgpu.mbarrier.create -> !one
  %four = nvgpu.mbarrier.create -> !four
  %0 = nvgpu.mbarrier.get %one[%i] : !one -> i32
  %1 = nvgpu.mbarrier.get %four[%i] : !four -> i64
  nvgpu.mbarrier.init %one[%i], %count : !one
  nvgpu.mbarrier.init %four[%i], %count, predicate = %flag : !four
  %2 = nvgpu.mbarrier.arrive %one[%i] : !one -> !nvgpu.mbarrier.token
  %3 = nvgpu.mbarrier.arrive.nocomplete %four[%i], %count : !four -> !nvgpu.mbarrier.token
  nvgpu.mbarrier.arrive.expect_tx %one[%i], %count : !one
  nvgpu.mbarrier.arrive.expect_tx %four[%i], %count, predicate = %flag : !four
  %4 = nvgpu.mbarrier.test.wait %one[%i], %2 : !one, !nvgpu.mbarrier.token
  nvgpu.mbarrier.try_wait.parity %four[%i], %flag, %count : !four
  return
}

func.func @tma(%global: memref<*xf16>, %line: !line, %tile: !tile, %row: memref<8xf32, 3>,
               %one: !one, %i: index, %j: index, %mask: i16, %flag: i1) {
  %map = nvgpu.tma.create.descriptor %global box[%i, %j] : memref<*xf16> -> !map
  nvgpu.tma.prefetch.descriptor %map : !map
  nvgpu.tma.prefetch.descriptor %line, predicate = %flag : !line
  nvgpu.tma.fence.descriptor %map : !map
  nvgpu.tma.async.load %line[%i], %one[%j] to %row : !line, !one -> memref<8xf32, 3>
  nvgpu.tma.async.load %map[%i, %j], %one[%j] to %tile multicast_mask = %mask : !map, !one -> !tile
  nvgpu.tma.async.load %map[%i, %j], %one[%j] to %tile, predicate = %flag : !map, !one -> !tile
  nvgpu.tma.async.store %row to %line[%i] : memref<8xf32, 3> -> !line
  nvgpu.tma.async.store %tile to %map[%i, %j], predicate = %flag : !tile -> !map
  return
}

func.func @warpgroups(%tile: !tile, %map: !map, %out: memref<64x64xf32, 3>) {
  %a = nvgpu.warpgroup.generate.descriptor %tile, %map : !tile, !map -> !operand
  %0 = nvgpu.warpgroup.mma.init.accumulator -> !sums
  %1 = nvgpu.warpgroup.mma %a, %a, %0 : !operand, !operand, !sums -> !sums
  %3 = nvgpu.warpgroup.mma %a, %a, %1 {transposeB} : !operand, !operand, !sums -> !sums
  %4 = nvgpu.warpgroup.mma %a, %a, %3 {waitGroup = 0} : !operand, !operand, !sums -> !sums
  %5 = nvgpu.warpgroup.mma %a, %a, %4 {transposeA, transposeB, waitGroup = 2}
      : !operand, !operand, !sums -> !sums
  nvgpu.warpgroup.mma.store %5, %out : !sums to memref<64x64xf32, 3>
  return
}

!any = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @steps(%a: !any {transform.consumed}, %b: !any {transform.consumed},
                                  %c: !any {transform.consumed}) {
    %0 = transform.nvgpu.create_async_groups %a : (!any) -> !any
    %1 = transform.nvgpu.create_async_groups %0 {bypass_l1} : (!any) -> !any
    %2 = transform.nvgpu.pipeline_shared_memory_copies failures(suppress) %1 {depth = 2}
        : (!any) -> !any
    %3 = transform.nvgpu.pipeline_shared_memory_copies failures(propagate) %2
        {depth = 4, peel_epilogue} : (!any) -> !any
    transform.nvgpu.rewrite_matmul_as_mma_sync %3 : (!any) -> ()
    transform.nvgpu.rewrite_copy_as_tma %b : (!any) -> ()
    transform.apply_conversion_patterns to %c {
      transform.apply_conversion_patterns.nvgpu.nvgpu_to_nvvm
    } with type_converter {
      transform.apply_conversion_patterns.memref.memref_to_llvm_type_converter
    } : !any
    transform.yield
  }
}
