// RUN: nvgpu-opt %s --nvgpu-outline-kernels | filecheck %s --check-prefix=OUTLINED
// RUN: nvgpu-opt %s --nvgpu-outline-kernels --nvgpu-lower-kernels=arch=sm_90a \
// RUN:   | filecheck %s --check-prefix=KERNEL
// RUN: nvgpu-opt %s --nvgpu-outline-kernels --nvgpu-lower-host | filecheck %s --check-prefix=HOST

// The constant is no parameter, and the function that only the kernel calls is inlined into it.
// OUTLINED-NOT: func.func private @prefetch
// OUTLINED: gpu.launch_func @kernels::@main_kernel
// OUTLINED: gpu.module @kernels
// OUTLINED: gpu.func @main_kernel(%{{[a-z0-9]+}}: !nvgpu.tensormap.descriptor<{{[^%]*}}>) kernel
// OUTLINED-SAME: known_block_size = array<i32: 384, 1, 1>
// OUTLINED: nvgpu.tma.prefetch.descriptor
// OUTLINED-NOT: func.func private @prefetch

// KERNEL: gpu.module @kernels [#nvvm.target<O = 3, chip = "sm_90a", features = "+ptx80">]
// KERNEL: llvm.mlir.global external @dynamic_shared_memory()
// KERNEL-SAME: addr_space = 3 : i32, alignment = 1024
// KERNEL: llvm.func @main_kernel(
// KERNEL-SAME: llvm.align = 64 : i64, llvm.byval = !llvm.array<128 x i8>, nvvm.grid_constant
// KERNEL-SAME: nvvm.maxnreg = 168 : i32, nvvm.reqntid = array<i32: 384, 1, 1>
// KERNEL-NOT: nvgpu.

// HOST: llvm.func @main(
// HOST: llvm.call @mgpuTensorMapEncodeTiledMemref
// HOST-NOT: gpu.launch_func

!map = !nvgpu.tensormap.descriptor<tensor = memref<64xf32, 3>, swizzle = none,
                                   l2promo = none, oob = zero, interleave = none>
!shared = memref<?xi8, #gpu.address_space<workgroup>>

func.func private @prefetch(%map: !map) {
  nvgpu.tma.prefetch.descriptor %map : !map
  return
}

func.func @main(%tensor: memref<*xf32>) {
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %c384 = arith.constant 384 : index
  %bytes = arith.constant 384 : i32
  %seven = arith.constant 7 : i8
  %map = nvgpu.tma.create.descriptor %tensor box[%c64] : memref<*xf32> -> !map
  gpu.launch blocks(%x, %y, %z) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%thread, %ty, %tz) in (%sx = %c384, %sy = %c1, %sz = %c1)
             dynamic_shared_memory_size %bytes {
    nvgpu.setmaxnreg decrease 40
    func.call @prefetch(%map) : (!map) -> ()
    %shared = gpu.dynamic_shared_memory : !shared
    memref.store %seven, %shared[%thread] : !shared
    gpu.terminator
  }
  return
}
