// RUN: nvgpu-opt %s --split-input-file --verify-diagnostics --nvgpu-check-target=arch=sm_80

gpu.module @kernels {
  gpu.func @kernel() kernel {
    // expected-error @below {{'nvgpu.elect' op needs sm_90, but the target is sm_80}}
    %0 = nvgpu.elect
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @kernel() kernel {
    // expected-error @below {{needs sm_90a, but the target is sm_80}}
    nvgpu.warpgroup.mma.wait
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @kernel(%a: vector<2x1xf64>, %b: vector<1x1xf64>, %c: vector<2x2xf64>) kernel {
    // expected-error @below {{needs sm_90, but the target is sm_80}}
    %0 = nvgpu.mma.sync(%a, %b, %c) {mmaShape = [16, 8, 4]}
        : (vector<2x1xf64>, vector<1x1xf64>, vector<2x2xf64>) -> vector<2x2xf64>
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
  func.func @clusters(%n: index) {
    // expected-error @below {{needs sm_90, but the target is sm_80}}
    gpu.launch_func @kernels::@kernel clusters in (%n, %n, %n) blocks in (%n, %n, %n)
        threads in (%n, %n, %n)
    return
  }
}
