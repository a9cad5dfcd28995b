// RUN: nvgpu-opt %s --nvgpu-optimize-shared-memory --verify-diagnostics | filecheck %s

!tile = memref<8x32xf32, 3>

// CHECK-LABEL: @attribution
// CHECK: %[[CHUNK:.*]] = arith.xori
// CHECK: %[[COLUMN:.*]] = arith.{{.*}}%[[CHUNK]]
// CHECK: memref.store {{.*}}, %[[COLUMN]]]
gpu.module @kernels {
  gpu.func @attribution(%x: f32, %i: index)
      workgroup(%tile: memref<8x32xf32, #gpu.address_space<workgroup>>) kernel {
    memref.store %x, %tile[%i, %i] : memref<8x32xf32, #gpu.address_space<workgroup>>
    gpu.return
  }
}

// CHECK-NOT: arith.xori
func.func @escapes() -> !tile {
  // expected-remark @below {{not swizzled: it has a use that is not a plain load, store or copy}}
  %tile = memref.alloc() : !tile
  // expected-note @below {{because of this use}}
  return %tile : !tile
}

func.func @any_column(%i: index) -> vector<2xf32> {
  // expected-remark @below {{cannot be shown to stay within one aligned chunk of 16 bytes}}
  %tile = memref.alloc() : !tile
  // expected-note @below {{because of this use}}
  %v = vector.load %tile[%i, %i] : !tile, vector<2xf32>
  return %v : vector<2xf32>
}

func.func @dynamic_rows(%n: index) {
  // expected-remark @below {{its rows are not dense and of a constant length}}
  %tile = memref.alloc(%n) : memref<8x?xf32, 3>
  return
}

memref.global "private" @tile : !tile
func.func @global() {
  // expected-remark @below {{other functions may use a global}}
  %tile = memref.get_global @tile : !tile
  return
}
