// RUN: nvgpu-opt %s --nvgpu-skip-rare-work --mlir-print-local-scope | filecheck %s

!sums = tensor<64x64xf32>
!out = memref<64x64xf32>
gpu.module @kernels {
  // CHECK-LABEL: @rare
  // CHECK: %[[ANY:.*]] = nvgpu.tile.vote
  // CHECK-NEXT: scf.if %[[ANY]]
  // CHECK-NEXT: math.exp
  // CHECK-NEXT: arith.select
  // CHECK-NOT: nvgpu.tile.rarely
  gpu.func @rare(%a: !out) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    %c0 = arith.constant 0 : index
    %zeros = arith.constant dense<0.0> : !sums
    %x = nvgpu.tile.load %a[%c0, %c0] : !out -> !sums
    %is_negative = arith.cmpf olt, %x, %zeros : !sums
    %rare = nvgpu.tile.rarely %is_negative : tensor<64x64xi1>
    %tamed = math.exp %x : !sums
    %result = arith.select %rare, %tamed, %x : tensor<64x64xi1>, !sums
    nvgpu.tile.store %result, %a[%c0, %c0] : !sums to !out
    gpu.return
  }
}
