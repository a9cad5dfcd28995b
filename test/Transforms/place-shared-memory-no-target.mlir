// RUN: nvgpu-opt %s --verify-diagnostics --nvgpu-place-shared-memory

// expected-error @below {{this gpu.module has no target; run nvgpu-check-target first}}
gpu.module @kernels {
}
