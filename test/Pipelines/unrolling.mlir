// RUN: nvgpu-opt %s --split-input-file --verify-diagnostics --pass-pipeline='builtin.module( \
// RUN:   func.func(affine-loop-unroll{unroll-factor=-1}))' | filecheck %s
// RUN: nvgpu-opt %s --split-input-file --verify-diagnostics --pass-pipeline='builtin.module( \
// RUN:   func.func(affine-loop-unroll{unroll-factor=1000000 unroll-up-to-factor}))' | filecheck %s
// RUN: nvgpu-opt %s --split-input-file --verify-diagnostics --pass-pipeline='builtin.module( \
// RUN:   func.func(affine-loop-unroll-jam{unroll-jam-factor=1000000}))' -o %t

func.func @long() {
  // expected-error @below {{copies of 2 ops, but the limit is 262144 ops}}
  affine.for %i = 0 to 1000000000 {
    gpu.barrier
  }
  return
}

// -----

// CHECK-LABEL: @short
// CHECK-NEXT: gpu.barrier
// CHECK-NEXT: gpu.barrier
// CHECK-NEXT: return
func.func @short() {
  affine.for %i = 0 to 2 {
    gpu.barrier
  }
  return
}
