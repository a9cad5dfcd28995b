// RUN: nvgpu-opt %s --split-input-file --nvgpu-outline-kernels | filecheck %s

// CHECK-LABEL: gpu.func @products_kernel
// CHECK: %[[NEGATED:.*]] = arith.negf %[[X:.*]] : f32
// CHECK: %[[FUSED:.*]] = math.fma %[[NEGATED]], %[[Y:.*]], %[[Y]] : f32
// CHECK: %[[SHARED:.*]] = arith.mulf %[[FUSED]], %[[Y]] : f32
// CHECK: %[[WHOLE:.*]] = math.floor %[[SHARED]]
// CHECK: %[[REST:.*]] = arith.subf %[[SHARED]], %[[WHOLE]] : f32
// CHECK: %[[PLAIN:.*]] = arith.mulf %[[REST]], %[[X]] : f32
// CHECK: arith.addf %[[PLAIN]], %[[Y]] : f32
func.func @products(%x: f32, %y: f32, %out: memref<f32>) {
  %c1 = arith.constant 1 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    %once = arith.mulf %x, %y fastmath<contract> : f32
    %fused = arith.subf %y, %once fastmath<contract> : f32
    %twice = arith.mulf %fused, %y fastmath<contract> : f32
    %whole = math.floor %twice : f32
    %rest = arith.subf %twice, %whole fastmath<contract> : f32
    %plain = arith.mulf %rest, %x : f32
    %sum = arith.addf %plain, %y fastmath<contract> : f32
    memref.store %sum, %out[] : memref<f32>
    gpu.terminator
  }
  return
}

// -----

// CHECK-LABEL: func.func @integers
// CHECK: arith.muli
// CHECK: cf.assert %{{.*}}, "this integer does not fit in int32
// CHECK-NOT: cf.assert
// CHECK: gpu.func @integers_kernel
// CHECK-NOT: si32
// CHECK: {nvgpu.fits = ui8}
func.func @integers(%n: i64, %cell: memref<i64>) {
  %c1 = arith.constant 1 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    %lowest = arith.constant -2147483648 : i64
    %zero = arith.constant 0 : i64
    %square = arith.muli %n, %n : i64
    %known = arith.maxsi %square, %lowest {nvgpu.fits = si32} : i64
    %loaded = memref.load %cell[] : memref<i64>
    %unknown = arith.maxsi %loaded, %zero {nvgpu.fits = ui8} : i64
    %sum = arith.addi %known, %unknown : i64
    memref.store %sum, %cell[] : memref<i64>
    gpu.terminator
  }
  return
}
