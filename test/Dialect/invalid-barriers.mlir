// RUN: nvgpu-opt %s --split-input-file --verify-diagnostics

!group = !nvgpu.mbarrier.group<memorySpace = 3, num_barriers = 2>
func.func @get(%group: !group) {
  %c2 = arith.constant 2 : index
  // expected-error @below {{the barrier index is 2, but must be 0 to 1}}
  %0 = nvgpu.mbarrier.get %group[%c2] : !group -> i32
  return
}

// -----

!group = !nvgpu.mbarrier.group<memorySpace = 3, num_barriers = 2>
func.func @init_index(%group: !group, %n: index) {
  %c-1 = arith.constant -1 : index
  // expected-error @below {{the barrier index is -1}}
  nvgpu.mbarrier.init %group[%c-1], %n : !group
  return
}

// -----

!group = !nvgpu.mbarrier.group<memorySpace = 3, num_barriers = 2>
func.func @init_count(%group: !group, %i: index) {
  %c0 = arith.constant 0 : index
  // expected-error @below {{the arrival count is 0, but must be 1 to 1048575}}
  nvgpu.mbarrier.init %group[%i], %c0 : !group
  return
}

// -----

!group = !nvgpu.mbarrier.group<memorySpace = 3, num_barriers = 2>
func.func @arrive(%group: !group) {
  %c2 = arith.constant 2 : index
  // expected-error @below {{the barrier index is 2, but must be 0 to 1}}
  %0 = nvgpu.mbarrier.arrive %group[%c2] : !group -> !nvgpu.mbarrier.token
  return
}

// -----

!group = !nvgpu.mbarrier.group<memorySpace = 3, num_barriers = 2>
func.func @nocomplete(%group: !group, %i: index) {
  %c1048576 = arith.constant 1048576 : index
  // expected-error @below {{the arrival count is 1048576}}
  %0 = nvgpu.mbarrier.arrive.nocomplete %group[%i], %c1048576 : !group -> !nvgpu.mbarrier.token
  return
}

// -----

!group = !nvgpu.mbarrier.group<memorySpace = 3, num_barriers = 2>
func.func @expect_tx(%group: !group, %i: index) {
  %c1048576 = arith.constant 1048576 : index
  // expected-error @below {{the byte count is 1048576, but must be 0 to 1048575}}
  nvgpu.mbarrier.arrive.expect_tx %group[%i], %c1048576 : !group
  return
}

// -----

!group = !nvgpu.mbarrier.group<memorySpace = 3, num_barriers = 2>
func.func @remote(%group: !group, %i: index) {
  %c16 = arith.constant 16 : index
  // expected-error @below {{the block rank is 16, but must be 0 to 15}}
  nvgpu.mbarrier.arrive.remote %group[%i], %c16 : !group
  return
}

// -----

!group = !nvgpu.mbarrier.group<memorySpace = 3, num_barriers = 2>
func.func @test_wait(%group: !group, %token: !nvgpu.mbarrier.token) {
  %c2 = arith.constant 2 : index
  // expected-error @below {{the barrier index is 2, but must be 0 to 1}}
  %0 = nvgpu.mbarrier.test.wait %group[%c2], %token : !group, !nvgpu.mbarrier.token
  return
}

// -----

!group = !nvgpu.mbarrier.group<memorySpace = 3, num_barriers = 2>
func.func @try_wait(%group: !group, %parity: i1) {
  %c2 = arith.constant 2 : index
  // expected-error @below {{the barrier index is 2, but must be 0 to 1}}
  %0 = nvgpu.mbarrier.try_wait %group[%c2], %parity : !group
  return
}

// -----

!group = !nvgpu.mbarrier.group<memorySpace = 3, num_barriers = 2>
func.func @ticks(%group: !group, %i: index, %parity: i1) {
  %c-1 = arith.constant -1 : index
  // expected-error @below {{ticks is -1, but must be 0 to 4294967295}}
  nvgpu.mbarrier.try_wait.parity %group[%i], %parity, %c-1 : !group
  return
}

// -----

func.func @named_id(%n: index) {
  %c16 = arith.constant 16 : index
  // expected-error @below {{the barrier id is 16, but must be 0 to 15}}
  nvgpu.named_barrier.sync %c16, %n
  return
}

// -----

func.func @named_count(%id: index) {
  %c1056 = arith.constant 1056 : index
  // expected-error @below {{the thread count is 1056, but must be 32 to 1024}}
  nvgpu.named_barrier.sync %id, %c1056
  return
}

// -----

func.func @named_part_of_a_warp(%id: index) {
  %c48 = arith.constant 48 : index
  // expected-error @below {{counts whole warps, but the thread count is 48}}
  nvgpu.named_barrier.arrive %id, %c48
  return
}
