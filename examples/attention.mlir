// O = softmax(Q * K^T / 8) * V in f16, for arrays of heads x sequence x 64.
//
// One warpgroup takes 64 queries of one head through the keys, 64 at a time. It keeps a running
// maximum and total for each query, and rescales its sums whenever the maximum grows. The scores
// never leave the registers: as weights they are the A operand of the second product.

!heads = memref<?x?x64xf16>
!box = memref<1x64x64xf16, 3>
!ring = memref<3x64x64xf16, 3>
!stage = memref<1x64x64xf16, strided<[4096, 64, 1], offset: ?>, 3>
!rows = memref<?x64xf16, strided<[64, 1], offset: ?>>
!map = !nvgpu.tensormap.descriptor<tensor = !box, swizzle = swizzle_128b,
                                   l2promo = l2promo_128b, oob = zero, interleave = none>
!barriers = !nvgpu.mbarrier.group<memorySpace = 3, num_barriers = 4>
!tile = !nvgpu.warpgroup.descriptor<tensor = memref<64x64xf16, 3>, swizzle = swizzle_128b>
!sums = !nvgpu.warpgroup.accumulator<fragmented = vector<64x64xf32>>
// A thread has 16 columns of two rows, and shares each row with three neighbouring lanes.
!share = vector<2x16xf32>
!pair = vector<2xf32>

func.func private @spread(%per_row: !pair) -> !share {
  %columns = vector.broadcast %per_row : !pair to vector<16x2xf32>
  %share = vector.transpose %columns, [1, 0] : vector<16x2xf32> to !share
  return %share : !share
}

// The values of the lanes at a distance of 1, or of 2.
func.func private @neighbours(%own: !pair, %distance: i32) -> !pair {
  %lanes = arith.constant 32 : i32
  %upper, %lower = vector.to_elements %own : !pair
  %new_upper:2 = gpu.shuffle xor %upper, %distance, %lanes : f32
  %new_lower:2 = gpu.shuffle xor %lower, %distance, %lanes : f32
  %theirs = vector.from_elements %new_upper#0, %new_lower#0 : !pair
  return %theirs : !pair
}

// Starts loading the keys and values from `first` on, if there are any.
func.func private @fetch(%k_map: !map, %v_map: !map, %k_ring: !ring, %v_ring: !ring,
                         %full: !barriers, %stage: index, %first: index, %keys: index) {
  %c0 = arith.constant 0 : index
  %bytes = arith.constant 16384 : index
  %head = gpu.block_id y
  %thread = gpu.thread_id x
  %leader = arith.cmpi eq, %thread, %c0 : index
  %exists = arith.cmpi ult, %first, %keys : index
  %issues = arith.andi %leader, %exists : i1
  scf.if %issues {
    %k = memref.subview %k_ring[%stage, 0, 0] [1, 64, 64] [1, 1, 1] : !ring to !stage
    %v = memref.subview %v_ring[%stage, 0, 0] [1, 64, 64] [1, 1, 1] : !ring to !stage
    nvgpu.mbarrier.arrive.expect_tx %full[%stage], %bytes : !barriers
    nvgpu.tma.async.load %k_map[%c0, %first, %head], %full[%stage] to %k : !map, !barriers -> !stage
    nvgpu.tma.async.load %v_map[%c0, %first, %head], %full[%stage] to %v : !map, !barriers -> !stage
  }
  return
}

// Scores as powers of two, and minus infinity for all but the first `keys`.
func.func private @exponents(%scores: !share, %keys: i32) -> !share {
  %scale = arith.constant dense<0.18033688> : !share  // log2(e) / sqrt(64)
  %nothing = arith.constant dense<0xFF800000> : !share
  %columns = arith.constant dense<[0, 1, 8, 9, 16, 17, 24, 25, 32, 33, 40, 41, 48, 49, 56, 57]>
      : vector<16xi32>
  %thread = gpu.thread_id x
  %shift = affine.apply affine_map<(thread) -> (thread mod 4 * 2)>(%thread)
  %shift_i32 = arith.index_castui %shift : index to i32
  %limit = arith.subi %keys, %shift_i32 : i32
  %limits = vector.broadcast %limit : i32 to vector<16xi32>
  %is_key = arith.cmpi slt, %columns, %limits : vector<16xi32>
  %mask = vector.broadcast %is_key : vector<16xi1> to vector<2x16xi1>
  %scaled = arith.mulf %scores, %scale : !share
  %exponents = arith.select %mask, %scaled, %nothing : vector<2x16xi1>, !share
  return %exponents : !share
}

