// RUN: nvgpu-opt %s --split-input-file --verify-diagnostics --nvgpu-lower-kernels=arch=sm_80

gpu.module @kernels {
  gpu.func @kernel(%i: index) kernel {
    // expected-error @below {{in a kernel must be in shared memory; use memref.alloca}}
    %0 = memref.alloc() : memref<4xindex>
    memref.store %i, %0[%i] : memref<4xindex>
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @kernel(%i: index) kernel {
    // expected-error @below {{in shared memory needs a static shape and no layout}}
    %0 = memref.alloc(%i) : memref<?xindex, 3>
    memref.store %i, %0[%i] : memref<?xindex, 3>
    gpu.return
  }
}

// -----

gpu.module @kernels {
  func.func private @elsewhere()
  gpu.func @kernel() kernel {
    // expected-error @below {{this needs 'elsewhere', which has no body on the GPU}}
    func.call @elsewhere() : () -> ()
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @kernel(%packed: memref<i4>, %x: i4) kernel {
    // expected-error @below {{cannot address the packed elements of 'memref<i4>'}}
    memref.store %x, %packed[] : memref<i4>
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @kernel(%x: i32, %out: memref<i32>) kernel {
    // expected-note @below {{its types are '(i32, i32) -> i32'}}
    // expected-error @below {{'math.ipowi' op cannot be compiled in a kernel}}
    %power = math.ipowi %x, %x : i32
    memref.store %power, %out[] : memref<i32>
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @kernel(%x: i32, %out: memref<f32>) kernel {
    // expected-error @below {{a cast from 'i32' to 'f32' cannot be compiled in a kernel}}
    %0 = builtin.unrealized_conversion_cast %x : i32 to f32
    memref.store %0, %out[] : memref<f32>
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @kernel(%a: vector<2x1xf32>, %b: vector<1x1xf32>, %c: vector<2x2xf32>,
                   %out: memref<vector<2x2xf32>>) kernel
      {
    // expected-error @below {{tensor cores read f32 only as tf32}}
    %0 = nvgpu.mma.sync(%a, %b, %c) {mmaShape = [16, 8, 4]}
        : (vector<2x1xf32>, vector<1x1xf32>, vector<2x2xf32>) -> vector<2x2xf32>
    memref.store %0, %out[] : memref<vector<2x2xf32>>
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @kernel(%x: f32, %out: memref<f16>) kernel {
    // expected-error @below {{cannot round to 'f16' in the mode to_nearest_away}}
    %half = arith.truncf %x to_nearest_away : f32 to f16
    memref.store %half, %out[] : memref<f16>
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @kernel(%cell: memref<f32>) kernel {
    // expected-error @below {{works only on integers}}
    %old = memref.generic_atomic_rmw %cell[] : memref<f32> {
    ^update(%x: f32):
      memref.atomic_yield %x : f32
    }
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @kernel(%flags: vector<8xi1>, %out: memref<8xi1>, %i: index) kernel {
    // expected-error @below {{cannot move a vector to or from 'memref<8xi1>', whose elements are padded}}
    vector.store %flags, %out[%i] : memref<8xi1>, vector<8xi1>
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @kernel(%x: f32, %out: memref<f32>) kernel {
    // expected-error @below {{needs a body of one block}}
    %sum = gpu.all_reduce %x uniform {
    ^first(%a: f32, %b: f32):
      cf.br ^second
    ^second:
      gpu.yield %a : f32
    } : (f32) -> f32
    memref.store %sum, %out[] : memref<f32>
    gpu.return
  }
}
