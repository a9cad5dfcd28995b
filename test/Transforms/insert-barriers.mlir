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

// CHECK-LABEL: @divergent
// CHECK: %[[OLD:.*]] = scf.if %[[SOME:.*]] -> (f32)
// CHECK-NEXT: memref.load
// CHECK: gpu.barrier
// CHECK-NEXT: scf.if %[[SOME]]
// CHECK-NEXT: memref.store %[[OLD]]
func.func @divergent(%line: memref<64xf32, 3>, %n: index) {
  %t = gpu.thread_id x
  %some = arith.cmpi ult, %t, %n : index
  scf.if %some {
    %old = memref.load %line[%n] : memref<64xf32, 3>
    memref.store %old, %line[%t] : memref<64xf32, 3>
  }
  return
}

// -----

func.func @divergent_loop(%line: memref<64xf32, 3>, %x: f32, %n: index) {
  %t = gpu.thread_id x
  scf.for %i = %t to %n step %n {
    // expected-note @below {{the other access}}
    %y = memref.load %line[%n] : memref<64xf32, 3>
    // expected-error @below {{may race, but is in a region that not all threads may run}}
    memref.store %x, %line[%i] : memref<64xf32, 3>
  }
  return
}

// -----

// CHECK-LABEL: @named_barrier
// CHECK-NOT: gpu.barrier
func.func @named_barrier(%line: memref<64xf32, 3>, %x: f32, %n: index) {
  %t = gpu.thread_id x
  %c1 = arith.constant 1 : index
  %some = arith.cmpi ult, %t, %n : index
  scf.if %some {
    // expected-note @below {{the other access}}
    memref.store %x, %line[%t] : memref<64xf32, 3>
    nvgpu.named_barrier.sync %c1, %n
    // expected-remark @below {{is left to its region's own synchronisation}}
    %y = memref.load %line[%n] : memref<64xf32, 3>
  }
  return
}

// -----

// expected-error @below {{may need barriers between its accesses to shared memory, but cannot be inlined}}
func.func private @swap(%line: memref<64xf32, 3>, %i: index, %j: index) attributes {no_inline} {
  %x = memref.load %line[%i] : memref<64xf32, 3>
  memref.store %x, %line[%j] : memref<64xf32, 3>
  return
}
func.func @not_inlined(%line: memref<64xf32, 3>, %n: index) {
  %t = gpu.thread_id x
  func.call @swap(%line, %n, %t) : (memref<64xf32, 3>, index, index) -> ()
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

// -----

func.func @store_over_its_neighbour() {
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%t, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1) {
    %line = memref.alloc() : memref<32xindex, 3>
    scf.for %i = %t to %c32 step %c1 {
      // expected-note @below {{the other access}}
      // expected-error @below {{may race}}
      memref.store %t, %line[%i] : memref<32xindex, 3>
    }
    gpu.terminator
  }
  return
}
