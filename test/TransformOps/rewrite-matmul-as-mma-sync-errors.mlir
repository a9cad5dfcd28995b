// RUN: nvgpu-opt %s --split-input-file --verify-diagnostics=only-expected \
// RUN:     --transform-preload-library=transform-library-paths=%S/Inputs/matmul.mlir.in \
// RUN:     --transform-interpreter=entry-point=mma_sync

func.func @f(%a: memref<16x16xf16>, %c: memref<16x16xf16>) {
  // expected-error @below {{cannot take 'linalg.add': it is not a sum of products}}
  linalg.add ins(%a, %a : memref<16x16xf16>, memref<16x16xf16>) outs(%c : memref<16x16xf16>)
  return
}

// -----

func.func @called(%a: memref<16x16xf16>, %c: memref<16x16xf16>) {
  // expected-error @below {{it is not in a kernel; move it into a gpu.launch}}
  linalg.matmul ins(%a, %a : memref<16x16xf16>, memref<16x16xf16>) outs(%c : memref<16x16xf16>)
  return
}
func.func @f(%a: memref<16x16xf16>, %c: memref<16x16xf16>) {
  call @called(%a, %c) : (memref<16x16xf16>, memref<16x16xf16>) -> ()
  return
}

// -----

func.func @f(%a: memref<16x16xf16>, %b: memref<16x8xf16>, %c: memref<16x8xf32>) {
  %c1 = arith.constant 1 : index
  %threads = arith.constant 48 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) {
    // expected-error @below {{its block has 48 threads, but needs whole warps}}
    linalg.matmul ins(%a, %b : memref<16x16xf16>, memref<16x8xf16>)
                  outs(%c : memref<16x8xf32>)
    gpu.terminator
  }
  return
}

// -----

func.func @f(%a: memref<16x16xf16>, %b: memref<16x8xf16>, %c: memref<16x8xf32>) {
  %c1 = arith.constant 1 : index
  %threads = arith.constant 32 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) {
    %limit = arith.constant 16 : index
    %is_early = arith.cmpi ult, %tx, %limit : index
    scf.if %is_early {
      // expected-error @below {{only some lanes of a warp may reach it}}
      linalg.matmul ins(%a, %b : memref<16x16xf16>, memref<16x8xf16>)
                    outs(%c : memref<16x8xf32>)
    }
    gpu.terminator
  }
  return
}

// -----

func.func @f(%a: memref<16x32xf8E5M2>, %b: memref<32x8xf8E5M2>, %c: memref<16x8xf32>) {
  %c1 = arith.constant 1 : index
  %threads = arith.constant 32 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) {
    // expected-error @below {{no mma.sync on sm_80 multiplies f8E5M2 by f8E5M2 into f32}}
    linalg.matmul ins(%a, %b : memref<16x32xf8E5M2>, memref<32x8xf8E5M2>)
                  outs(%c : memref<16x8xf32>)
    gpu.terminator
  }
  return
}
