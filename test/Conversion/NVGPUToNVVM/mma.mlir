// RUN: nvgpu-opt %s --convert-nvgpu-to-nvvm | filecheck %s

// CHECK-LABEL: @halves
// CHECK: mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {$0, $1}, {$2, $3, $4, $5}, {$6, $7}, {$8, $9};
func.func @halves(%a: vector<4x2xf16>, %b: vector<2x2xf16>, %c: vector<2x2xf16>) {
  %d = nvgpu.mma.sync(%a, %b, %c) {mmaShape = [16, 8, 16]}
      : (vector<4x2xf16>, vector<2x2xf16>, vector<2x2xf16>) -> vector<2x2xf16>
  return
}

// CHECK-LABEL: @tf32
// CHECK: mma.sync.aligned.m16n8k4.row.col.f32.tf32.tf32.f32
func.func @tf32(%a: vector<2x1xf32>, %b: vector<1x1xf32>, %c: vector<2x2xf32>) {
  %d = nvgpu.mma.sync(%a, %b, %c) {mmaShape = [16, 8, 4], tf32Enabled}
      : (vector<2x1xf32>, vector<1x1xf32>, vector<2x2xf32>) -> vector<2x2xf32>
  return
}

// CHECK-LABEL: @mixed_signs
// CHECK: mma.sync.aligned.m8n8k32.row.col.satfinite.s32.u4.s4.s32
func.func @mixed_signs(%a: vector<1x8xui4>, %b: vector<1x8xi4>, %c: vector<1x2xi32>) {
  %d = nvgpu.mma.sync(%a, %b, %c) {mmaShape = [8, 8, 32]}
      : (vector<1x8xui4>, vector<1x8xi4>, vector<1x2xi32>) -> vector<1x2xi32>
  return
}

// CHECK-LABEL: @sparse
// CHECK: llvm.bitcast %arg3 : vector<2xi16> to i32
// CHECK: mma.sp{{.*}}.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {{.*}}, $12, 3;
func.func @sparse(%a: vector<2x2xbf16>, %b: vector<2x2xbf16>, %c: vector<2x2xf32>,
                  %places: vector<2xi16>) {
  %d = nvgpu.mma.sp.sync(%a, %b, %c) metadata(%places)
      {mmaShape = [16, 8, 16], sparsitySelector = 3 : i32}
      : (vector<2x2xbf16>, vector<2x2xbf16>, vector<2x2xf32>) -> vector<2x2xf32>
  return
}
