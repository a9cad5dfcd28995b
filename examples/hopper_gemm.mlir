// C = A * B in f16, summed in f32, for row-major matrices of any size.
//
// A block computes one 128x256 tile of C with three warpgroups. The producer fills a ring of four
// stages with TMA, each holding 64 of K. The two consumers multiply 64 rows each with wgmma.
//
//   producer:  wait empty[s], expect bytes on full[s], load
//   consumers: wait full[s], multiply, arrive on empty[s - 1]
//
// TMA loads zeros from outside a matrix and drops what it would store there, so ragged edges need
// no code. Shared tiles are stacks of panels, 64 elements wide as the 128-byte swizzle demands.

!shared = memref<?xi8, #gpu.address_space<workgroup>>
!a_ring = memref<4x128x64xf16, #gpu.address_space<workgroup>>
!b_ring = memref<4x4x64x64xf16, #gpu.address_space<workgroup>>
!a_stage = memref<128x64xf16, strided<[64, 1], offset: ?>, #gpu.address_space<workgroup>>
!panels = memref<4x64x64xf16, strided<[4096, 64, 1], offset: ?>, #gpu.address_space<workgroup>>
!panel = memref<64x64xf16, strided<[64, 1], offset: ?>, #gpu.address_space<workgroup>>

!a_map = !nvgpu.tensormap.descriptor<tensor = memref<128x64xf16, 3>, swizzle = swizzle_128b,
                                     l2promo = l2promo_128b, oob = zero, interleave = none>
!panel_map = !nvgpu.tensormap.descriptor<tensor = memref<64x64xf16, 3>, swizzle = swizzle_128b,
                                         l2promo = l2promo_128b, oob = zero, interleave = none>
!barriers = !nvgpu.mbarrier.group<memorySpace = 3, num_barriers = 4>
!a_operand = !nvgpu.warpgroup.descriptor<tensor = memref<64x64xf16, 3>, swizzle = swizzle_128b>
!b_operand = !nvgpu.warpgroup.descriptor<tensor = memref<64x256xf16, 3>, swizzle = swizzle_128b>
!sums = !nvgpu.warpgroup.accumulator<fragmented = vector<64x256xf32>>

// Blocks go down a band of 16 tiles before they move right, so that those that run together share
// rows of A and columns of B in L2. This is in i32, as 64-bit division is slow.
func.func private @tile_corner(%row_tiles: i32, %column_tiles: i32) -> (index, index) {
  %c16 = arith.constant 16 : i32
  %c128 = arith.constant 128 : index
  %c256 = arith.constant 256 : index
  %id = gpu.block_id x
  %block = arith.index_castui %id : index to i32
  %band_size = arith.muli %column_tiles, %c16 : i32
  %band = arith.divui %block, %band_size : i32
  %place = arith.remui %block, %band_size : i32
  %top = arith.muli %band, %c16 : i32
  %below = arith.subi %row_tiles, %top : i32
  %height = arith.minui %below, %c16 : i32
  %down = arith.remui %place, %height : i32
  %across = arith.divui %place, %height : i32
  %from_top = arith.addi %top, %down : i32
  %row_tile = arith.index_castui %from_top : i32 to index
  %column_tile = arith.index_castui %across : i32 to index
  %row = arith.muli %row_tile, %c128 : index
  %column = arith.muli %column_tile, %c256 : index
  return %row, %column : index, index
}

// The stage that a step uses, and whether the ring is on an odd lap.
func.func private @ring_position(%step: i32) -> (index, i1) {
  %c4 = arith.constant 4 : i32
  %slot = arith.remui %step, %c4 : i32
  %lap = arith.divui %step, %c4 : i32
  %stage = arith.index_castui %slot : i32 to index
  %odd = arith.trunci %lap : i32 to i1
  return %stage, %odd : index, i1
}

// One thread runs this.
func.func private @produce(%a_map: !a_map, %b_map: !panel_map, %a_ring: !a_ring, %b_ring: !b_ring,
                           %full: !barriers, %empty: !barriers,
                           %row: index, %column: index, %steps: i32) {
  %true = arith.constant true
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %c64 = arith.constant 64 : index
  %stage_bytes = arith.constant 49152 : index
  %ticks = arith.constant 10000000 : index
  scf.for %step = %zero to %steps step %one : i32 {
    %stage, %odd = func.call @ring_position(%step) : (i32) -> (index, i1)
    // On the first lap this waits for parity 1, which a fresh barrier passes at once.
    %even = arith.xori %odd, %true : i1
    nvgpu.mbarrier.try_wait.parity %empty[%stage], %even, %ticks : !barriers
    nvgpu.mbarrier.arrive.expect_tx %full[%stage], %stage_bytes : !barriers

    %k_tile = arith.index_castui %step : i32 to index
    %k = arith.muli %k_tile, %c64 : index
    %a = memref.subview %a_ring[%stage, 0, 0] [1, 128, 64] [1, 1, 1] : !a_ring to !a_stage
    nvgpu.tma.async.load %a_map[%k, %row], %full[%stage] to %a : !a_map, !barriers -> !a_stage
    affine.for %p = 0 to 4 {
      %b = memref.subview %b_ring[%stage, %p, 0, 0] [1, 1, 64, 64] [1, 1, 1, 1] : !b_ring to !panel
      %n = affine.apply affine_map<(p)[n] -> (n + 64 * p)>(%p)[%column]
      nvgpu.tma.async.load %b_map[%n, %k], %full[%stage] to %b : !panel_map, !barriers -> !panel
    }
  }
  return
}

