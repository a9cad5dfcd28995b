// RUN: nvgpu-opt %s --split-input-file --verify-diagnostics=only-expected \
// RUN:     --transform-preload-library=transform-library-paths=%S/Inputs/matmul.mlir.in \
// RUN:     --transform-interpreter=entry-point=wgmma

func.func @f(%a: memref<16x16xf16>, %b: memref<16x8xf16>, %c: memref<16x8xf32>) {
  %c1 = arith.constant 1 : index
  %threads = arith.constant 64 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) {
    // expected-error @below {{whole warpgroups of 128 threads, but this one has 64}}
    linalg.matmul ins(%a, %b : memref<16x16xf16>, memref<16x8xf16>)
                  outs(%c : memref<16x8xf32>)
    gpu.terminator
  }
  return
}

// -----

func.func @f(%a: memref<16x16xf16>, %b: memref<16x8xf16>, %c: memref<16x8xf32>) {
  %c1 = arith.constant 1 : index
  %threads = arith.constant 256 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) {
    %limit = arith.constant 128 : index
    %is_early = arith.cmpi ult, %tx, %limit : index
    scf.if %is_early {
      // expected-error @below {{the whole block must reach it}}
      linalg.matmul ins(%a, %b : memref<16x16xf16>, memref<16x8xf16>)
                    outs(%c : memref<16x8xf32>)
    }
    gpu.terminator
  }
  return
}

// -----

func.func @f(%a: memref<64x8xf64>, %b: memref<8x8xf64>, %c: memref<64x8xf64>) {
  %c1 = arith.constant 1 : index
  %threads = arith.constant 128 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) {
    // expected-error @below {{no wgmma multiplies f64 by f64 into f64}}
    linalg.matmul ins(%a, %b : memref<64x8xf64>, memref<8x8xf64>)
                  outs(%c : memref<64x8xf64>)
    gpu.terminator
  }
  return
}
