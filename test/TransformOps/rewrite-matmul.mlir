// DEFINE: %{opt} = nvgpu-opt %s \
// DEFINE:     --transform-preload-library=transform-library-paths=%S/Inputs/matmul.mlir.in
// RUN: %{opt} --transform-interpreter=entry-point=mma_sync \
// RUN:     | filecheck %s --check-prefixes=CHECK,MMA
// RUN: %{opt} --transform-interpreter=entry-point=wgmma \
// RUN:     | filecheck %s --check-prefixes=CHECK,WGMMA

// CHECK: gpu.barrier
// CHECK-NOT: linalg.matmul
// MMA: nvgpu.ldmatrix {{.*}}memref<64x32xf16, 3>
// MMA: nvgpu.mma.sync{{.*}}mmaShape = [16, 8, 16]
// WGMMA: nvgpu.warpgroup.mma
// CHECK-NOT: nvgpu.tile
// CHECK: gpu.barrier
func.func @f(%b: memref<32x16xf16>, %c: memref<64x16xf32>) {
  %c1 = arith.constant 1 : index
  %c128 = arith.constant 128 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c128, %sy = %c1, %sz = %c1) {
    %a = memref.alloc() {alignment = 16} : memref<64x32xf16, 3>
    linalg.matmul ins(%a, %b : memref<64x32xf16, 3>, memref<32x16xf16>)
                  outs(%c : memref<64x16xf32>)
    gpu.terminator
  }
  return
}
