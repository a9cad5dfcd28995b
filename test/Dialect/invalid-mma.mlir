// RUN: nvgpu-opt %s --split-input-file --verify-diagnostics

func.func @two_sizes(%a: vector<4x2xf16>, %b: vector<2x2xf16>, %c: vector<2x2xf32>) {
  // expected-error @below {{mmaShape must hold three numbers, [m, n, k], but holds 2}}
  %0 = nvgpu.mma.sync(%a, %b, %c) {mmaShape = [16, 8]}
      : (vector<4x2xf16>, vector<2x2xf16>, vector<2x2xf32>) -> vector<2x2xf32>
  return
}

// -----

func.func @mixed_inputs(%a: vector<4x2xf16>, %b: vector<2x2xbf16>, %c: vector<2x2xf32>) {
  // expected-error @below {{has no instruction that multiplies 'f16' by 'bf16'}}
  %0 = nvgpu.mma.sync(%a, %b, %c) {mmaShape = [16, 8, 16]}
      : (vector<4x2xf16>, vector<2x2xbf16>, vector<2x2xf32>) -> vector<2x2xf32>
  return
}

// -----

func.func @shape(%a: vector<4x2xbf16>, %b: vector<2x2xbf16>, %c: vector<2x2xf32>) {
  // expected-error @below {{but 'bf16' takes [16, 8, 8] or [16, 8, 16]}}
  %0 = nvgpu.mma.sync(%a, %b, %c) {mmaShape = [16, 16, 16]}
      : (vector<4x2xbf16>, vector<2x2xbf16>, vector<2x2xf32>) -> vector<2x2xf32>
  return
}

// -----

func.func @tf32_on_f16(%a: vector<4x2xf16>, %b: vector<2x2xf16>, %c: vector<2x2xf32>) {
  // expected-error @below {{tf32Enabled applies to f32 inputs, not to 'f16'}}
  %0 = nvgpu.mma.sync(%a, %b, %c) {mmaShape = [16, 8, 16], tf32Enabled}
      : (vector<4x2xf16>, vector<2x2xf16>, vector<2x2xf32>) -> vector<2x2xf32>
  return
}

// -----

func.func @accumulator(%a: vector<4x2xbf16>, %b: vector<2x2xbf16>, %c: vector<2x2xf16>) {
  // expected-error @below {{accumulates 'bf16' products in f32, not in 'f16'}}
  %0 = nvgpu.mma.sync(%a, %b, %c) {mmaShape = [16, 8, 16]}
      : (vector<4x2xbf16>, vector<2x2xbf16>, vector<2x2xf16>) -> vector<2x2xf16>
  return
}

// -----

func.func @result(%a: vector<4x2xf16>, %b: vector<2x2xf16>, %c: vector<2x2xf16>) {
  // expected-error @below {{the result must have C's type}}
  %0 = nvgpu.mma.sync(%a, %b, %c) {mmaShape = [16, 8, 16]}
      : (vector<4x2xf16>, vector<2x2xf16>, vector<2x2xf16>) -> vector<2x2xf32>
  return
}

// -----

func.func @fragment_a(%a: vector<2x4xf16>, %b: vector<2x2xf16>, %c: vector<2x2xf32>) {
  // expected-error @below {{each lane holds 'vector<4x2xf16>' of A}}
  %0 = nvgpu.mma.sync(%a, %b, %c) {mmaShape = [16, 8, 16]}
      : (vector<2x4xf16>, vector<2x2xf16>, vector<2x2xf32>) -> vector<2x2xf32>
  return
}

// -----

func.func @fragment_b(%a: vector<4x2xf16>, %b: vector<4x2xf16>, %c: vector<2x2xf32>) {
  // expected-error @below {{each lane holds 'vector<2x2xf16>' of B}}
  %0 = nvgpu.mma.sync(%a, %b, %c) {mmaShape = [16, 8, 16]}
      : (vector<4x2xf16>, vector<4x2xf16>, vector<2x2xf32>) -> vector<2x2xf32>
  return
}

// -----

func.func @fragment_c(%a: vector<4x2xf16>, %b: vector<2x2xf16>, %c: vector<4xf32>) {
  // expected-error @below {{each lane holds 'vector<2x2xf32>' of C}}
  %0 = nvgpu.mma.sync(%a, %b, %c) {mmaShape = [16, 8, 16]}
      : (vector<4x2xf16>, vector<2x2xf16>, vector<4xf32>) -> vector<4xf32>
  return
}

// -----

func.func @sparse_f64(%a: vector<2x1xf64>, %b: vector<2x1xf64>, %c: vector<2x2xf64>,
                      %places: vector<2xi16>) {
  // expected-error @below {{has no instruction that multiplies 'f64' by 'f64'}}
  %0 = nvgpu.mma.sp.sync(%a, %b, %c) metadata(%places) {mmaShape = [16, 8, 8]}
      : (vector<2x1xf64>, vector<2x1xf64>, vector<2x2xf64>) -> vector<2x2xf64>
  return
}

// -----

func.func @selector(%a: vector<4x2xf16>, %b: vector<4x2xf16>, %c: vector<2x2xf32>,
                    %places: vector<2xi16>) {
  // expected-error @below {{the sparsity selector of this shape and type is 2, but must be 0 to 1}}
  %0 = nvgpu.mma.sp.sync(%a, %b, %c) metadata(%places) {mmaShape = [16, 8, 32],
      sparsitySelector = 2 : i32}
      : (vector<4x2xf16>, vector<4x2xf16>, vector<2x2xf32>) -> vector<2x2xf32>
  return
}
