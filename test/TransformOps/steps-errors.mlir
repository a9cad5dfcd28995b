// RUN: nvgpu-opt %s --split-input-file --verify-diagnostics=only-expected \
// RUN:     --transform-preload-library=transform-library-paths=%S/Inputs/hopper.mlir.in \
// RUN:     --transform-interpreter

!a = memref<8x8xf16, affine_map<(i, j) -> (i mod 2, j)>>
!b = memref<8x8xf16>
!c = memref<8x8xf32>
func.func @f(%a: !a, %b: !b, %c: !c) {
  // expected-error @below {{tile_result cannot take 'linalg.matmul': operand 0 is not a strided memref}}
  linalg.matmul ins(%a, %b : !a, !b) outs(%c : !c)
  return
}

// -----

!a = memref<8x8xi128>
!b = memref<8x8xi128>
!c = memref<8x8xi128>
func.func @f(%a: !a, %b: !b, %c: !c) {
  // expected-error @below {{signless integers of 1, 2, 4 or 8 bytes}}
  linalg.matmul ins(%a, %b : !a, !b) outs(%c : !c)
  return
}

// -----

!a = memref<8x8xf8E5M2>
!b = memref<8x8xf8E5M2>
!c = memref<8x8xf8E5M2>
func.func @f(%a: !a, %b: !b, %c: !c) {
  // expected-error @below {{sums need 16 bits or more; cast the result afterwards}}
  linalg.matmul ins(%a, %b : !a, !b) outs(%c : !c)
  return
}

// -----

!a = memref<?x?xf64>
!b = memref<?x?xf64>
!c = memref<?x?xf64>
func.func @f(%a: !a, %b: !b, %c: !c) {
  // expected-error @below {{use_wgmma cannot take 'nvgpu.tile.dot': no wgmma multiplies f64 by f64 into f64}}
  linalg.matmul ins(%a, %b : !a, !b) outs(%c : !c)
  return
}

// -----

!a = memref<128x32xi4>
!b = memref<32x64xi4>
!c = memref<128x64xi32>
func.func @f(%a: !a, %b: !b, %c: !c) {
  // expected-error @below {{a ring holds whole bytes, so 4-bit operands stay in registers}}
  linalg.matmul ins(%a, %b : !a, !b) outs(%c : !c)
  return
}

// -----

#a = affine_map<(m, n, k) -> (m, k)>
#b = affine_map<(m, n, k) -> (k, n)>
#c = affine_map<(m, n, k) -> (m, n)>
func.func @f(%a: memref<8x8xf32>, %b: memref<8x8xf32>, %c: memref<8x8xf32>) {
  // expected-error @below {{its body is not c + a * b with casts of a and b}}
  linalg.generic {indexing_maps = [#a, #b, #c],
                  iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%a, %b : memref<8x8xf32>, memref<8x8xf32>) outs(%c : memref<8x8xf32>) {
  ^body(%x: f32, %y: f32, %sum: f32):
    %power = math.exp %x : f32
    %product = arith.mulf %power, %y : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  }
  return
}

// -----

func.func @f(%a: memref<16x16xf16>, %b: memref<16x8xf16>, %c: memref<16x8xf32>) {
  %c1 = arith.constant 1 : index
  %threads = arith.constant 32 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) {
    // expected-error @below {{it is in a tile or a kernel already}}
    linalg.matmul ins(%a, %b : memref<16x16xf16>, memref<16x8xf16>)
                  outs(%c : memref<16x8xf32>)
    gpu.terminator
  }
  return
}
