// RUN: nvgpu-opt %s --nvgpu-check-teams --verify-diagnostics

gpu.module @kernels {
  gpu.func @divergent(%a: memref<64xf32>) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    %c0 = arith.constant 0 : index
    %thread = gpu.thread_id x
    %is_first = arith.cmpi eq, %thread, %c0 : index
    // expected-note @below {{they may take different ways here}}
    scf.if %is_first {
      // expected-error @below {{some of them may not reach it}}
      %row = nvgpu.tile.load %a[%c0] dims [-1, 0] : memref<64xf32> -> tensor<1x64xf32>
    }
    gpu.return
  }
}
