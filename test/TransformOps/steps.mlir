// DEFINE: %{upto} = nvgpu-opt %s \
// DEFINE:     --transform-preload-library=transform-library-paths=%S/Inputs/hopper.mlir.in
// RUN: %{upto} --transform-interpreter=entry-point=tile | filecheck %s --check-prefix=TILE
// RUN: %{upto} --transform-interpreter=entry-point=blocks | filecheck %s --check-prefix=BLOCKS
// RUN: %{upto} --transform-interpreter=entry-point=registers | filecheck %s --check-prefix=REGS
// RUN: %{upto} --transform-interpreter=entry-point=ring | filecheck %s --check-prefix=RING
// RUN: %{upto} --transform-interpreter | filecheck %s --check-prefix=ALL

// TILE: func.func @f({{.*}}) -> memref<256x192xf16>
// TILE: scf.forall {{.*}} in (2, 3) {
// TILE:   linalg.fill {{.*}} memref<128x64xf32
// TILE:   scf.for
// TILE:     linalg.matmul {{.*}} memref<128x32xf16{{.*}} memref<32x64xf16
// TILE:   linalg.generic {{.*}} memref<128x64xf16
// TILE: } {nvgpu.disjoint_buffers = 2 : i64}

// BLOCKS-NOT: scf.forall
// BLOCKS: gpu.alloc
// BLOCKS: gpu.launch blocks({{.*}} = %c6{{.*}} threads({{.*}} = %c256
// BLOCKS:   linalg.matmul

// REGS-NOT: memref<256x192xf32>
// REGS: %[[SUMS:.*]] = scf.for {{.*}} -> (tensor<128x64xf32>) {
// REGS:   nvgpu.tile.load %arg0{{.*}} -> tensor<128x32xf16>
// REGS:   nvgpu.tile.load %arg1{{.*}} -> tensor<32x64xf16>
// REGS:   nvgpu.tile.dot fma
// REGS: %[[HALF:.*]] = arith.truncf %[[SUMS]]
// REGS: nvgpu.tile.store %[[HALF]]

// RING: nvgpu.ring.create : <3, tma, [<128x32xf16>, <32x64xf16>]>
// RING: scf.for
// RING:   nvgpu.ring.fill
// RING: scf.for
// RING:   %[[SLOT:.*]]:2 = nvgpu.ring.wait {{.*}} {ahead = 1
// RING:   nvgpu.ring.fill
// RING:   nvgpu.tile.dot fma %[[SLOT]]#0, %[[SLOT]]#1
// RING:   nvgpu.ring.release

// ALL-NOT: host_shared
// ALL: gpu.launch {{.*}} threads({{.*}} = %c384
// ALL:   nvgpu.role first 0 warps 8 registers 232
// ALL-NOT: nvgpu.ring.fill
// ALL:     nvgpu.tile.dot wgmma
// ALL-NOT: nvgpu.ring.fill
// ALL:   nvgpu.role first 8 warps 4 registers 40
// ALL:     nvgpu.ring.fill

#each = affine_map<(m, n) -> (m, n)>
func.func @f(%a: tensor<256x96xf16>, %b: tensor<96x192xf16>) -> tensor<256x192xf16> {
  %zero = arith.constant 0.0 : f32
  %wide = tensor.empty() : tensor<256x192xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%wide : tensor<256x192xf32>) -> tensor<256x192xf32>
  %sums = linalg.matmul ins(%a, %b : tensor<256x96xf16>, tensor<96x192xf16>)
      outs(%zeros : tensor<256x192xf32>) -> tensor<256x192xf32>
  %narrow = tensor.empty() : tensor<256x192xf16>
  %c = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel", "parallel"]}
      ins(%sums : tensor<256x192xf32>) outs(%narrow : tensor<256x192xf16>) {
  ^body(%sum: f32, %unused: f16):
    %half = arith.truncf %sum : f32 to f16
    linalg.yield %half : f16
  } -> tensor<256x192xf16>
  return %c : tensor<256x192xf16>
}
