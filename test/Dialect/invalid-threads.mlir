// RUN: nvgpu-opt %s --split-input-file --verify-diagnostics

func.func @too_few() {
  // expected-error @below {{the budget is 16, but must be a multiple of 8 from 24 to 256}}
  nvgpu.setmaxnreg decrease 16
  return
}

// -----

func.func @too_many() {
  // expected-error @below {{the budget is 264, but must be a multiple of 8 from 24 to 256}}
  nvgpu.setmaxnreg increase 264
  return
}

// -----

func.func @odd_step() {
  // expected-error @below {{the budget is 100, but must be a multiple of 8 from 24 to 256}}
  nvgpu.setmaxnreg increase 100
  return
}
