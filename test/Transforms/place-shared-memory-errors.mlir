// RUN: nvgpu-opt %s --split-input-file --verify-diagnostics --nvgpu-lower-kernels=arch=sm_80

gpu.module @kernels {
  // expected-error @below {{the kernel declares 65536 bytes of shared memory, but sm_80 allows 49152}}
  gpu.func @kernel(%i: index) kernel {
    %big = memref.alloc() : memref<8192xindex, 3>
    memref.store %i, %big[%i] : memref<8192xindex, 3>
    gpu.return
  }
}

// -----

module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @kernel() kernel {
      gpu.return
    }
  }
  func.func @too_much(%n: index) {
    %bytes = arith.constant 200000 : i32
    // expected-error @below {{needs 200000 bytes of dynamic and 0 of static shared memory}}
    gpu.launch_func @kernels::@kernel blocks in (%n, %n, %n) threads in (%n, %n, %n)
        dynamic_shared_memory_size %bytes
    return
  }
}
