// RUN: nvgpu-opt %s --nvgpu-describe-lane-indexing --verify-diagnostics

gpu.module @kernels {
  gpu.func @arithmetic(%n: index) kernel attributes {known_block_size = array<i32: 128, 1, 1>} {
    %c2 = arith.constant 2 : index
    %c4 = arith.constant 4 : index
    %c8 = arith.constant 8 : index
    %c32 = arith.constant 32 : index
    // expected-remark @below {{contiguity 128, divisibility 128, constancy 1}}
    %t = gpu.thread_id x
    // expected-remark @below {{contiguity 1, divisibility 32, constancy block}}
    %base = arith.muli %n, %c32 : index
    // expected-remark @below {{contiguity 128, divisibility 32, constancy 1}}
    %sum = arith.addi %base, %t : index
    // expected-remark @below {{contiguity 1, divisibility 4, constancy 1}}
    %shifted = arith.shli %t, %c2 : index
    // expected-remark @below {{contiguity 1, divisibility 1, constancy 32}}
    %warp = arith.divui %t, %c32 : index
    // expected-remark @below {{contiguity 1, divisibility 1, constancy 4}}
    %quad = arith.shrui %t, %c2 : index
    // expected-remark @below {{contiguity 8, divisibility 8, constancy 1}}
    %column = arith.remui %sum, %c8 : index
    // expected-remark @below {{contiguity 1, divisibility 4, constancy 1}}
    %least = arith.minui %shifted, %base : index
    // expected-remark @below {{contiguity 1, divisibility 8, constancy block}}
    %most = arith.maxsi %c8, %base : index
    // expected-remark @below {{contiguity 1, divisibility 1, constancy 32}}
    %early = arith.cmpi ult, %t, %base : index
    // expected-remark @below {{contiguity 1, divisibility 8, constancy 32}}
    %chosen = arith.select %early, %base, %c8 : index
    // expected-remark @below {{contiguity 1, divisibility 8, constancy 1}}
    %chunk = affine.apply affine_map<(t) -> (t mod 4 * 8)>(%t)
    gpu.return
  }

  gpu.func @loops(%n: index) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %c0 = arith.constant 0 : index
    %c4 = arith.constant 4 : index
    %c16 = arith.constant 16 : index
    // expected-remark @below {{contiguity 64, divisibility 64, constancy 1}}
    %t = gpu.thread_id x
    // expected-remark @below {{contiguity 64, divisibility 16, constancy 1}}
    %moved = scf.for %i = %c0 to %n step %c4 iter_args(%place = %t) -> index {
      // expected-remark @below {{contiguity 1, divisibility 4, constancy block}}
      %ahead = arith.addi %i, %c16 : index
      // expected-remark @below {{contiguity 64, divisibility 16, constancy 1}}
      %next = arith.addi %place, %c16 : index
      scf.yield %next : index
    }
    // Each thread leaves this one at its own time.
    // expected-remark @below {{contiguity 1, divisibility 16, constancy 1}}
    %count = scf.for %i = %c0 to %t step %c4 iter_args(%sum = %c0) -> index {
      // expected-remark @below {{contiguity 1, divisibility 16, constancy block}}
      %next = arith.addi %sum, %c16 : index
      scf.yield %next : index
    }
    gpu.return
  }

  // Rows of unknown length may cut any run of threads.
  gpu.func @any_block() kernel {
    // expected-remark @below {{contiguity 1, divisibility 1, constancy 1}}
    %t = gpu.thread_id x
    gpu.return
  }
}
