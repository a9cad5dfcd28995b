// RUN: nvgpu-opt %s --pass-pipeline='builtin.module(func.func( \
// RUN:   affine-loop-unroll{unroll-factor=-1}))' | filecheck %s
// RUN: nvgpu-opt %s --verify-diagnostics --pass-pipeline='builtin.module(func.func( \
// RUN:   affine-loop-unroll{unroll-factor=-1 unroll-num-reps=2}))'

// One round leaves the outer loop alone, and a second would copy the first's copies.
// CHECK: affine.for
// CHECK-COUNT-1000: gpu.barrier
func.func @nest() {
  // expected-error @below {{1000 copies of 2002 ops}}
  affine.for %i = 0 to 1000 {
    affine.for %j = 0 to 1000 {
      gpu.barrier
    }
  }
  return
}
