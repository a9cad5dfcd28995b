// RUN: nvgpu-opt %s --nvgpu-simplify-for-llvm | filecheck %s

// CHECK-LABEL: @powers_of_two
// CHECK: %[[ROW:.*]] = arith.shrsi %arg0, %c2
// CHECK-NEXT: %[[PLACE:.*]] = arith.andi %[[ROW]], %c7
// CHECK-NEXT: return %[[ROW]], %[[PLACE]]
func.func @powers_of_two(%i: index) -> (index, index) {
  %row = affine.apply affine_map<(i) -> (i floordiv 4)>(%i)
  %place = affine.apply affine_map<(i) -> ((i floordiv 4) mod 8)>(%i)
  return %row, %place : index, index
}

// CHECK-LABEL: @other_divisors
// CHECK: arith.remsi %arg0, %c3
func.func @other_divisors(%i: index) -> index {
  %place = affine.apply affine_map<(i) -> (i mod 3)>(%i)
  return %place : index
}
