// RUN: nvgpu-opt %s --split-input-file --verify-diagnostics --nvgpu-gather-device-code

func.func @nested(%n: index) {
  gpu.launch blocks(%x, %y, %z) in (%gx = %n, %gy = %n, %gz = %n)
             threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    // expected-error @below {{cannot be nested in device code}}
    gpu.launch blocks(%i, %j, %k) in (%bi = %n, %bj = %n, %bk = %n)
               threads(%u, %v, %w) in (%tu = %n, %tv = %n, %tw = %n) {
      gpu.terminator
    }
    gpu.terminator
  }
  return
}

// -----

module {
  module @inner {
    func.func @launches(%n: index) {
      // expected-error @below {{must be in a function of the top-level module}}
      gpu.launch blocks(%x, %y, %z) in (%gx = %n, %gy = %n, %gz = %n)
                 threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
        gpu.terminator
      }
      return
    }
  }
}

// -----

// expected-error @below {{is used by both the host and a kernel, which have separate memories}}
memref.global "private" @count : memref<index>
func.func @shares_a_global(%n: index) {
  %host = memref.get_global @count : memref<index>
  memref.store %n, %host[] : memref<index>
  gpu.launch blocks(%x, %y, %z) in (%gx = %n, %gy = %n, %gz = %n)
             threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %device = memref.get_global @count : memref<index>
    memref.store %x, %device[] : memref<index>
    gpu.terminator
  }
  return
}

// -----

func.func @passes_shared_memory(%n: index, %slot: memref<index, 3>) {
  // expected-error @below {{the host cannot pass 'memref<index, 3>' to a kernel}}
  gpu.launch blocks(%x, %y, %z) in (%gx = %n, %gy = %n, %gz = %n)
             threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    memref.store %x, %slot[] : memref<index, 3>
    gpu.terminator
  }
  return
}

// -----

module {
  gpu.module @top {
  }
  module @inner attributes {gpu.container_module} {
    gpu.module @hidden {
      gpu.func @kernel() kernel {
        gpu.return
      }
    }
    func.func @launches(%n: index) {
      // expected-error @below {{must launch a kernel of a top-level gpu.module}}
      gpu.launch_func @hidden::@kernel blocks in (%n, %n, %n) threads in (%n, %n, %n)
      return
    }
  }
}

// -----

func.func @odd_width(%x: i24, %out: memref<i24>, %n: index) {
  // expected-error @below {{the host cannot pass 'i24' to a kernel; extend it}}
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n)
             threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    memref.store %x, %out[] : memref<i24>
    gpu.terminator
  }
  return
}
