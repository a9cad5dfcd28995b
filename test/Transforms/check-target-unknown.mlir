// RUN: nvgpu-opt %s --verify-diagnostics --nvgpu-check-target=arch=sm_91

// expected-error @below {{unknown architecture 'sm_91'; the targets are sm_70, sm_75,}}
module {
}
