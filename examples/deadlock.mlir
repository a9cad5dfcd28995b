// A mistake that hangs a GPU: the kernel waits for more bytes than its TMA load brings.
//
//   nvgpu-run examples/deadlock.mlir --device emulator

!tile = memref<64x64xf16, 3>
!map = !nvgpu.tensormap.descriptor<tensor = !tile, swizzle = swizzle_128b, l2promo = none,
                                   oob = zero, interleave = none>
!barriers = !nvgpu.mbarrier.group<memorySpace = 3>

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %c128 = arith.constant 128 : index
  %matrix = gpu.alloc() : memref<64x64xf16>
  %any = memref.cast %matrix : memref<64x64xf16> to memref<*xf16>
  %map = nvgpu.tma.create.descriptor %any box[%c64, %c64] : memref<*xf16> -> !map

  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%thread, %ty, %tz) in (%sx = %c128, %sy = %c1, %sz = %c1) {
    %tile = memref.alloc() : !tile
    %full = nvgpu.mbarrier.create -> !barriers
    %leads = arith.cmpi eq, %thread, %c0 : index
    scf.if %leads {
      nvgpu.mbarrier.init %full[%c0], %c1 : !barriers
      nvgpu.fence.mbarrier.init
      // The size of an f32 tile. This one is f16, and has 8192 bytes.
      %bytes = arith.constant 16384 : index
      nvgpu.mbarrier.arrive.expect_tx %full[%c0], %bytes : !barriers
      nvgpu.tma.async.load %map[%c0, %c0], %full[%c0] to %tile : !map, !barriers -> !tile
    }
    gpu.barrier
    %first_phase = arith.constant false
    %ticks = arith.constant 10000000 : index
    nvgpu.mbarrier.try_wait.parity %full[%c0], %first_phase, %ticks : !barriers
    gpu.terminator
  }
  gpu.dealloc %matrix : memref<64x64xf16>
  return
}
