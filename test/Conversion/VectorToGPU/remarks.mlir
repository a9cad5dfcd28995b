// RUN: nvgpu-opt %s --verify-diagnostics=only-expected --convert-vector-to-gpu | filecheck %s
// RUN: nvgpu-opt %s --verify-diagnostics=only-expected --convert-vector-to-gpu=use-nvgpu | filecheck %s

// A chain that is blocked leaves nothing behind.
// CHECK-NOT: {{subgroup_mma|nvgpu\.|memref.subview|unrealized|tensor.splat}}

#product = {
  iterator_types = ["parallel", "parallel", "reduction"],
  indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>,
                   affine_map<(m, n, k) -> (m, n)>]}
!m = memref<64x64xf16>
!v = vector<16x16xf16>

func.func @whole_result(%m: !m, %i: index) -> f16 {
  %a = vector.load %m[%i, %i] : !m, !v
  // expected-note @below {{so this contraction does not run on tensor cores}}
  %d = vector.contract #product %a, %a, %a : !v, !v into !v
  vector.store %d, %m[%i, %i] : !m, !v
  // expected-remark @below {{'vector.extract' needs a whole vector in each thread, but a product is spread over the warp; write the vector to memory}}
  %x = vector.extract %d[0, 0] : f16 from !v
  return %x : f16
}

// expected-remark @below {{'func.func' has as an argument 'vector<16x16xf16>', which is whole in each thread and cannot be spread over the warp; read it from a memref}}
func.func @argument_behind_a_loop(%m: !m, %i: index, %b: !v) {
  %a = vector.load %m[%i, %i] : !m, !v
  %sum = scf.for %k = %i to %i step %i iter_args(%c = %a) -> !v {
    %d = vector.contract #product %a, %b, %c : !v, !v into !v
    scf.yield %d : !v
  }
  vector.store %sum, %m[%i, %i] : !m, !v
  return
}

func.func @affine_loop(%m: !m, %i: index) {
  %a = vector.load %m[%i, %i] : !m, !v
  %sum = affine.for %k = 0 to 4 iter_args(%c = %a) -> !v {
    %d = vector.contract #product %a, %a, %c : !v, !v into !v
    // expected-remark @below {{passes a product on, which only scf.for and scf.if can; for affine loops, run lower-affine first}}
    affine.yield %d : !v
  }
  vector.store %sum, %m[%i, %i] : !m, !v
  return
}

func.func @mask_of_a_thread(%m: !m, %i: index) {
  %thread = gpu.thread_id x
  %box = vector.create_mask %i, %thread : vector<16x16xi1>
  %mask = vector.transpose %box, [1, 0] : vector<16x16xi1> to vector<16x16xi1>
  %a = vector.load %m[%i, %i] : !m, !v
  %d = vector.contract #product %a, %a, %a : !v, !v into !v
  // expected-remark @below {{its 'vector<16x16xi1>' may depend on the thread's number}}
  vector.transfer_write %d, %m[%i, %i], %mask : !v, !m
  return
}

func.func @patch(%m: !m, %i: index) {
  %a = vector.load %m[%i, %i] : !m, !v
  %b = vector.load %m[%i, %i] : !m, vector<4x4xf16>
  // expected-remark @below {{joins parts that do not line up with the 16x16 matrices that are used of it}}
  %c = vector.insert_strided_slice %b, %a {offsets = [2, 2], strides = [1, 1]} : vector<4x4xf16> into !v
  %d = vector.contract #product %a, %a, %c : !v, !v into !v
  vector.store %d, %m[%i, %i] : !m, !v
  return
}

func.func @maximum(%m: !m, %i: index) {
  %a = vector.load %m[%i, %i] : !m, !v
  // expected-remark @below {{combines with maximumf, but tensor cores only add}}
  %d = vector.contract {kind = #vector.kind<maximumf>, iterator_types = ["parallel", "parallel", "reduction"],
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]}
      %a, %a, %a : !v, !v into !v
  vector.store %d, %m[%i, %i] : !m, !v
  return
}

func.func @dot(%a: vector<16xf16>, %c: f16) -> f16 {
  // expected-remark @below {{gives a scalar}}
  %d = vector.contract {iterator_types = ["reduction"],
      indexing_maps = [affine_map<(k) -> (k)>, affine_map<(k) -> (k)>, affine_map<(k) -> ()>]}
      %a, %a, %c : vector<16xf16>, vector<16xf16> into f16
  return %d : f16
}

func.func @wide_integers(%m: memref<16x16xi32>, %i: index) {
  %a = vector.load %m[%i, %i] : memref<16x16xi32>, vector<16x16xi32>
  // expected-remark @below {{multiplies 'i32' into 'i32', for which there is no instruction}}
  // expected-note @below {{f16}}
  %d = vector.contract #product %a, %a, %a : vector<16x16xi32>, vector<16x16xi32> into vector<16x16xi32>
  vector.store %d, %m[%i, %i] : memref<16x16xi32>, vector<16x16xi32>
  return
}

func.func @tensor(%t: tensor<16x16xf16>, %m: !m, %i: index, %zero: f16) {
  // expected-remark @below {{works on a tensor, but tensor cores need memory; bufferize first}}
  %a = vector.transfer_read %t[%i, %i], %zero : tensor<16x16xf16>, !v
  %d = vector.contract #product %a, %a, %a : !v, !v into !v
  vector.store %d, %m[%i, %i] : !m, !v
  return
}

