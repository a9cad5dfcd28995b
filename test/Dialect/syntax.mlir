// RUN: nvgpu-opt %s | nvgpu-opt | filecheck %s
// RUN: nvgpu-opt %s --mlir-print-op-generic | nvgpu-opt | filecheck %s

// An op with no operands must not take the next line's result for one.
// CHECK-LABEL: @bare_ops
// CHECK-NEXT: nvgpu.warpgroup.mma.wait
// CHECK-NEXT: = nvgpu.device_async_create_group
// CHECK-NEXT: = nvgpu.elect
func.func @bare_ops() {
  nvgpu.warpgroup.mma.wait
  %group = nvgpu.device_async_create_group
  %leader = nvgpu.elect
  return
}

// CHECK-LABEL: @fields_in_any_order
// CHECK-SAME: descriptor<tensor = memref<64x64xf16, 3>, swizzle = swizzle_64b, box = [128, 32]>
func.func private @fields_in_any_order(
    !nvgpu.warpgroup.descriptor<box = [128, 32], swizzle = swizzle_64b,
                                tensor = memref<64x64xf16, 3>>)
