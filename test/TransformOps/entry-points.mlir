// RUN: nvgpu-opt %s --transform-interpreter --nvgpu-erase-schedule \
// RUN:     | filecheck %s --check-prefixes=CHECK,MAIN
// RUN: nvgpu-opt %s --transform-interpreter='entry-point=past_l1 debug-payload-root-tag=chosen' \
// RUN:     --test-transform-dialect-erase-schedule | filecheck %s --check-prefixes=CHECK,TAGGED

// CHECK-LABEL: @plain
// MAIN: nvgpu.device_async_copy {{.*}}, 4 :
// TAGGED: vector.store
func.func @plain(%in: memref<4xf32>, %tile: memref<4xf32, 3>) {
  %c0 = arith.constant 0 : index
  %v = vector.load %in[%c0] : memref<4xf32>, vector<4xf32>
  vector.store %v, %tile[%c0] : memref<4xf32, 3>, vector<4xf32>
  return
}

// CHECK-LABEL: @tagged
// MAIN: nvgpu.device_async_copy {{.*}}, 4 :
// TAGGED: nvgpu.device_async_copy {{.*}}, 4 {bypassL1}
func.func @tagged(%in: memref<4xf32>, %tile: memref<4xf32, 3>)
    attributes {transform.target_tag = "chosen"} {
  %c0 = arith.constant 0 : index
  %v = vector.load %in[%c0] : memref<4xf32>, vector<4xf32>
  vector.store %v, %tile[%c0] : memref<4xf32, 3>, vector<4xf32>
  return
}

// CHECK-NOT: module
// CHECK-NOT: transform.
!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %functions = transform.structured.match ops{["func.func"]} in %root : (!op) -> !op
    transform.nvgpu.create_async_groups %functions : (!op) -> !op
    transform.yield
  }
  transform.named_sequence @past_l1(%function: !op {transform.consumed}) {
    transform.nvgpu.create_async_groups %function {bypass_l1} : (!op) -> !op
    transform.yield
  }
}
