module {
  func.func @atomic(%arg0: memref<?xi32>, %arg1: index, %arg2: i32, %arg3: i32) {
    %0 = nvgpu.atomic  add %arg0[%arg1], %arg3 : memref<?xi32>
    %1 = nvgpu.atomic  cas %arg0[%arg1], %arg2, %arg3 : memref<?xi32>
    return
  }
  func.func @bulk_async_load(%arg0: memref<?xf32>, %arg1: memref<256xf32, 3>, %arg2: !nvgpu.mbarrier.group<memorySpace = 3 : i64>, %arg3: index, %arg4: index) {
    %c0 = arith.constant 0 : index
    nvgpu.bulk.async.load %arg0[%arg3], %arg1[%c0], %arg4, %arg2[%c0] : memref<?xf32> to memref<256xf32, 3>, <memorySpace = 3 : i64>
    return
  }
  func.func @bulk_async_store(%arg0: memref<256xf32, 3>, %arg1: memref<?xf32>, %arg2: index, %arg3: index) {
    %c0 = arith.constant 0 : index
    nvgpu.bulk.async.store %arg0[%c0], %arg1[%arg2], %arg3 : memref<256xf32, 3> to memref<?xf32>
    return
  }
  func.func @cluster_arrive() {
    nvgpu.cluster.arrive {relaxed}
    return
  }
  func.func @cluster_wait() {
    nvgpu.cluster.arrive
    nvgpu.cluster.wait
    return
  }
  func.func @device_async_copy(%arg0: memref<?xf16>, %arg1: memref<64xf16, 3>, %arg2: index, %arg3: index) {
    %0 = nvgpu.device_async_copy %arg0[%arg2], %arg1[%arg2], 8, %arg3 {bypassL1} : memref<?xf16> to memref<64xf16, 3>
    return
  }
  func.func @device_async_create_group(%arg0: !nvgpu.device.async.token) {
    %0 = nvgpu.device_async_create_group %arg0
    return
  }
  func.func @device_async_wait(%arg0: !nvgpu.device.async.token) {
    nvgpu.device_async_wait %arg0 {numGroups = 2 : i32}
    return
  }
  func.func @each_warp(%arg0: memref<?x?xf32>, %arg1: index, %arg2: index) {
    nvgpu.each_warp {
      %cst = arith.constant dense<0.000000e+00> : tensor<16x16xf32>
      nvgpu.tile.store %cst, %arg0[%arg1, %arg2] : tensor<16x16xf32> to memref<?x?xf32>
    }
    return
  }
  func.func @elect() {
    %0 = nvgpu.elect
    return
  }
  func.func @fence() {
    nvgpu.fence
    return
  }
  func.func @fence_mbarrier_init() {
    nvgpu.fence.mbarrier.init
    nvgpu.cluster.arrive {relaxed}
    nvgpu.cluster.wait
    return
  }
  func.func @fence_proxy_async() {
    nvgpu.fence.proxy.async
    gpu.barrier
    return
  }
  func.func @ldmatrix(%arg0: memref<16x16xf16, 3>, %arg1: index, %arg2: index) {
    %0 = nvgpu.ldmatrix %arg0[%arg1, %arg2] {numTiles = 4 : i32, transpose = false} : memref<16x16xf16, 3> -> vector<4x2xf16>
    return
  }
  func.func @load(%arg0: memref<?xf16>, %arg1: index, %arg2: i1) {
    %0 = nvgpu.load %arg0[%arg1], predicate = %arg2 : memref<?xf16> -> vector<8xf16>
    return
  }
  func.func @locate_tile(%arg0: index, %arg1: index, %arg2: index) {
    %0:2 = nvgpu.locate_tile %arg0 in [%arg1, %arg2] band 8
    return
  }
  func.func @mbarrier_arrive(%arg0: !nvgpu.mbarrier.group<memorySpace = 3 : i64>, %arg1: index) {
    %0 = nvgpu.mbarrier.arrive %arg0[%arg1] : <memorySpace = 3 : i64> -> !nvgpu.mbarrier.token
    return
  }
  func.func @mbarrier_arrive_expect_tx(%arg0: !nvgpu.mbarrier.group<memorySpace = 3 : i64>, %arg1: index, %arg2: index) {
    nvgpu.mbarrier.arrive.expect_tx %arg0[%arg1], %arg2 : <memorySpace = 3 : i64>
    return
  }
  func.func @mbarrier_arrive_nocomplete(%arg0: !nvgpu.mbarrier.group<memorySpace = 3 : i64>, %arg1: index, %arg2: index) {
    %0 = nvgpu.mbarrier.arrive.nocomplete %arg0[%arg1], %arg2 : <memorySpace = 3 : i64> -> !nvgpu.mbarrier.token
    return
  }
  func.func @mbarrier_arrive_remote(%arg0: !nvgpu.mbarrier.group<memorySpace = 3 : i64>, %arg1: index, %arg2: index, %arg3: i1) {
    nvgpu.mbarrier.arrive.remote %arg0[%arg1], %arg2, predicate = %arg3 : <memorySpace = 3 : i64>
    return
  }
  func.func @mbarrier_create() {
    %0 = nvgpu.mbarrier.create -> <memorySpace = 3 : i64, num_barriers = 4>
    return
  }
  func.func @mbarrier_get(%arg0: !nvgpu.mbarrier.group<memorySpace = 3 : i64>, %arg1: index) {
    %0 = nvgpu.mbarrier.get %arg0[%arg1] : <memorySpace = 3 : i64> -> i32
    return
  }
  func.func @mbarrier_init(%arg0: !nvgpu.mbarrier.group<memorySpace = 3 : i64>, %arg1: index, %arg2: index, %arg3: i1) {
    nvgpu.mbarrier.init %arg0[%arg1], %arg2, predicate = %arg3 : <memorySpace = 3 : i64>
    return
  }
  func.func @mbarrier_test_wait(%arg0: !nvgpu.mbarrier.group<memorySpace = 3 : i64>, %arg1: index, %arg2: !nvgpu.mbarrier.token) {
    %0 = nvgpu.mbarrier.test.wait %arg0[%arg1], %arg2 : <memorySpace = 3 : i64>, !nvgpu.mbarrier.token
    return
  }
  func.func @mbarrier_try_wait(%arg0: !nvgpu.mbarrier.group<memorySpace = 3 : i64>, %arg1: index, %arg2: i1) {
    %0 = nvgpu.mbarrier.try_wait %arg0[%arg1], %arg2 : <memorySpace = 3 : i64>
    return
  }
  func.func @mbarrier_try_wait_parity(%arg0: !nvgpu.mbarrier.group<memorySpace = 3 : i64>, %arg1: index, %arg2: i1) {
    %c10000000 = arith.constant 10000000 : index
    nvgpu.mbarrier.try_wait.parity %arg0[%arg1], %arg2, %c10000000 : <memorySpace = 3 : i64>
    return
  }
  func.func @mma_sp_sync(%arg0: vector<4x2xf16>, %arg1: vector<4x2xf16>, %arg2: vector<2x2xf32>, %arg3: vector<2xi16>) {
    %0 = nvgpu.mma.sp.sync(%arg0, %arg1, %arg2) metadata(%arg3) {mmaShape = [16, 8, 32]} : (vector<4x2xf16>, vector<4x2xf16>, vector<2x2xf32>) -> vector<2x2xf32>
    return
  }
  func.func @mma_sync(%arg0: vector<4x2xf16>, %arg1: vector<2x2xf16>, %arg2: vector<2x2xf32>) {
    %0 = nvgpu.mma.sync(%arg0, %arg1, %arg2) {mmaShape = [16, 8, 16]} : (vector<4x2xf16>, vector<2x2xf16>, vector<2x2xf32>) -> vector<2x2xf32>
    return
  }
  func.func @named_barrier_arrive(%arg0: index, %arg1: index) {
    nvgpu.named_barrier.arrive %arg0, %arg1
    return
  }
  func.func @named_barrier_sync(%arg0: index, %arg1: index) {
    nvgpu.named_barrier.sync %arg0, %arg1
    return
  }
  func.func @rcp(%arg0: vector<2xf32>) {
    %0 = nvgpu.rcp %arg0{rounding =  approx, ftz} : vector<2xf32>
    return
  }
  func.func @ring_create() {
    %0 = nvgpu.ring.create : <4, tma, [<128x64xf16>, <64x256xf16>]>
    return
  }
  func.func @ring_fill(%arg0: !nvgpu.ring<4, tma, [<128x64xf16>, <64x256xf16>]>, %arg1: memref<?x?xf16>, %arg2: memref<?x?xf16>, %arg3: index, %arg4: index, %arg5: index) {
    nvgpu.ring.fill %arg0 from %arg1, %arg2 at (%arg3, %arg5), (%arg4, %arg5) dims [0, 1, 1, 0] : <4, tma, [<128x64xf16>, <64x256xf16>]> from memref<?x?xf16>, memref<?x?xf16>
    return
  }
  func.func @ring_release(%arg0: !nvgpu.ring<2, registers, [<64x64xf32>]>) {
    nvgpu.ring.release %arg0 : <2, registers, [<64x64xf32>]>
    return
  }
  func.func @ring_skip(%arg0: !nvgpu.ring<4, tma, [<64x64xf16>]>, %arg1: index) {
    nvgpu.ring.skip %arg0, %arg1 : <4, tma, [<64x64xf16>]>
    return
  }
  func.func @ring_wait(%arg0: !nvgpu.ring<3, cp_async, [<128x32xf16>, <32x128xf16>]>) {
    %0:2 = nvgpu.ring.wait %arg0 {ahead = 1 : i64} : <3, cp_async, [<128x32xf16>, <32x128xf16>]>
    return
  }
  func.func @role() {
    nvgpu.role first 0 warps 8 registers 232 {
    }
    nvgpu.role first 8 warps 4 registers 40 {
    }
    return
  }
  func.func @setmaxnreg() {
    nvgpu.setmaxnreg  decrease 40
    return
  }
  func.func @stmatrix(%arg0: vector<4x2xf16>, %arg1: memref<16x16xf16, 3>, %arg2: index, %arg3: index) {
    nvgpu.stmatrix %arg0, %arg1[%arg2, %arg3] : vector<4x2xf16> to memref<16x16xf16, 3>
    return
  }
  func.func @store(%arg0: vector<8xf16>, %arg1: memref<?xf16>, %arg2: index, %arg3: i1) {
    nvgpu.store %arg0, %arg1[%arg2], predicate = %arg3 : vector<8xf16> to memref<?xf16>
    return
  }
  func.func @team_sync() {
    nvgpu.team.sync {fence}
    return
  }
  func.func @tile_broadcast(%arg0: tensor<1x32xf32>) {
    %0 = nvgpu.tile.broadcast %arg0 : tensor<1x32xf32> -> tensor<64x32xf32>
    return
  }
  func.func @tile_convert_layout(%arg0: tensor<8x32xf32>) {
    %0 = nvgpu.tile.convert_layout %arg0 : tensor<8x32xf32> -> tensor<8x32xf32, #nvgpu.layout<[0, 1], [0, 2], [0, 4], [0, 8], [0, 16]>>
    return
  }
  func.func @tile_dot(%arg0: tensor<64x32xf16>, %arg1: !nvgpu.shared_tile<32x64xf16>, %arg2: tensor<64x64xf32>) {
    %0 = nvgpu.tile.dot  mma_sync %arg0, %arg1, %arg2 {mmaShape = array<i64: 16, 8, 16>} : tensor<64x32xf16>, !nvgpu.shared_tile<32x64xf16>, tensor<64x64xf32>
    return
  }
  func.func @tile_iota() {
    %0 = nvgpu.tile.iota : tensor<1x64xi32>
    return
  }
  func.func @tile_item(%arg0: tensor<1x1xf32>) {
    %0 = nvgpu.tile.item %arg0 : tensor<1x1xf32>
    return
  }
  func.func @tile_load(%arg0: memref<?x?xf16>, %arg1: memref<?xf32>, %arg2: index, %arg3: index) {
    %0 = nvgpu.tile.load %arg0[%arg2, %arg3] : memref<?x?xf16> -> tensor<64x32xf16>
    %1 = nvgpu.tile.load %arg0[%arg2, %arg3] dims [1, 0] : memref<?x?xf16> -> tensor<32x64xf16>
    %2 = nvgpu.tile.load %arg1[%arg3] : memref<?xf32> -> tensor<1x32xf32>
    return
  }
  func.func @tile_map(%arg0: memref<?xf32>, %arg1: tensor<1x64xindex>) {
    %0 = nvgpu.tile.map %arg1 : tensor<1x64xindex> -> tensor<1x64xf32> {
    ^bb0(%arg2: index):
      %1 = memref.load %arg0[%arg2] : memref<?xf32>
      nvgpu.yield %1 : f32
    }
    return
  }
  func.func @tile_read(%arg0: !nvgpu.shared_tile<64x128xf16>) {
    %0 = nvgpu.tile.read %arg0 : <64x128xf16> -> tensor<64x128xf16>
    return
  }
  func.func @tile_reduce(%arg0: tensor<64x128xf32>) {
    %0 = nvgpu.tile.reduce %arg0 : tensor<64x128xf32> -> tensor<64x1xf32> {
    ^bb0(%arg1: f32, %arg2: f32):
      %1 = arith.maximumf %arg1, %arg2 : f32
      nvgpu.yield %1 : f32
    }
    return
  }
  func.func @tile_share(%arg0: tensor<64x128xf16>) {
    %0 = nvgpu.tile.share %arg0 : tensor<64x128xf16> -> <64x128xf16>
    return
  }
  func.func @tile_slice(%arg0: tensor<64x256xf32>) {
    %0 = nvgpu.tile.slice %arg0[0, 128] : tensor<64x256xf32> -> tensor<64x64xf32>
    return
  }
  func.func @tile_store(%arg0: tensor<64x32xf16>, %arg1: memref<?x?xf16>, %arg2: index, %arg3: index) {
    nvgpu.tile.store %arg0, %arg1[%arg2, %arg3] : tensor<64x32xf16> to memref<?x?xf16>
    return
  }
  func.func @tile_transpose(%arg0: tensor<64x32xf16>) {
    %0 = nvgpu.tile.transpose %arg0 : tensor<64x32xf16> -> tensor<32x64xf16>
    return
  }
  func.func @tile_transpose_shared(%arg0: !nvgpu.shared_tile<128x64xf16>) {
    %0 = nvgpu.tile.transpose_shared %arg0 : <128x64xf16> -> <64x128xf16>
    return
  }
  func.func @tma_async_load(%arg0: !nvgpu.tensormap.descriptor<tensor = memref<128x64xf16, 3>, swizzle = swizzle_128b, l2promo = none, oob = zero, interleave = none>, %arg1: !nvgpu.mbarrier.group<memorySpace = 3 : i64, num_barriers = 4>, %arg2: memref<128x64xf16, 3>, %arg3: index, %arg4: index, %arg5: index) {
    nvgpu.tma.async.load %arg0[%arg4, %arg3], %arg1[%arg5] to %arg2 : <tensor = memref<128x64xf16, 3>, swizzle = swizzle_128b, l2promo = none, oob = zero, interleave = none>, <memorySpace = 3 : i64, num_barriers = 4> -> memref<128x64xf16, 3>
    return
  }
  func.func @tma_async_store(%arg0: !nvgpu.tensormap.descriptor<tensor = memref<64x32xf32, 3>, swizzle = none, l2promo = none, oob = zero, interleave = none>, %arg1: memref<64x32xf32, 3>, %arg2: index, %arg3: index) {
    nvgpu.tma.async.store %arg1 to %arg0[%arg3, %arg2] reduce  add : memref<64x32xf32, 3> -> <tensor = memref<64x32xf32, 3>, swizzle = none, l2promo = none, oob = zero, interleave = none>
    return
  }
  func.func @tma_create_descriptor(%arg0: memref<*xf16>) {
    %c128 = arith.constant 128 : index
    %c64 = arith.constant 64 : index
    %0 = nvgpu.tma.create.descriptor %arg0 box[%c128, %c64] : memref<*xf16> -> <tensor = memref<128x64xf16, 3>, swizzle = swizzle_128b, l2promo = none, oob = zero, interleave = none>
    return
  }
  func.func @tma_fence_descriptor(%arg0: !nvgpu.tensormap.descriptor<tensor = memref<64xf32, 3>, swizzle = none, l2promo = none, oob = zero, interleave = none>) {
    nvgpu.tma.fence.descriptor %arg0 : <tensor = memref<64xf32, 3>, swizzle = none, l2promo = none, oob = zero, interleave = none>
    return
  }
  func.func @tma_prefetch_descriptor(%arg0: !nvgpu.tensormap.descriptor<tensor = memref<64xf32, 3>, swizzle = none, l2promo = none, oob = zero, interleave = none>, %arg1: i1) {
    nvgpu.tma.prefetch.descriptor %arg0, predicate = %arg1 : <tensor = memref<64xf32, 3>, swizzle = none, l2promo = none, oob = zero, interleave = none>
    return
  }
  func.func @tma_store_commit() {
    nvgpu.tma.store.commit
    return
  }
  func.func @tma_store_wait() {
    nvgpu.tma.store.wait {pending = 1 : i64, read}
    return
  }
  func.func @turn_pass() {
    nvgpu.turn.take
    nvgpu.turn.pass
    return
  }
  func.func @turn_take() {
    nvgpu.turn.take
    nvgpu.turn.pass
    return
  }
  func.func @warp_barrier() {
    nvgpu.warp_barrier
    return
  }
  func.func @warpgroup_accumulator_from_vector(%arg0: vector<2x32xf32>) {
    %0 = nvgpu.warpgroup.accumulator.from_vector %arg0 : vector<2x32xf32> -> <fragmented = vector<64x128xf32>>
    return
  }
  func.func @warpgroup_accumulator_to_vector(%arg0: !nvgpu.warpgroup.accumulator<fragmented = vector<64x128xf32>>) {
    %0 = nvgpu.warpgroup.accumulator.to_vector %arg0 : <fragmented = vector<64x128xf32>> -> vector<2x32xf32>
    %1 = math.exp2 %0 : vector<2x32xf32>
    return
  }
  func.func @warpgroup_generate_descriptor(%arg0: memref<64x64xf16, 3>, %arg1: !nvgpu.tensormap.descriptor<tensor = memref<64x64xf16, 3>, swizzle = swizzle_128b, l2promo = none, oob = zero, interleave = none>, %arg2: memref<4x64x32xf16, 3>) {
    %0 = nvgpu.warpgroup.generate.descriptor %arg0, %arg1 : memref<64x64xf16, 3>, !nvgpu.tensormap.descriptor<tensor = memref<64x64xf16, 3>, swizzle = swizzle_128b, l2promo = none, oob = zero, interleave = none> -> <tensor = memref<64x64xf16, 3>>
    %1 = nvgpu.warpgroup.generate.descriptor %arg2 : memref<4x64x32xf16, 3> -> <tensor = memref<64x128xf16, 3>, swizzle = swizzle_64b>
    return
  }
  func.func @warpgroup_mma(%arg0: !nvgpu.warpgroup.descriptor<tensor = memref<64x64xf16, 3>>, %arg1: vector<2x16xf16>, %arg2: !nvgpu.warpgroup.descriptor<tensor = memref<64x256xf16, 3>>, %arg3: !nvgpu.warpgroup.accumulator<fragmented = vector<64x256xf32>>, %arg4: i1) {
    %0 = nvgpu.warpgroup.mma %arg0, %arg2, %arg3, overwrite = %arg4 {transposeB} : <tensor = memref<64x64xf16, 3>>, <tensor = memref<64x256xf16, 3>>, <fragmented = vector<64x256xf32>> -> <fragmented = vector<64x256xf32>>
    %1 = nvgpu.warpgroup.mma %arg1, %arg2, %0 {transposeB} : vector<2x16xf16>, <tensor = memref<64x256xf16, 3>>, <fragmented = vector<64x256xf32>> -> <fragmented = vector<64x256xf32>>
    return
  }
  func.func @warpgroup_mma_init_accumulator() {
    %0 = nvgpu.warpgroup.mma.init.accumulator -> <fragmented = vector<64x256xf32>>
    return
  }
  func.func @warpgroup_mma_store(%arg0: !nvgpu.warpgroup.accumulator<fragmented = vector<64x128xf32>>, %arg1: memref<?x?xbf16>, %arg2: memref<2x64x64xf16, 3>) {
    nvgpu.warpgroup.mma.store %arg0, %arg1 : <fragmented = vector<64x128xf32>> to memref<?x?xbf16>
    nvgpu.warpgroup.mma.store %arg0, %arg2 swizzle =  swizzle_128b : <fragmented = vector<64x128xf32>> to memref<2x64x64xf16, 3>
    return
  }
  func.func @warpgroup_mma_wait(%arg0: !nvgpu.warpgroup.accumulator<fragmented = vector<64x128xf32>>) {
    %0 = nvgpu.warpgroup.mma.wait %arg0 {pending = 1 : i64} : !nvgpu.warpgroup.accumulator<fragmented = vector<64x128xf32>>
    nvgpu.warpgroup.mma.wait
    return
  }
  func.func @yield() {
    nvgpu.each_warp {
    }
    return
  }
  func.func @extras(%arg0: vector<4x4xi8>, %arg1: vector<2x4xi8>, %arg2: vector<2x2xi32>, %arg3: vector<4x1xf32>, %arg4: vector<2x1xf32>, %arg5: vector<2x2xf32>, %arg6: !nvgpu.warpgroup.descriptor<tensor = memref<64x64xf16, 3>>, %arg7: !nvgpu.warpgroup.accumulator<fragmented = vector<64x64xf32>>, %arg8: memref<64x64xf16, 3>, %arg9: !nvgpu.tensormap.descriptor<tensor = memref<64x64xf16, 3>, swizzle = swizzle_128b, l2promo = none, oob = zero, interleave = none>, %arg10: index, %arg11: i1) {
    %0 = nvgpu.mma.sync(%arg0, %arg1, %arg2) {mmaShape = [16, 8, 32], wrap} : (vector<4x4xi8>, vector<2x4xi8>, vector<2x2xi32>) -> vector<2x2xi32>
    %1 = nvgpu.mma.sync(%arg3, %arg4, %arg5) {mmaShape = [16, 8, 8], tf32Enabled} : (vector<4x1xf32>, vector<2x1xf32>, vector<2x2xf32>) -> vector<2x2xf32>
    %2 = nvgpu.warpgroup.mma %arg6, %arg6, %arg7 : <tensor = memref<64x64xf16, 3>>, <tensor = memref<64x64xf16, 3>>, <fragmented = vector<64x64xf32>> -> <fragmented = vector<64x64xf32>>
    %3 = nvgpu.warpgroup.mma %arg6, %arg6, %arg7 {noWait} : <tensor = memref<64x64xf16, 3>>, <tensor = memref<64x64xf16, 3>>, <fragmented = vector<64x64xf32>> -> <fragmented = vector<64x64xf32>>
    %4 = nvgpu.warpgroup.mma %arg6, %arg6, %arg7 {transposeA} : <tensor = memref<64x64xf16, 3>>, <tensor = memref<64x64xf16, 3>>, <fragmented = vector<64x64xf32>> -> <fragmented = vector<64x64xf32>>
    %5 = nvgpu.warpgroup.mma %arg6, %arg6, %arg7 {noWait, transposeB, waitGroup = 0 : i64} : <tensor = memref<64x64xf16, 3>>, <tensor = memref<64x64xf16, 3>>, <fragmented = vector<64x64xf32>> -> <fragmented = vector<64x64xf32>>
    nvgpu.tma.async.store %arg8 to %arg9[%arg10, %arg10] : memref<64x64xf16, 3> -> <tensor = memref<64x64xf16, 3>, swizzle = swizzle_128b, l2promo = none, oob = zero, interleave = none>
    nvgpu.tma.async.store %arg8 to %arg9[%arg10, %arg10], predicate = %arg11 : memref<64x64xf16, 3> -> <tensor = memref<64x64xf16, 3>, swizzle = swizzle_128b, l2promo = none, oob = zero, interleave = none>
    nvgpu.tma.async.store %arg8 to %arg9[%arg10, %arg10] reduce  max, predicate = %arg11 : memref<64x64xf16, 3> -> <tensor = memref<64x64xf16, 3>, swizzle = swizzle_128b, l2promo = none, oob = zero, interleave = none>
    return
  }
  module attributes {transform.with_named_sequence} {
    transform.named_sequence @steps(%arg0: !transform.any_op {transform.readonly}) {
      transform.nvgpu.bufferize %arg0 : !transform.any_op
      transform.nvgpu.offload %arg0 : !transform.any_op
      %0 = transform.nvgpu.match_contractions %arg0 : (!transform.any_op) -> !transform.any_op
      %1 = transform.nvgpu.create_async_groups %0 {bypass_l1} : (!transform.any_op) -> !transform.any_op
      %2 = transform.nvgpu.tile_result %1 {m = 64 : i64, n = 128 : i64} : (!transform.any_op) -> !transform.any_op
      %3 = transform.nvgpu.tile_reduction %2 {k = 32 : i64} : (!transform.any_op) -> !transform.any_op
      %4 = transform.nvgpu.fuse_elementwise %3 : (!transform.any_op) -> !transform.any_op
      %5 = transform.nvgpu.map_to_blocks %4 {band = 2 : i64, warps = 4 : i64} : (!transform.any_op) -> !transform.any_op
      %6 = transform.nvgpu.keep_in_registers %5 {narrow_sums} : (!transform.any_op) -> !transform.any_op
      %7 = transform.nvgpu.split_reduction %6 {blocks = 8 : i64} : (!transform.any_op) -> !transform.any_op
      %8 = transform.nvgpu.promote_to_shared %7 : (!transform.any_op) -> !transform.any_op
      %9 = transform.nvgpu.copy_with_tma %8 : (!transform.any_op) -> !transform.any_op
      %10 = transform.nvgpu.copy_with_cp_async %9 : (!transform.any_op) -> !transform.any_op
      %11 = transform.nvgpu.pipeline_ring %10 {stages = 3 : i64} : (!transform.any_op) -> !transform.any_op
      %12 = transform.nvgpu.specialize_warps %11 {budget_registers} : (!transform.any_op) -> !transform.any_op
      %13 = transform.nvgpu.share_in_cluster %12 {blocks = 2 : i64} : (!transform.any_op) -> !transform.any_op
      %14 = transform.nvgpu.make_persistent %13 {blocks = 132 : i64} : (!transform.any_op) -> !transform.any_op
      %15 = transform.nvgpu.take_turns %14 : (!transform.any_op) -> !transform.any_op
      %16 = transform.nvgpu.store_with_tma %15 : (!transform.any_op) -> !transform.any_op
      %17 = transform.nvgpu.use_mma_sync %16 {arch = "sm_80", shape = array<i64: 16, 8, 8>, tf32} : (!transform.any_op) -> !transform.any_op
      %18 = transform.nvgpu.use_wgmma %17 {add_in_f32} : (!transform.any_op) -> !transform.any_op
      %19 = transform.nvgpu.pipeline_shared_memory_copies failures(propagate) %18 {depth = 2 : i64, peel_epilogue} : (!transform.any_op) -> !transform.any_op
      transform.nvgpu.rewrite_copy_as_tma %19 : (!transform.any_op) -> ()
      transform.nvgpu.rewrite_matmul_as_mma_sync %19 : (!transform.any_op) -> ()
      transform.nvgpu.rewrite_matmul_as_mma_sync %19 {arch = "sm_80", shape = array<i64: 16, 8, 8>, tf32} : (!transform.any_op) -> ()
      transform.nvgpu.rewrite_matmul_as_wgmma %19 {tf32} : (!transform.any_op) -> ()
      transform.apply_conversion_patterns to %19 {
        transform.apply_conversion_patterns.nvgpu.nvgpu_to_nvvm
      } with type_converter {
        transform.apply_conversion_patterns.memref.memref_to_llvm_type_converter
      } : !transform.any_op
      transform.yield 
    }
  }
}