func.func @attention(%q: !heads, %k: !heads, %v: !heads, %o: !heads) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %c128 = arith.constant 128 : index
  %heads = memref.dim %o, %c0 : !heads
  %queries = memref.dim %o, %c1 : !heads
  %keys = memref.dim %k, %c1 : !heads
  %q_heads = memref.dim %q, %c0 : !heads
  %k_heads = memref.dim %k, %c0 : !heads
  %v_heads = memref.dim %v, %c0 : !heads
  %q_rows = memref.dim %q, %c1 : !heads
  %v_rows = memref.dim %v, %c1 : !heads
  %same_q = arith.cmpi eq, %q_heads, %heads : index
  cf.assert %same_q, "Q must have as many heads as O"
  %same_k = arith.cmpi eq, %k_heads, %heads : index
  cf.assert %same_k, "K must have as many heads as O"
  %same_v = arith.cmpi eq, %v_heads, %heads : index
  cf.assert %same_v, "V must have as many heads as O"
  %same_queries = arith.cmpi eq, %q_rows, %queries : index
  cf.assert %same_queries, "Q must have as many rows as O"
  %same_keys = arith.cmpi eq, %v_rows, %keys : index
  cf.assert %same_keys, "V must have as many rows as K"

  %q_any = memref.cast %q : !heads to memref<*xf16>
  %k_any = memref.cast %k : !heads to memref<*xf16>
  %v_any = memref.cast %v : !heads to memref<*xf16>
  %q_map = nvgpu.tma.create.descriptor %q_any box[%c1, %c64, %c64] : memref<*xf16> -> !map
  %k_map = nvgpu.tma.create.descriptor %k_any box[%c1, %c64, %c64] : memref<*xf16> -> !map
  %v_map = nvgpu.tma.create.descriptor %v_any box[%c1, %c64, %c64] : memref<*xf16> -> !map
  %tiles = arith.ceildivui %queries, %c64 : index

  gpu.launch blocks(%tile, %head, %bz) in (%gx = %tiles, %gy = %heads, %gz = %c1)
             threads(%thread, %ty, %tz) in (%sx = %c128, %sy = %c1, %sz = %c1) {
    %c2 = arith.constant 2 : index
    %c3 = arith.constant 3 : index
    %one = arith.constant 1 : i32
    %two = arith.constant 2 : i32
    %even = arith.constant false
    %ticks = arith.constant 10000000 : index
    %q_bytes = arith.constant 8192 : index
    %top = arith.muli %tile, %c64 : index
    %q_tile = memref.alloc() : !box
    %k_ring = memref.alloc() : !ring
    %v_ring = memref.alloc() : !ring

    // Barriers 0 to 2 are the ring's, and 3 is for Q.
    %full = nvgpu.mbarrier.create -> !barriers
    %leader = arith.cmpi eq, %thread, %c0 : index
    scf.if %leader {
      affine.for %i = 0 to 4 {
        nvgpu.mbarrier.init %full[%i], %c1 : !barriers
      }
      nvgpu.fence.mbarrier.init
      nvgpu.mbarrier.arrive.expect_tx %full[%c3], %q_bytes : !barriers
      nvgpu.tma.async.load %q_map[%c0, %top, %head], %full[%c3] to %q_tile : !map, !barriers -> !box
    }
    gpu.barrier
    affine.for %stage = 0 to 2 {
      %first = arith.muli %stage, %c64 : index
      func.call @fetch(%k_map, %v_map, %k_ring, %v_ring, %full, %stage, %first, %keys)
          : (!map, !map, !ring, !ring, !barriers, index, index, index) -> ()
    }
    %q_operand = nvgpu.warpgroup.generate.descriptor %q_tile : !box -> !tile
    nvgpu.mbarrier.try_wait.parity %full[%c3], %even, %ticks : !barriers

    %zeros = nvgpu.warpgroup.mma.init.accumulator -> !sums
    %no_total = arith.constant dense<0.0> : !pair
    %no_peak = arith.constant dense<0xFF800000> : !pair
    %end:6 = scf.for %first = %c0 to %keys step %c64
        iter_args(%sums = %zeros, %peak = %no_peak, %total = %no_total,
                  %stage = %c0, %free = %c2, %parity = %even)
        -> (!sums, !pair, !pair, index, index, i1) {
      %k_tile = memref.subview %k_ring[%stage, 0, 0] [1, 64, 64] [1, 1, 1] : !ring to !stage
      %v_tile = memref.subview %v_ring[%stage, 0, 0] [1, 64, 64] [1, 1, 1] : !ring to !stage
      %k_operand = nvgpu.warpgroup.generate.descriptor %k_tile : !stage -> !tile
      %v_operand = nvgpu.warpgroup.generate.descriptor %v_tile : !stage -> !tile
      nvgpu.mbarrier.try_wait.parity %full[%stage], %parity, %ticks : !barriers

      // The scores start behind the last step's product with V, and one wait ends both.
      %running = nvgpu.warpgroup.mma %q_operand, %k_operand, %zeros {noWait}
          : !tile, !tile, !sums -> !sums
      %done:2 = nvgpu.warpgroup.mma.wait %running, %sums : !sums, !sums
      gpu.barrier
      %ahead = arith.addi %first, %c128 : index
      func.call @fetch(%k_map, %v_map, %k_ring, %v_ring, %full, %free, %ahead, %keys)
          : (!map, !map, !ring, !ring, !barriers, index, index, index) -> ()

      %scores = nvgpu.warpgroup.accumulator.to_vector %done#0 : !sums -> !share
      %left = arith.subi %keys, %first : index
      %left_i32 = arith.index_castui %left : index to i32
      %exponents = func.call @exponents(%scores, %left_i32) : (!share, i32) -> !share
      %own_peak = vector.multi_reduction <maxnumf>, %exponents, %peak [1] : !share to !pair
      %near = func.call @neighbours(%own_peak, %one) : (!pair, i32) -> !pair
      %half_peak = arith.maxnumf %own_peak, %near : !pair
      %far = func.call @neighbours(%half_peak, %two) : (!pair, i32) -> !pair
      %new_peak = arith.maxnumf %half_peak, %far : !pair

      %growth = arith.subf %peak, %new_peak : !pair
      %decay = math.exp2 %growth : !pair
      %peaks = func.call @spread(%new_peak) : (!pair) -> !share
      %shifted = arith.subf %exponents, %peaks : !share
      %weights = math.exp2 %shifted : !share
      %old_total = arith.mulf %total, %decay : !pair
      %new_total = vector.multi_reduction <add>, %weights, %old_total [1] : !share to !pair

      %old = nvgpu.warpgroup.accumulator.to_vector %done#1 : !sums -> !share
      %decays = func.call @spread(%decay) : (!pair) -> !share
      %decayed = arith.mulf %old, %decays : !share
      %rescaled = nvgpu.warpgroup.accumulator.from_vector %decayed : !share -> !sums
      %p = arith.truncf %weights : !share to vector<2x16xf16>
      %new_sums = nvgpu.warpgroup.mma %p, %v_operand, %rescaled {transposeB, noWait}
          : vector<2x16xf16>, !tile, !sums -> !sums

      %wraps = arith.cmpi eq, %stage, %c2 : index
      %following = arith.addi %stage, %c1 : index
      %new_stage = arith.select %wraps, %c0, %following : index
      %new_parity = arith.xori %parity, %wraps : i1
      scf.yield %new_sums, %new_peak, %new_total, %new_stage, %stage, %new_parity
          : !sums, !pair, !pair, index, index, i1
    }

    %near = func.call @neighbours(%end#2, %one) : (!pair, i32) -> !pair
    %half_total = arith.addf %end#2, %near : !pair
    %far = func.call @neighbours(%half_total, %two) : (!pair, i32) -> !pair
    %total = arith.addf %half_total, %far : !pair
    %scale = nvgpu.rcp %total {rounding = approx, ftz} : !pair
    %scales = func.call @spread(%scale) : (!pair) -> !share
    %weighted = nvgpu.warpgroup.accumulator.to_vector %end#0 : !sums -> !share
    %mean = arith.mulf %weighted, %scales : !share
    %result = nvgpu.warpgroup.accumulator.from_vector %mean : !share -> !sums
    %below = arith.subi %queries, %top : index
    %rows = memref.subview %o[%head, %top, 0] [1, %below, 64] [1, 1, 1] : !heads to !rows
    nvgpu.warpgroup.mma.store %result, %rows : !sums to !rows
    gpu.terminator
  }
  return
}
