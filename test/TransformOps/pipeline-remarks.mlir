// RUN: nvgpu-opt %s --transform-interpreter --verify-diagnostics --nvgpu-erase-schedule > %t
// RUN: nvgpu-opt %s --nvgpu-erase-schedule | diff - %t

// Each loop is refused for one reason, and left exactly as it was.

!in = memref<?xf32>
!tile = memref<6xf32, 3>
!token = !nvgpu.device.async.token
!barrier = !nvgpu.mbarrier.group<memorySpace = 3>

func.func @no_copy(%in: !in, %n: index, %end: index) {
  // expected-remark @below {{the loop is not pipelined: it has no copy from global to shared memory}}
  scf.for %i = %n to %end step %n {
    gpu.barrier
  }
  return
}

func.func @not_scf(%in: !in, %n: index, %end: index) {
  // expected-remark @below {{it is not an scf.for}}
  affine.for %i = 0 to 4 {
    gpu.barrier
  }
  return
}

func.func @unsigned(%in: !in, %n: index, %end: index) {
  // expected-remark @below {{it compares its counter as unsigned}}
  scf.for unsigned %i = %n to %end step %n {
    gpu.barrier
  }
  return
}

func.func @synchronous(%in: !in, %n: index, %end: index) {
  %tile = memref.alloc() : !tile
  scf.for %i = %n to %end step %n {
    %v = vector.load %in[%i] : !in, vector<2xf32>
    // expected-remark @below {{this copy stays synchronous: its store is masked}}
    vector.transfer_write %v, %tile[%n] : vector<2xf32>, !tile
  }
  return
}

func.func @pipelined(%in: !in, %n: index, %end: index) {
  %tile = memref.alloc() : !tile
  scf.for %i = %n to %end step %n {
    %copy = nvgpu.device_async_copy %in[%i], %tile[%n], 1 : !in to !tile
    // expected-remark @below {{so the loop is pipelined already}}
    nvgpu.device_async_wait %copy {numGroups = 1 : i32}
  }
  return
}

func.func @older_copy(%in: !in, %n: index, %end: index, %copy: !token) {
  scf.for %i = %n to %end step %n {
    // expected-remark @below {{waits for something that its own iteration has not started}}
    nvgpu.device_async_wait %copy
  }
  return
}

func.func @inner_wait(%in: !in, %n: index, %end: index, %due: i1) {
  %tile = memref.alloc() : !tile
  scf.for %i = %n to %end step %n {
    %copy = nvgpu.device_async_copy %in[%i], %tile[%n], 1 : !in to !tile
    scf.if %due {
      // expected-remark @below {{copies are waited for in an inner region}}
      nvgpu.device_async_wait %copy
    }
  }
  return
}

func.func @no_wait(%in: !in, %n: index, %end: index) {
  %tile = memref.alloc() : !tile
  scf.for %i = %n to %end step %n {
    // expected-remark @below {{this copy is not waited for in its own iteration}}
    %copy = nvgpu.device_async_copy %in[%i], %tile[%n], 1 : !in to !tile
  }
  return
}

func.func @foreign_mbarrier(%in: !in, %n: index, %end: index, %full: !barrier, %phase: i1) {
  scf.for %i = %n to %end step %n {
    nvgpu.mbarrier.arrive.expect_tx %full[%n], %n : !barrier
    // expected-remark @below {{its mbarrier must be a single one that is initialised once}}
    nvgpu.mbarrier.try_wait.parity %full[%n], %phase, %n : !barrier
  }
  return
}

func.func private @unknown()
func.func @call(%in: !in, %n: index, %end: index) {
  %tile = memref.alloc() : !tile
  scf.for %i = %n to %end step %n {
    %copy = nvgpu.device_async_copy %in[%i], %tile[%n], 1 : !in to !tile
    nvgpu.device_async_wait %copy
    // expected-remark @below {{this op may change what the copies read}}
    func.call @unknown() : () -> ()
  }
  return
}

func.func @token_kept(%in: !in, %n: index, %end: index, %first: !token) {
  %tile = memref.alloc() : !tile
  %last = scf.for %i = %n to %end step %n iter_args(%old = %first) -> !token {
    %copy = nvgpu.device_async_copy %in[%i], %tile[%n], 1 : !in to !tile
    nvgpu.device_async_wait %copy
    // expected-remark @below {{a copy's token is passed on}}
    scf.yield %copy : !token
  }
  return
}

