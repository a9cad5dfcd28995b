// RUN: nvgpu-opt %s --nvgpu-reuse-shared-memory --verify-diagnostics | filecheck %s

!line = memref<64xf32, 3>

// CHECK-LABEL: @hand_over
// CHECK: memref.alloc() {{.*}} memref<256xi8
// CHECK: nvgpu.device_async_copy
// CHECK: nvgpu.device_async_wait
// CHECK-NEXT: gpu.barrier
// CHECK-NEXT: memref.store
func.func @hand_over(%in: memref<64xf32>, %x: f32) {
  %t = gpu.thread_id x
  %first = memref.alloc() : !line
  %second = memref.alloc() : !line
  %copy = nvgpu.device_async_copy %in[%t], %first[%t], 1 : memref<64xf32> to !line
  memref.store %x, %second[%t] : !line
  return
}

func.func private @callee(!line)
func.func @escapes() {
  // expected-remark @below {{this buffer keeps bytes of its own}}
  %line = memref.alloc() : !line
  func.call @callee(%line) : (!line) -> ()
  return
}

!barrier = !nvgpu.mbarrier.group<memorySpace = 3>
func.func @multicast(%in: memref<64xf32>, %full: !barrier, %i: index, %blocks: i16) {
  // expected-remark @below {{this buffer keeps bytes of its own}}
  %line = memref.alloc() : !line
  nvgpu.bulk.async.load %in[%i], %line[%i], %i, %full[%i] multicast_mask = %blocks
      : memref<64xf32> to !line, !barrier
  return
}
