// RUN: nvgpu-opt %s --convert-gpu-wmma-to-nvvm=arch=sm_75 | filecheck %s --check-prefix=NVVM
// RUN: nvgpu-opt %s --convert-gpu-wmma-to-amdgpu=opselect=1 | filecheck %s --check-prefix=AMD
// RUN: not nvgpu-opt %s --convert-gpu-wmma-to-nvvm=arch=sm_70 2>&1 | filecheck %s --check-prefix=VOLTA
// RUN: not nvgpu-opt %s --convert-gpu-wmma-to-amdgpu=wave-size=64 2>&1 | filecheck %s --check-prefix=WAVE
// RUN: not nvgpu-opt %s --convert-gpu-wmma-to-amdgpu=chipset=gfx942 2>&1 | filecheck %s --check-prefix=CHIP
// RUN: not nvgpu-opt %s --convert-gpu-wmma-to-amdgpu=opselect=2 2>&1 | filecheck %s --check-prefix=HALF

// VOLTA: extf cannot run on sm_70, whose f16 and f32 accumulators have different layouts; accumulate in f32
// WAVE: the wave size is 64, but this lowering spreads a matrix over 32 lanes; use wave-size=32
// CHIP: the chip is 'gfx942', but this lowering is for RDNA3: gfx1100
// CHIP: write amdgpu.wmma or amdgpu.mfma
// HALF: opselect is 2, but must be 0

!a = !gpu.mma_matrix<16x16xf16, "AOp">
!b = !gpu.mma_matrix<16x16xf16, "BOp">
!c = !gpu.mma_matrix<16x16xf16, "COp">
!d = !gpu.mma_matrix<16x16xf32, "COp">

// NVVM: func.func @product({{.*}}: vector<8xf16>) -> vector<8xf32>
// NVVM: nvvm.wmma.load {{.*}}frag = #nvvm.mma_frag<a>{{.*}}layout = #nvvm.mma_layout<row>
// NVVM: nvvm.wmma.load {{.*}}frag = #nvvm.mma_frag<b>{{.*}}layout = #nvvm.mma_layout<col>
// NVVM: nvvm.wmma.mma {{.*}}layoutA = #nvvm.mma_layout<row>, layoutB = #nvvm.mma_layout<col>
// NVVM: arith.subf {{.*}} : vector<8xf16>
// NVVM: arith.extf {{.*}} : vector<8xf16> to vector<8xf32>

// AMD: func.func @product({{.*}}: vector<16xf16>) -> vector<8xf32>
// AMD: %[[A:.*]] = vector.load {{.*}} vector<16xf16>
// AMD: %[[B:.*]] = vector.load {{.*}} vector<16xf16>
// AMD: amdgpu.wmma 16x16x16 %[[A]] * %[[B]] + %{{.*}} {subwordOffset = 1 : i32}
// AMD: vector.shuffle {{.*}} [1, 3, 5, 7, 9, 11, 13, 15]
func.func @product(%m: memref<?x32xf16>, %i: index, %c: !c) -> !d {
  %a = gpu.subgroup_mma_load_matrix %m[%i, %i] {leadDimension = 32 : index} : memref<?x32xf16> -> !a
  %b = gpu.subgroup_mma_load_matrix %m[%i, %i] {leadDimension = 32 : index, transpose} : memref<?x32xf16> -> !b
  %sum = gpu.subgroup_mma_compute %a, %b, %c : !a, !b -> !c
  %difference = gpu.subgroup_mma_elementwise subf %sum, %c : (!c, !c) -> !c
  %wide = gpu.subgroup_mma_elementwise extf %difference : (!c) -> !d
  return %wide : !d
}
