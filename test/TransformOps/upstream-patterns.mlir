// RUN: nvgpu-opt %s --transform-interpreter | filecheck %s

// Both of these pattern sets of upstream's name nvgpu ops, and must be safe on this dialect's.

!row = memref<64xf16, strided<[1], offset: ?>, 3>

// CHECK-LABEL: @load
// CHECK: nvgpu.ldmatrix %arg0[%arg1, %arg2]
func.func @load(%tile: memref<8x64xf16, 3>, %i: index, %j: index) -> vector<1x2xf16> {
  %row = memref.subview %tile[%i, 0] [1, 64] [1, 1] : memref<8x64xf16, 3> to !row
  %v = nvgpu.ldmatrix %row[%j] {numTiles = 1 : i32, transpose = false} : !row -> vector<1x2xf16>
  return %v : vector<1x2xf16>
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %load = transform.structured.match ops{["func.func"]} in %root
        : (!transform.any_op) -> !transform.any_op
    transform.apply_patterns to %load {
      transform.apply_patterns.memref.extract_address_computations
    } : !transform.any_op
    transform.apply_patterns to %load {
      transform.apply_patterns.memref.fold_memref_alias_ops
    } : !transform.any_op
    transform.yield
  }
}