func.func @results_used(%in: !in, %n: index, %end: index) {
  %tile = memref.alloc() : !tile
  scf.for %i = %n to %end step %n {
    // expected-remark @below {{this op starts copies, but its results are used too}}
    %same = scf.execute_region -> index {
      %copy = nvgpu.device_async_copy %in[%i], %tile[%n], 1 : !in to !tile
      scf.yield %i : index
    }
    %group = nvgpu.device_async_create_group
    nvgpu.device_async_wait %group
    %x = memref.load %tile[%same] : !tile
  }
  return
}

func.func @carried(%in: !in, %n: index, %end: index) {
  %tile = memref.alloc() : !tile
  %last = scf.for %j = %n to %end step %n iter_args(%i = %n) -> index {
    // expected-remark @below {{a copy depends on a value that an earlier iteration computes}}
    %copy = nvgpu.device_async_copy %in[%i], %tile[%n], 1 : !in to !tile
    nvgpu.device_async_wait %copy
    scf.yield %j : index
  }
  return
}

func.func @index_in_shared(%in: !in, %n: index, %end: index, %rows: memref<?xindex, 3>) {
  %tile = memref.alloc() : !tile
  scf.for %j = %n to %end step %n {
    // expected-remark @below {{this op cannot run early with the copies}}
    %i = memref.load %rows[%j] : memref<?xindex, 3>
    %copy = nvgpu.device_async_copy %in[%i], %tile[%n], 1 : !in to !tile
    nvgpu.device_async_wait %copy
  }
  return
}

func.func @arguments_overlap(%in: !in, %n: index, %end: index, %out: !in) {
  %tile = memref.alloc() : !tile
  scf.for %i = %n to %end step %n {
    %v = vector.load %in[%i] : !in, vector<2xf32>
    vector.store %v, %tile[%n] : !tile, vector<2xf32>
    %x = memref.load %tile[%n] : !tile
    // expected-remark @below {{pass them through memref.distinct_objects}}
    memref.store %x, %out[%i] : !in
  }
  return
}

func.func @foreign_buffer(%in: !in, %n: index, %end: index, %tile: !tile) {
  scf.for %i = %n to %end step %n {
    // expected-remark @below {{only a static buffer of the kernel's own can be multiplied}}
    %copy = nvgpu.device_async_copy %in[%i], %tile[%n], 1 : !in to !tile
    nvgpu.device_async_wait %copy
  }
  return
}

func.func @changing_part(%in: !in, %n: index, %end: index) {
  %tile = memref.alloc() : !tile
  scf.for %i = %n to %end step %n {
    %part = arith.divui %i, %n : index
    // expected-remark @below {{this copy fills different parts of its buffer}}
    %copy = nvgpu.device_async_copy %in[%i], %tile[%part], 1 : !in to !tile
    nvgpu.device_async_wait %copy
  }
  return
}

func.func @read_before(%in: !in, %n: index, %end: index) {
  %tile = memref.alloc() : !tile
  scf.for %i = %n to %end step %n {
    // expected-remark @below {{is a write, or comes before the wait for its copies}}
    %x = memref.load %tile[%n] : !tile
    %copy = nvgpu.device_async_copy %in[%i], %tile[%n], 1 : !in to !tile
    nvgpu.device_async_wait %copy
  }
  return
}

func.func @read_after(%in: !in, %n: index, %end: index) {
  %tile = memref.alloc() : !tile
  scf.for %i = %n to %end step %n {
    %copy = nvgpu.device_async_copy %in[%i], %tile[%n], 1 : !in to !tile
    nvgpu.device_async_wait %copy
  }
  // expected-remark @below {{cannot be multiplied, because of this use}}
  %x = memref.load %tile[%n] : !tile
  return
}

func.func @odd_size(%in: !in, %n: index, %end: index) {
  %tile = memref.alloc() : !tile
  scf.for %i = %n to %end step %n {
    // expected-remark @below {{would not all start on the multiple of 16 bytes}}
    %copy = nvgpu.device_async_copy %in[%i], %tile[%n], 4 : !in to !tile
    nvgpu.device_async_wait %copy
  }
  return
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %loops = transform.structured.match ops{["scf.for", "affine.for"]} in %root : (!op) -> !op
    transform.nvgpu.pipeline_shared_memory_copies failures(suppress) %loops {depth = 2}
        : (!op) -> !op
    transform.yield
  }
}
