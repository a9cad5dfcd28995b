// RUN: nvgpu-opt %s --convert-vector-to-gpu --verify-diagnostics=only-expected | filecheck %s --check-prefixes=CHECK,WMMA
// RUN: nvgpu-opt %s --convert-vector-to-gpu=use-nvgpu --verify-diagnostics=only-expected | filecheck %s --check-prefixes=CHECK,MMA

#product = {
  iterator_types = ["parallel", "parallel", "reduction"],
  indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>,
                   affine_map<(m, n, k) -> (m, n)>]}
!in = memref<64x64xf16, #gpu.address_space<workgroup>>
!out = memref<16x16xf32>
!half = vector<16x16xf16>
!full = vector<16x16xf32>

// Whole, aligned matrices need no test and no staging.
// CHECK-LABEL: func.func @loop
// CHECK-NOT: {{scf.if|memref.alloc}}
// WMMA: scf.for {{.*}} -> (!gpu.mma_matrix<16x16xf32, "COp">) {
// WMMA-NEXT: gpu.subgroup_mma_load_matrix {{.*}} {leadDimension = 64 : index, transpose}
// WMMA-NEXT: gpu.subgroup_mma_load_matrix {{.*}} {leadDimension = 64 : index}
// WMMA-NEXT: gpu.subgroup_mma_compute
// WMMA: gpu.subgroup_mma_elementwise maxf
// WMMA-NEXT: gpu.subgroup_mma_store_matrix {{.*}} {leadDimension = 16 : index, transpose}
// WMMA-NEXT: return
// MMA: scf.for
// MMA: nvgpu.ldmatrix {{.*}}numTiles = 4 : i32, transpose = true
// MMA: nvgpu.ldmatrix {{.*}}numTiles = 4 : i32, transpose = true
// MMA-COUNT-2: nvgpu.mma.sync{{.*}}mmaShape = [16, 8, 16]
// MMA-NOT: {{scf.if|memref.alloc|shuffle|mma.sync}}
func.func @loop(%a: !in, %b: !in, %out: !out) {
  %c0 = arith.constant 0 : index
  %c16 = arith.constant 16 : index
  %c64 = arith.constant 64 : index
  %zeros = arith.constant dense<0.0> : !full
  %sum = scf.for %k = %c0 to %c64 step %c16 iter_args(%c = %zeros) -> !full {
    %x = vector.load %a[%k, %c0] : !in, !half
    %y = vector.load %b[%k, %c0] : !in, !half
    %wide_x = arith.extf %x : !half to !full
    %wide_y = arith.extf %y : !half to !full
    %left = vector.transpose %wide_x, [1, 0] : !full to !full
    %d = vector.contract #product %left, %wide_y, %c : !full, !full into !full
    scf.yield %d : !full
  }
  %relu = arith.maximumf %sum, %zeros : !full
  %result = vector.transpose %relu, [1, 0] : !full to !full
  vector.store %result, %out[%c0, %c0] : !out, !full
  return
}

// The two chains share a read, a constant and a loop.
// CHECK-LABEL: func.func @one_of_two
// CHECK: vector.load
// WMMA: scf.for {{.*}} -> (vector<16x16xf32>, !gpu.mma_matrix<16x16xf32, "COp">) {
// WMMA-NEXT: gpu.subgroup_mma_compute
// MMA: nvgpu.mma.sync
// CHECK: vector.contract
// CHECK-NOT: {{vector.contract|vector.store}}
func.func @one_of_two(%a: !in, %out: !out, %n: index) -> !full {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zeros = arith.constant dense<0.0> : !full
  %x = vector.load %a[%c0, %c0] : !in, !half
  %sums:2 = scf.for %k = %c0 to %n step %c1 iter_args(%c = %zeros, %e = %zeros) -> (!full, !full) {
    %d = vector.contract #product %x, %x, %c : !half, !half into !full
    %f = vector.contract #product %x, %x, %e : !half, !half into !full
    scf.yield %d, %f : !full, !full
  }
  vector.store %sums#0, %out[%c0, %c0] : !out, !full
  // expected-remark @below {{'func.return' needs a whole vector}}
  return %sums#1 : !full
}

// CHECK-LABEL: func.func @unrelated_tensors
// CHECK: tensor.splat {{.*}} : tensor<4x4xf32>
// CHECK-NOT: vector.contract
func.func @unrelated_tensors(%a: !in, %out: !out, %x: f32, %t: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %c0 = arith.constant 0 : index
  %splat = tensor.splat %x : tensor<4x4xf32>
  %sum = arith.addf %splat, %t : tensor<4x4xf32>
  %c = vector.broadcast %x : f32 to !full
  %y = vector.load %a[%c0, %c0] : !in, !half
  %d = vector.contract #product %y, %y, %c : !half, !half into !full
  vector.store %d, %out[%c0, %c0] : !out, !full
  return %sum : tensor<4x4xf32>
}

// CHECK-LABEL: func.func @read_back
// CHECK: nvgpu.warp_barrier
// CHECK: memref.load %{{.*}} : memref<16x16xf32>
// CHECK-NEXT: return
func.func @read_back(%a: !in, %out: !out, %i: index) -> f32 {
  %c0 = arith.constant 0 : index
  %zeros = arith.constant dense<0.0> : !full
  %x = vector.load %a[%c0, %c0] : !in, !half
  %d = vector.contract #product %x, %x, %zeros : !half, !half into !full
  vector.store %d, %out[%c0, %c0] : !out, !full
  %element = memref.load %out[%i, %i] : !out
  return %element : f32
}
