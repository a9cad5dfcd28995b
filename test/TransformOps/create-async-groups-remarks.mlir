// RUN: nvgpu-opt %s --transform-interpreter --verify-diagnostics --nvgpu-erase-schedule | filecheck %s

// CHECK-NOT: device_async

!in = memref<4096xf32>
!tile = memref<4096xf32, 3>
!four = vector<4xf32>

func.func @strided(%in: memref<8xf32, strided<[2]>>, %tile: !tile, %i: index, %pad: f32) {
  %v = vector.transfer_read %in[%i], %pad {in_bounds = [true]} : memref<8xf32, strided<[2]>>, !four
  // expected-remark @below {{stays synchronous: its rows are not contiguous bytes of one type}}
  vector.store %v, %tile[%i] : !tile, !four
  return
}

func.func @partial_store(%in: !in, %tile: !tile, %i: index) {
  %v = vector.load %in[%i] : !in, !four
  // expected-remark @below {{its store is masked or may be out of bounds}}
  vector.transfer_write %v, %tile[%i] : !four, !tile
  return
}

func.func @negative_zero(%in: !in, %tile: !tile, %i: index) {
  %pad = arith.constant -0.0 : f32
  %v = vector.transfer_read %in[%i], %pad : !in, !four
  // expected-remark @below {{its padding is not a constant zero}}
  vector.store %v, %tile[%i] : !tile, !four
  return
}

func.func @any_mask(%in: !in, %tile: !tile, %i: index, %mask: vector<4xi1>) {
  %pad = arith.constant 0.0 : f32
  %v = vector.transfer_read %in[%i], %pad, %mask : !in, !four
  // expected-remark @below {{its mask does not come from vector.create_mask}}
  vector.store %v, %tile[%i] : !tile, !four
  return
}

func.func @regions(%in: !in, %tile: !tile, %i: index, %wanted: i1) {
  %v = vector.load %in[%i] : !in, !four
  scf.if %wanted {
    // expected-remark @below {{its load and its store are in different regions}}
    vector.store %v, %tile[%i] : !tile, !four
  }
  return
}

func.func @barrier_between(%in: !in, %tile: !tile, %i: index) {
  %v = vector.load %in[%i] : !in, !four
  gpu.barrier
  // expected-remark @below {{its source may change between the load and the store}}
  vector.store %v, %tile[%i] : !tile, !four
  return
}

func.func @halves(%in: memref<64xf16>, %tile: memref<64xf16, 3>, %i: index) {
  %one = memref.load %in[%i] : memref<64xf16>
  // expected-remark @below {{its rows are 2 bytes, but cp.async moves 4, 8 or 16}}
  memref.store %one, %tile[%i] : memref<64xf16, 3>
  %two = vector.load %in[%i] : memref<64xf16>, vector<2xf16>
  // expected-remark @below {{can only be shown to be multiples of 2 bytes}}
  vector.store %two, %tile[%i] : memref<64xf16, 3>, vector<2xf16>
  return
}

func.func @huge(%in: !in, %tile: !tile, %i: index) {
  %v = vector.load %in[%i] : !in, vector<512xf32>
  // expected-remark @below {{it would take more than 256 copies}}
  vector.store %v, %tile[%i] : !tile, vector<512xf32>
  return
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %functions = transform.structured.match ops{["func.func"]} in %root : (!op) -> !op
    transform.nvgpu.create_async_groups %functions : (!op) -> !op
    transform.yield
  }
}