func.func @stack(%m: !m, %i: index) {
  %own = memref.alloca() : !m
  %a = vector.load %m[%i, %i] : !m, !v
  %d = vector.contract #product %a, %a, %a : !v, !v into !v
  // expected-remark @below {{works on a buffer that each thread has its own copy of}}
  vector.store %d, %own[%i, %i] : !m, !v
  return
}

func.func @scattered_write(%m: !m, %i: index) {
  %a = vector.load %m[%i, %i] : !m, !v
  %d = vector.contract #product %a, %a, %a : !v, !v into !v
  %mask = arith.cmpf uno, %a, %a : !v
  // expected-remark @below {{has a mask that is not a box}}
  vector.transfer_write %d, %m[%i, %i], %mask : !v, !m
  return
}

func.func @index_of_a_thread(%m: !m, %i: index) {
  %thread = gpu.thread_id x
  %row = arith.addi %i, %thread : index
  // expected-remark @below {{must get the same operands in all 32 lanes of a warp, but its 'index' may depend on the thread's number}}
  %a = vector.load %m[%row, %i] : !m, !v
  %d = vector.contract #product %a, %a, %a : !v, !v into !v
  vector.store %d, %m[%i, %i] : !m, !v
  return
}

func.func @some_lanes(%m: !m, %i: index) {
  %lane = gpu.lane_id
  %is_low = arith.cmpi ult, %lane, %i : index
  // expected-note @below {{they may take different ways here}}
  scf.if %is_low {
    %a = vector.load %m[%i, %i] : !m, !v
    %d = vector.contract #product %a, %a, %a : !v, !v into !v
    // expected-remark @below {{must be reached by all 32 lanes of a warp together}}
    vector.store %d, %m[%i, %i] : !m, !v
  }
  return
}

func.func @host_and_one_thread(%m: !m, %i: index) {
  %c1 = arith.constant 1 : index
  %a = vector.load %m[%i, %i] : !m, !v
  // expected-remark @below {{is in host code; move it into the gpu.launch}}
  %d = vector.contract #product %a, %a, %a : !v, !v into !v
  vector.store %d, %m[%i, %i] : !m, !v
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    %b = vector.load %m[%i, %i] : !m, !v
    // expected-remark @below {{would be run by whole warps of 32 threads, but the block has 1}}
    %e = vector.contract #product %b, %b, %b : !v, !v into !v
    vector.store %e, %m[%i, %i] : !m, !v
    gpu.terminator
  }
  return
}

func.func @read_on_the_host(%m: !m, %i: index) {
  %c1 = arith.constant 1 : index
  // expected-remark @below {{runs on the host; move it into the gpu.launch}}
  %a = vector.load %m[%i, %i] : !m, !v
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %i, %sy = %c1, %sz = %c1) {
    %d = vector.contract #product %a, %a, %a : !v, !v into !v
    vector.store %d, %m[%i, %i] : !m, !v
    gpu.terminator
  }
  return
}

func.func @too_large(%m: memref<?x?xf16>, %i: index) {
  %a = vector.load %m[%i, %i] : memref<?x?xf16>, vector<256x256xf16>
  %d = vector.contract #product %a, %a, %a : vector<256x256xf16>, vector<256x256xf16> into vector<256x256xf16>
  // expected-remark @below {{a warp holds at most 32768 elements; tile it}}
  vector.store %d, %m[%i, %i] : memref<?x?xf16>, vector<256x256xf16>
  return
}

func.func @a_few_lanes_share_a_row(%m: !m, %i: index) {
  %thread = gpu.thread_id x
  %row = affine.apply affine_map<(t) -> (t floordiv 32 * 16 + t floordiv 8)>(%thread)
  // expected-remark @below {{its 'index' may depend on the thread's number}}
  %a = vector.load %m[%row, %i] : !m, !v
  %d = vector.contract #product %a, %a, %a : !v, !v into !v
  vector.store %d, %m[%i, %i] : !m, !v
  return
}

func.func @one_of_two_own_buffers(%m: !m, %i: index, %which: i1) {
  %first = memref.alloca() : !m
  %second = memref.alloca() : !m
  %own = arith.select %which, %first, %second : !m
  %a = vector.load %m[%i, %i] : !m, !v
  %d = vector.contract #product %a, %a, %a : !v, !v into !v
  // expected-remark @below {{its 'memref<64x64xf16>' may depend on the thread's number}}
  vector.store %d, %own[%i, %i] : !m, !v
  return
}

func.func @mask_on_one_element(%m: !m, %i: index, %padding: f16) {
  %mask = vector.create_mask %i : vector<1xi1>
  %a = vector.load %m[%i, %i] : !m, !v
  // expected-remark @below {{has a mask on a single element}}
  %c = vector.transfer_read %m[%i, %i], %padding, %mask
      {in_bounds = [true, true], permutation_map = affine_map<(i, j) -> (0, 0)>} : !m, !v
  %d = vector.contract #product %a, %a, %c : !v, !v into !v
  vector.store %d, %m[%i, %i] : !m, !v
  return
}

func.func @too_many_copies(%m: !m, %all: memref<?x16x16xf16>, %i: index) {
  %a = vector.load %m[%i, %i] : !m, !v
  %d = vector.contract #product %a, %a, %a : !v, !v into !v
  %copies = vector.broadcast %d : !v to vector<129x16x16xf16>
  // expected-remark @below {{a warp holds at most 32768 elements}}
  vector.store %copies, %all[%i, %i, %i] : memref<?x16x16xf16>, vector<129x16x16xf16>
  return
}
