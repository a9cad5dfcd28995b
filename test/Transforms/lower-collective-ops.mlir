// RUN: nvgpu-opt %s --split-input-file --verify-diagnostics \
// RUN:     --pass-pipeline='builtin.module(gpu.module(nvgpu-lower-collective-ops))'

gpu.module @kernels {
  gpu.func @each_its_own_value(%out: memref<8xindex>) kernel {
    %t = gpu.thread_id x
    // expected-error @below {{all threads of a kernel must reach it with the same operands}}
    linalg.fill ins(%t : index) outs(%out : memref<8xindex>)
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @some_threads(%out: memref<8xindex>, %n: index) kernel {
    %t = gpu.thread_id x
    %some = arith.cmpi ult, %t, %n : index
    scf.if %some {
      // expected-error @below {{all threads of a kernel must reach it with the same operands}}
      linalg.fill ins(%n : index) outs(%out : memref<8xindex>)
    }
    gpu.return
  }
}
