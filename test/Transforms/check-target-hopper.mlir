// RUN: nvgpu-opt %s --split-input-file --verify-diagnostics --nvgpu-check-target=arch=sm_90a

!map = !nvgpu.tensormap.descriptor<tensor = memref<64xf32, 3>, swizzle = none,
                                   l2promo = none, oob = zero, interleave = none>
gpu.module @kernels {
  gpu.func @kernel(%tensor: memref<*xf32>, %n: index) kernel {
    // expected-error @below {{runs on the host; move it before the launch}}
    %0 = nvgpu.tma.create.descriptor %tensor box[%n] : memref<*xf32> -> !map
    gpu.return
  }
}

// -----

gpu.module @kernels {
  // expected-error @below {{is in shared memory, which has no initial value}}
  memref.global @ones : memref<4xf32, 3> = dense<1.0>
}

// -----

gpu.module @kernels {
  gpu.func @kernel() kernel {
    // expected-error @below {{needs a kernel whose block size is a constant}}
    nvgpu.setmaxnreg decrease 40
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @kernel() kernel attributes {known_block_size = array<i32: 256, 1, 1>, nvvm.maxnreg = 128 : i32} {
    // expected-error @below {{asks for 240 registers, but a block of 256 threads with 128 each}}
    nvgpu.setmaxnreg increase 240
    gpu.return
  }
}

// -----

gpu.module @kernels {
  // expected-error @below {{the block is 64x32x1 threads, but a block has 1 to 1024}}
  gpu.func @kernel() kernel attributes {known_block_size = array<i32: 64, 32, 1>} {
    gpu.return
  }
}

// -----

gpu.module @kernels {
  // expected-error @below {{at most 64 along z}}
  gpu.func @kernel() kernel attributes {known_block_size = array<i32: 1, 1, 128>} {
    gpu.return
  }
}

// -----

gpu.module @kernels {
  // expected-note @below {{in this kernel}}
  gpu.func @kernel() kernel attributes {known_block_size = array<i32: 48, 1, 1>} {
    // expected-error @below {{is run by whole warps of 32 threads, but the block has 48}}
    %0 = nvgpu.elect
    gpu.return
  }
}

// -----

gpu.module @kernels {
  func.func @wait() {
    // expected-error @below {{is run by whole warpgroups of 128 threads, but the block has 160}}
    nvgpu.warpgroup.mma.wait
    return
  }
  // expected-note @below {{in this kernel}}
  gpu.func @kernel() kernel attributes {known_block_size = array<i32: 32, 5, 1>} {
    func.call @wait() : () -> ()
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @kernel(%x: f32) kernel {
    // expected-error @below {{runs on the host; a kernel prints with gpu.printf}}
    vector.print %x : f32
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @kernel() kernel attributes {known_block_size = array<i32: 512, 1, 1>} {
    // expected-error @below {{cannot decrease to 232 registers, as a block of 512 threads starts with 128 each}}
    nvgpu.setmaxnreg decrease 232
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @kernel(%n: index) kernel {
    %first = memref.alloc() : memref<4xf32, 3>
    %last = scf.for %i = %n to %n step %n iter_args(%previous = %first) -> memref<4xf32, 3> {
      // expected-error @below {{gives the same shared memory each time that it runs}}
      %next = memref.alloc() : memref<4xf32, 3>
      scf.yield %next : memref<4xf32, 3>
    }
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @kernel(%x: memref<f32>) kernel {
    // expected-error @below {{may touch global memory while the launch before it still runs}}
    %0 = memref.load %x[] : memref<f32>
    // expected-note @below {{move this wait ahead of it}}
    nvgpu.grid.wait
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @kernel(%sometimes: i1) kernel {
    scf.if %sometimes {
      // expected-error @below {{must be at the top level of a kernel}}
      nvgpu.grid.wait
    }
    gpu.return
  }
}
