// RUN: nvgpu-opt %s --split-input-file --verify-diagnostics --nvgpu-lower-host

func.func @strided_copy(%from: memref<4xf32, strided<[2]>>, %to: memref<4xf32>) {
  // expected-error @below {{needs a contiguous memref, but gets 'memref<4xf32, strided<[2]>>'}}
  gpu.memcpy %to, %from : memref<4xf32>, memref<4xf32, strided<[2]>>
  return
}

// -----

func.func @shared_alloc() {
  // expected-error @below {{makes global buffers without a layout, not 'memref<4xf32, 3>'}}
  %0 = gpu.alloc() : memref<4xf32, 3>
  gpu.dealloc %0 : memref<4xf32, 3>
  return
}

// -----

func.func @wide_fill(%to: memref<4xf64>, %x: f64) {
  // expected-error @below {{fills 16- and 32-bit elements, not 'f64'}}
  gpu.memset %to, %x : memref<4xf64>, f64
  return
}

// -----

func.func @device_op() {
  // expected-error @below {{'nvgpu.cluster.wait' op cannot be compiled}}
  nvgpu.cluster.wait
  return
}

// -----

module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @kernel(%any: memref<*xf32>) kernel {
      gpu.return
    }
  }
  func.func @unranked(%n: index, %any: memref<*xf32>) {
    // expected-error @below {{cannot pass an unranked memref to a kernel}}
    gpu.launch_func @kernels::@kernel blocks in (%n, %n, %n) threads in (%n, %n, %n)
        args(%any : memref<*xf32>)
    return
  }
}

// -----

func.func @large_stack_buffer(%x: f32, %i: index) -> f32 {
  // expected-error @below {{takes 4194304 bytes of the host's stack, but may take 1048576}}
  %buffer = memref.alloca() : memref<1048576xf32>
  memref.store %x, %buffer[%i] : memref<1048576xf32>
  %read = memref.load %buffer[%i] : memref<1048576xf32>
  return %read : f32
}
