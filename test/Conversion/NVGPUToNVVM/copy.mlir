// RUN: nvgpu-opt %s --convert-nvgpu-to-nvvm | filecheck %s

// CHECK-LABEL: @matrices
// CHECK: nvvm.ldmatrix {{.*}}layout = #nvvm.mma_layout<col>, num = 2 : i32
// CHECK: nvvm.stmatrix {{.*}}layout = #nvvm.mma_layout<row>{{.*}} : !llvm.ptr<3>, i32, i32
func.func @matrices(%tile: memref<128xf16, #gpu.address_space<workgroup>>, %i: index) {
  %v = nvgpu.ldmatrix %tile[%i] {numTiles = 2 : i32, transpose = true}
      : memref<128xf16, #gpu.address_space<workgroup>> -> vector<2x2xf16>
  nvgpu.stmatrix %v, %tile[%i] : vector<2x2xf16> to memref<128xf16, #gpu.address_space<workgroup>>
  return
}

// CHECK-LABEL: @groups
// CHECK: nvvm.cp.async.shared.global %{{.*}}, %{{.*}}, 8, cache = ca : !llvm.ptr<3>, !llvm.ptr<1>
// CHECK: nvvm.cp.async.commit.group
// CHECK: nvvm.cp.async.wait.group 2
// CHECK: nvvm.cp.async.wait.group 0
func.func @groups(%src: memref<?xf32>, %dst: memref<64xf32, 3>, %i: index) {
  %copy = nvgpu.device_async_copy %src[%i], %dst[%i], 2 : memref<?xf32> to memref<64xf32, 3>
  %group = nvgpu.device_async_create_group %copy
  nvgpu.device_async_wait %group {numGroups = 2 : i32}
  nvgpu.device_async_wait %group
  return
}

// CHECK-LABEL: @zero_fill_counts_bytes
// CHECK: %[[SIZE:.*]] = llvm.mlir.constant(2 : i32)
// CHECK: %[[BYTES:.*]] = llvm.mul %{{.*}}, %[[SIZE]]
// CHECK: nvvm.cp.async.shared.global %{{.*}}, %{{.*}}, 16, cache = cg, %[[BYTES]]
func.func @zero_fill_counts_bytes(%src: memref<?xf16>, %dst: memref<64xf16, 3>, %i: index) {
  %copy = nvgpu.device_async_copy %src[%i], %dst[%i], 8, %i {bypassL1}
      : memref<?xf16> to memref<64xf16, 3>
  return
}