// A warpgroup runs this, for the 64 rows of the tile from `top` on.
func.func private @consume(%a_ring: !a_ring, %b_ring: !b_ring, %full: !barriers, %empty: !barriers,
                           %top: index, %steps: i32) -> !sums {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %ticks = arith.constant 10000000 : index
  %leader = nvgpu.elect
  %zeros = nvgpu.warpgroup.mma.init.accumulator -> !sums
  %total = scf.for %step = %zero to %steps step %one iter_args(%sums = %zeros) -> !sums : i32 {
    %stage, %odd = func.call @ring_position(%step) : (i32) -> (index, i1)
    %a_tile = memref.subview %a_ring[%stage, %top, 0] [1, 64, 64] [1, 1, 1] : !a_ring to !panel
    %b_tile = memref.subview %b_ring[%stage, 0, 0, 0] [1, 4, 64, 64] [1, 1, 1, 1]
        : !b_ring to !panels
    %a = nvgpu.warpgroup.generate.descriptor %a_tile : !panel -> !a_operand
    %b = nvgpu.warpgroup.generate.descriptor %b_tile : !panels -> !b_operand
    nvgpu.mbarrier.try_wait.parity %full[%stage], %odd, %ticks : !barriers
    %next = nvgpu.warpgroup.mma %a, %b, %sums {transposeB, waitGroup = 1}
        : !a_operand, !b_operand, !sums -> !sums

    // This step's product is still running. The one before is done, so its stage is free.
    %before = arith.subi %step, %one : i32
    %free:2 = func.call @ring_position(%before) : (i32) -> (index, i1)
    %started = arith.cmpi ne, %step, %zero : i32
    %releases = arith.andi %leader, %started : i1
    scf.if %releases {
      %token = nvgpu.mbarrier.arrive %empty[%free#0] : !barriers -> !nvgpu.mbarrier.token
    }
    scf.yield %next : !sums
  }
  %done = nvgpu.warpgroup.mma.wait %total : !sums
  return %done : !sums
}

// Both consumers run this. Each sends its 64x256 of C out through a stage of B.
func.func private @store(%sums: !sums, %c_map: !panel_map, %b_ring: !b_ring, %consumer: index,
                         %issues: i1, %row: index, %column: index) {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c128 = arith.constant 128 : index
  %c256 = arith.constant 256 : index
  // The other consumer may still be reading that stage.
  nvgpu.named_barrier.sync %c1, %c256
  %tile = memref.subview %b_ring[%consumer, 0, 0, 0] [1, 4, 64, 64] [1, 1, 1, 1]
      : !b_ring to !panels
  nvgpu.warpgroup.mma.store %sums, %tile swizzle = swizzle_128b : !sums to !panels
  nvgpu.fence.proxy.async
  %own_barrier = arith.addi %consumer, %c2 : index
  nvgpu.named_barrier.sync %own_barrier, %c128
  scf.if %issues {
    affine.for %p = 0 to 4 {
      %c = memref.subview %tile[%p, 0, 0] [1, 64, 64] [1, 1, 1] : !panels to !panel
      %n = affine.apply affine_map<(p)[n] -> (n + 64 * p)>(%p)[%column]
      nvgpu.tma.async.store %c to %c_map[%n, %row] : !panel -> !panel_map
    }
    nvgpu.tma.store.commit
    nvgpu.tma.store.wait {read}
  }
  return
}

func.func @gemm(%a: memref<?x?xf16>, %b: memref<?x?xf16>, %c: memref<?x?xf16>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %c64 = arith.constant 64 : index
  %c128 = arith.constant 128 : index
  %c256 = arith.constant 256 : index
  %c384 = arith.constant 384 : index
  %shared_bytes = arith.constant 196608 : i32

  %m = memref.dim %a, %c0 : memref<?x?xf16>
  %k = memref.dim %a, %c1 : memref<?x?xf16>
  %n = memref.dim %b, %c1 : memref<?x?xf16>
  %b_rows = memref.dim %b, %c0 : memref<?x?xf16>
  %c_rows = memref.dim %c, %c0 : memref<?x?xf16>
  %c_columns = memref.dim %c, %c1 : memref<?x?xf16>
  %same_k = arith.cmpi eq, %b_rows, %k : index
  cf.assert %same_k, "B must have as many rows as A has columns"
  %same_m = arith.cmpi eq, %c_rows, %m : index
  cf.assert %same_m, "C must have as many rows as A"
  %same_n = arith.cmpi eq, %c_columns, %n : index
  cf.assert %same_n, "C must have as many columns as B"
  %widths = arith.ori %k, %n : index
  %excess = arith.remui %widths, %c8 : index
  %aligned = arith.cmpi eq, %excess, %c0 : index
  cf.assert %aligned, "K and N must be multiples of 8, as TMA needs rows of whole 16 bytes"

  %a_any = memref.cast %a : memref<?x?xf16> to memref<*xf16>
  %b_any = memref.cast %b : memref<?x?xf16> to memref<*xf16>
  %c_any = memref.cast %c : memref<?x?xf16> to memref<*xf16>
  %a_map = nvgpu.tma.create.descriptor %a_any box[%c128, %c64] : memref<*xf16> -> !a_map
  %b_map = nvgpu.tma.create.descriptor %b_any box[%c64, %c64] : memref<*xf16> -> !panel_map
  %c_map = nvgpu.tma.create.descriptor %c_any box[%c64, %c64] : memref<*xf16> -> !panel_map

  %m_tiles = arith.ceildivui %m, %c128 : index
  %n_tiles = arith.ceildivui %n, %c256 : index
  %k_tiles = arith.ceildivui %k, %c64 : index
  %tiles = arith.muli %m_tiles, %n_tiles : index
  %row_tiles = arith.index_castui %m_tiles : index to i32
  %column_tiles = arith.index_castui %n_tiles : index to i32
  %steps = arith.index_castui %k_tiles : index to i32

  gpu.launch blocks(%bx, %by, %bz) in (%gx = %tiles, %gy = %c1, %gz = %c1)
             threads(%thread, %ty, %tz) in (%sx = %c384, %sy = %c1, %sz = %c1)
             dynamic_shared_memory_size %shared_bytes {
    %c4 = arith.constant 4 : index
    %b_start = arith.constant 65536 : index
    %shared = gpu.dynamic_shared_memory : !shared
    %a_ring = memref.view %shared[%c0][] : !shared to !a_ring
    %b_ring = memref.view %shared[%b_start][] : !shared to !b_ring
    %full = nvgpu.mbarrier.create -> !barriers
    %empty = nvgpu.mbarrier.create -> !barriers

    // The shuffle tells ptxas that a warp's lanes agree on its number, and so on all that follows
    // from it. Descriptors then stay in the uniform registers that wgmma reads.
    %lane_0 = arith.constant 0 : i32
    %lanes = arith.constant 32 : i32
    %thread_i32 = arith.index_castui %thread : index to i32
    %own_warp = arith.divui %thread_i32, %lanes : i32
    %warp_i32, %valid = gpu.shuffle idx %own_warp, %lane_0, %lanes : i32
    %warp = arith.index_castui %warp_i32 : i32 to index
    %warpgroup = arith.divui %warp, %c4 : index
    %warp_in_group = arith.remui %warp, %c4 : index
    %is_first_warp = arith.cmpi eq, %warp_in_group, %c0 : index
    %elected = nvgpu.elect
    %leads_group = arith.andi %is_first_warp, %elected : i1
    %is_producer = arith.cmpi eq, %warpgroup, %c0 : index

    %leads_block = arith.andi %is_producer, %leads_group : i1
    scf.if %leads_block {
      nvgpu.tma.prefetch.descriptor %a_map : !a_map
      nvgpu.tma.prefetch.descriptor %b_map : !panel_map
      nvgpu.tma.prefetch.descriptor %c_map : !panel_map
      affine.for %stage = 0 to 4 {
        nvgpu.mbarrier.init %full[%stage], %c1 : !barriers
        // Each of the eight consumer warps arrives once.
        nvgpu.mbarrier.init %empty[%stage], %c8 : !barriers
      }
      nvgpu.fence.mbarrier.init
    }
    %row, %column = func.call @tile_corner(%row_tiles, %column_tiles) : (i32, i32) -> (index, index)
    gpu.barrier

    scf.if %is_producer {
      nvgpu.setmaxnreg decrease 40
      scf.if %leads_group {
        func.call @produce(%a_map, %b_map, %a_ring, %b_ring, %full, %empty, %row, %column, %steps)
            : (!a_map, !panel_map, !a_ring, !b_ring, !barriers, !barriers, index, index, i32) -> ()
      }
    } else {
      nvgpu.setmaxnreg increase 232
      %consumer = arith.subi %warpgroup, %c1 : index
      %top = arith.muli %consumer, %c64 : index
      %sums = func.call @consume(%a_ring, %b_ring, %full, %empty, %top, %steps)
          : (!a_ring, !b_ring, !barriers, !barriers, index, i32) -> !sums
      %own_row = arith.addi %row, %top : index
      func.call @store(%sums, %c_map, %b_ring, %consumer, %leads_group, %own_row, %column)
          : (!sums, !panel_map, !b_ring, index, i1, index, index) -> ()
    }
    gpu.terminator
  }
  return
}
