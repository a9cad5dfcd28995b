// RUN: nvgpu-opt %s --split-input-file --nvgpu-insert-barriers --verify-diagnostics | filecheck %s

// CHECK-LABEL: @outside_the_loop
// CHECK: memref.store
// CHECK-NEXT: gpu.barrier
// CHECK-NEXT: scf.for
// CHECK-NOT: gpu.barrier
func.func @outside_the_loop(%line: memref<64xf32, 3>, %x: f32, %n: index, %step: index) {
  %t = gpu.thread_id x
  memref.store %x, %line[%t] : memref<64xf32, 3>
  scf.for %i = %step to %n step %step {
    %y = memref.load %line[%i] : memref<64xf32, 3>
  }
  return
}

// -----

func.func @divergent(%line: memref<64xf32, 3>, %x: f32, %n: index) {
  %t = gpu.thread_id x
  %some = arith.cmpi ult, %t, %n : index
  scf.if %some {
    // expected-note @below {{the other access}}
    memref.store %x, %line[%t] : memref<64xf32, 3>
    // expected-remark @below {{may race, but is in a region that not all threads may run}}
    %y = memref.load %line[%n] : memref<64xf32, 3>
  }
  return
}

// -----

func.func private @callee(memref<64xf32, 3>)
func.func @call(%line: memref<64xf32, 3>) {
  // expected-remark @below {{barriers go around this call, but not inside the function}}
  func.call @callee(%line) : (memref<64xf32, 3>) -> ()
  return
}

// -----

func.func @blocks() {
  // expected-error @below {{is unstructured control flow}}
  cf.br ^end
^end:
  return
}
