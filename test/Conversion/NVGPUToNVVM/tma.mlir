// RUN: nvgpu-opt %s --convert-nvgpu-to-nvvm | filecheck %s

!tile = memref<8x32xbf16, 3>
!map = !nvgpu.tensormap.descriptor<tensor = !tile, swizzle = swizzle_64b,
                                   l2promo = l2promo_256b, oob = nan, interleave = none>
!group = !nvgpu.mbarrier.group<memorySpace = 3>

// The numbers are the driver's: BFLOAT16, no interleave, 64B swizzle, 256B promotion, NaN fill.
// CHECK-LABEL: @create
// CHECK: cf.assert %{{.*}}, "the rank of the tensor must be 2
// CHECK: cf.assert %{{.*}}, "box dimension 1 must be 32
// CHECK: %[[TYPE:.*]] = llvm.mlir.constant(9 : i64)
// CHECK: %[[INTERLEAVE:.*]] = llvm.mlir.constant(0 : i64)
// CHECK: %[[SWIZZLE:.*]] = llvm.mlir.constant(2 : i64)
// CHECK: %[[PROMOTION:.*]] = llvm.mlir.constant(3 : i64)
// CHECK: %[[FILL:.*]] = llvm.mlir.constant(1 : i64)
// CHECK: @mgpuTensorMapEncodeTiledMemref(
// CHECK-SAME: %[[TYPE]], %[[INTERLEAVE]], %[[SWIZZLE]], %[[PROMOTION]], %[[FILL]]
func.func @create(%tensor: memref<*xbf16>, %columns: index) {
  %rows = arith.constant 8 : index
  %map = nvgpu.tma.create.descriptor %tensor box[%rows, %columns] : memref<*xbf16> -> !map
  return
}

// CHECK-LABEL: @boxes
// CHECK: prefetch.tensormap
// CHECK: nvvm.fence.proxy.acquire <sys>
// CHECK: @{{.*}} cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster
// CHECK: cp.async.bulk.tensor.2d.global.shared::cta.bulk_group
// CHECK: cp.reduce.async.bulk.tensor.2d.global.shared::cta.max.bulk_group
// CHECK: nvvm.cp.async.bulk.commit.group
// CHECK: nvvm.cp.async.bulk.wait_group 1 {read}
func.func @boxes(%map: !map, %full: !group, %tile: !tile, %i: index, %mask: i16, %leader: i1) {
  nvgpu.tma.prefetch.descriptor %map : !map
  nvgpu.tma.fence.descriptor %map : !map
  nvgpu.tma.async.load %map[%i, %i], %full[%i] to %tile multicast_mask = %mask, predicate = %leader
      : !map, !group -> !tile
  nvgpu.tma.async.store %tile to %map[%i, %i] : !tile -> !map
  nvgpu.tma.async.store %tile to %map[%i, %i] reduce max : !tile -> !map
  nvgpu.tma.store.commit
  nvgpu.tma.store.wait {pending = 1, read}
  return
}

// CHECK-LABEL: @runs
// CHECK: cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [
// CHECK: cp.reduce.async.bulk.global.shared::cta.bulk_group.add.noftz.f16
func.func @runs(%far: memref<?xf16>, %near: memref<64xf16, 3>, %full: !group, %i: index) {
  nvgpu.bulk.async.load %far[%i], %near[%i], %i, %full[%i]
      : memref<?xf16> to memref<64xf16, 3>, !group
  nvgpu.bulk.async.store %near[%i], %far[%i], %i reduce add : memref<64xf16, 3> to memref<?xf16>
  return
}
