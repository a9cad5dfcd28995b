// RUN: nvgpu-opt %s --split-input-file --verify-diagnostics=only-expected \
// RUN:     --transform-preload-library=transform-library-paths=%S/Inputs/tma.mlir.in \
// RUN:     --transform-interpreter

func.func @f(%in: memref<8x32xf32>, %n: index) {
  %tile = memref.alloc() : memref<8x32xf32, 3>
  // expected-error @below {{TMA cannot do this copy: it is not a linalg.copy or memref.copy of memrefs in a gpu.launch}}
  linalg.copy ins(%in : memref<8x32xf32>)
              outs(%tile : memref<8x32xf32, 3>)
  return
}

// -----

func.func @f(%in: memref<8x32xf32, 3>, %n: index) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n)
             threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %tile = memref.alloc() : memref<8x32xf32, 3>
    // expected-error @below {{it is not between global and shared memory}}
    linalg.copy ins(%in : memref<8x32xf32, 3>)
                outs(%tile : memref<8x32xf32, 3>)
    gpu.terminator
  }
  return
}

// -----

func.func @f(%in: memref<8x32xf16>, %n: index) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n)
             threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %tile = memref.alloc() : memref<8x32xf32, 3>
    // expected-error @below {{it does not move scalars of 1, 2, 4 or 8 bytes unchanged}}
    linalg.copy ins(%in : memref<8x32xf16>)
                outs(%tile : memref<8x32xf32, 3>)
    gpu.terminator
  }
  return
}

// -----

func.func @f(%in: memref<64x64xf32>, %n: index) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n)
             threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %view = memref.subview %in[%tx, 0] [8, 32] [1, 1]
        : memref<64x64xf32> to memref<8x32xf32, strided<[64, 1], offset: ?>>
    %tile = memref.alloc() : memref<8x32xf32, 3>
    // expected-error @below {{not all threads of the block may reach it with the same operands}}
    linalg.copy ins(%view : memref<8x32xf32, strided<[64, 1], offset: ?>>)
                outs(%tile : memref<8x32xf32, 3>)
    gpu.terminator
  }
  return
}

// -----

func.func @f(%in: memref<?xf32>, %n: index) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n)
             threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %tile = memref.alloc(%n) : memref<?xf32, 3>
    // expected-error @below {{its tile does not have a static, non-empty shape}}
    linalg.copy ins(%in : memref<?xf32>)
                outs(%tile : memref<?xf32, 3>)
    gpu.terminator
  }
  return
}

// -----

func.func @f(%in: memref<64x64xf32>, %n: index) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n)
             threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %view = memref.subview %in[0, 0] [8, 32] [2, 1]
        : memref<64x64xf32> to memref<8x32xf32, strided<[128, 1]>>
    %tile = memref.alloc() : memref<8x32xf32, 3>
    // expected-error @below {{is not a memref of the host, or a subview of one with unit strides}}
    linalg.copy ins(%view : memref<8x32xf32, strided<[128, 1]>>)
                outs(%tile : memref<8x32xf32, 3>)
    gpu.terminator
  }
  return
}

// -----

func.func @f(%in: memref<8x32xf32, strided<[1, 8]>>, %n: index) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n)
             threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %tile = memref.alloc() : memref<8x32xf32, 3>
    // expected-error @below {{its rows are not contiguous in global memory}}
    linalg.copy ins(%in : memref<8x32xf32, strided<[1, 8]>>)
                outs(%tile : memref<8x32xf32, 3>)
    gpu.terminator
  }
  return
}

// -----

func.func @f(%in: memref<8x32xf32, strided<[34, 1]>>, %n: index) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n)
             threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %tile = memref.alloc() : memref<8x32xf32, 3>
    // expected-error @below {{a stride or an offset of 136 bytes, but TMA needs a multiple of 16}}
    linalg.copy ins(%in : memref<8x32xf32, strided<[34, 1]>>)
                outs(%tile : memref<8x32xf32, 3>)
    gpu.terminator
  }
  return
}

// -----

func.func @f(%in: memref<2x1x1x1x1x32xf32, strided<[64, 32, 32, 32, 32, 1]>>, %n: index) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n)
             threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %tile = memref.alloc() : memref<2x1x1x1x1x32xf32, 3>
    // expected-error @below {{a tensor of more than five dimensions must be contiguous}}
    linalg.copy ins(%in : memref<2x1x1x1x1x32xf32, strided<[64, 32, 32, 32, 32, 1]>>)
                outs(%tile : memref<2x1x1x1x1x32xf32, 3>)
    gpu.terminator
  }
  return
}

// -----

func.func @f(%in: memref<64x64xf32>, %n: index) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n)
             threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %view = memref.subview %in[0, %n] [8, 32] [1, 1]
        : memref<64x64xf32> to memref<8x32xf32, strided<[64, 1], offset: ?>>
    %tile = memref.alloc() : memref<8x32xf32, 3>
    // expected-error @below {{it cannot be shown to start a multiple of 16 bytes into the tensor's rows}}
    linalg.copy ins(%view : memref<8x32xf32, strided<[64, 1], offset: ?>>)
                outs(%tile : memref<8x32xf32, 3>)
    gpu.terminator
  }
  return
}

// -----

func.func @f(%in: memref<8x2xf32, strided<[4, 1]>>, %n: index) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n)
             threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %tile = memref.alloc() : memref<8x2xf32, 3>
    // expected-error @below {{its tile cannot be cut into dense boxes}}
    linalg.copy ins(%in : memref<8x2xf32, strided<[4, 1]>>)
                outs(%tile : memref<8x2xf32, 3>)
    gpu.terminator
  }
  return
}
