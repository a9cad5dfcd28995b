// RUN: nvgpu-opt %s --nvgpu-choose-f32-precision | filecheck %s
// RUN: not nvgpu-opt %s --nvgpu-choose-f32-precision=precision=f16 2>&1 | filecheck %s --check-prefix=BAD

// BAD: error: the precision is 'f16', but must be tf32x3 or tf32

// CHECK-COUNT-3: nvgpu.mma.sp.sync{{.*}}tf32Enabled
// CHECK: math.fma %{{.*}}, %{{.*}}, %arg2
func.func @sparse(%a: vector<4x1xf32>, %b: vector<4x1xf32>, %c: vector<2x2xf32>,
                  %kept: vector<2xi16>) -> vector<2x2xf32> {
  %d = nvgpu.mma.sp.sync(%a, %b, %c) metadata(%kept) {mmaShape = [16, 8, 16]}
      : (vector<4x1xf32>, vector<4x1xf32>, vector<2x2xf32>) -> vector<2x2xf32>
  return %d : vector<2x2xf32>
}
