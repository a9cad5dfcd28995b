// C = A * B in f16, summed in f32, for row-major matrices of any size.
//
// A block computes one 128x128 tile of C with four warps of 64x64. All threads fill a ring of four
// stages with cp.async, each holding 32 of K, three steps ahead of the mma.sync that reads it.
//
// ldmatrix reads one 16-byte chunk from each of eight rows at once. A chunk's place in its row is
// XORed with bits of the row's number, which spreads those eight over all 32 banks.

!matrix = memref<?x?xf16>
!shared = memref<?xi8, #gpu.address_space<workgroup>>
!a_ring = memref<4x128x32xf16, #gpu.address_space<workgroup>>
!b_ring = memref<4x32x128xf16, #gpu.address_space<workgroup>>
// A lane's part of the warp's 4x8 products of 16x8. Loops that index it are unrolled, which
// turns it into registers.
!sums = memref<4x8xvector<2x2xf32>>
!group = !nvgpu.device.async.token

// Where a chunk of A lies. Two rows of 64 bytes span the banks.
func.func private @a_column(%row: index, %column: index) -> index {
  %flip = affine.apply affine_map<(row) -> ((row floordiv 2) mod 4 * 8)>(%row)
  %swizzled = arith.xori %column, %flip : index
  return %swizzled : index
}

// Where a chunk of B lies. Every row starts on bank 0.
func.func private @b_column(%row: index, %column: index) -> index {
  %flip = affine.apply affine_map<(row) -> (row mod 8 * 8)>(%row)
  %swizzled = arith.xori %column, %flip : index
  return %swizzled : index
}

func.func private @contains(%matrix: !matrix, %row: index, %column: index) -> i1 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = memref.dim %matrix, %c0 : !matrix
  %columns = memref.dim %matrix, %c1 : !matrix
  %has_row = arith.cmpi ult, %row, %rows : index
  %has_column = arith.cmpi ult, %column, %columns : index
  %inside = arith.andi %has_row, %has_column : i1
  return %inside : i1
}

// Starts this thread's copies for one step of K. Chunks outside a matrix become zeros.
func.func private @fetch(%a: !matrix, %b: !matrix, %a_ring: !a_ring, %b_ring: !b_ring,
                         %top: index, %left: index, %step: index) -> !group {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c8 = arith.constant 8 : index
  %c32 = arith.constant 32 : index
  %thread = gpu.thread_id x
  %stage = arith.remui %step, %c4 : index
  %k = arith.muli %step, %c32 : index
  affine.for %i = 0 to 4 {
    %row = affine.apply affine_map<(i, thread) -> (32 * i + thread floordiv 4)>(%i, %thread)
    %column = affine.apply affine_map<(thread) -> (thread mod 4 * 8)>(%thread)
    %from_row = arith.addi %top, %row : index
    %from_column = arith.addi %k, %column : index
    %inside = func.call @contains(%a, %from_row, %from_column) : (!matrix, index, index) -> i1
    %count = arith.select %inside, %c8, %c0 : index
    %place = func.call @a_column(%row, %column) : (index, index) -> index
    %copy = nvgpu.device_async_copy %a[%from_row, %from_column], %a_ring[%stage, %row, %place],
        8, %count {bypassL1} : !matrix to !a_ring
  }
  affine.for %i = 0 to 4 {
    %row = affine.apply affine_map<(i, thread) -> (8 * i + thread floordiv 16)>(%i, %thread)
    %column = affine.apply affine_map<(thread) -> (thread mod 16 * 8)>(%thread)
    %from_row = arith.addi %k, %row : index
    %from_column = arith.addi %left, %column : index
    %inside = func.call @contains(%b, %from_row, %from_column) : (!matrix, index, index) -> i1
    %count = arith.select %inside, %c8, %c0 : index
    %place = func.call @b_column(%row, %column) : (index, index) -> index
    %copy = nvgpu.device_async_copy %b[%from_row, %from_column], %b_ring[%stage, %row, %place],
        8, %count {bypassL1} : !matrix to !b_ring
  }
  %group = nvgpu.device_async_create_group
  return %group : !group
}

// Adds the product of 16 of K, from `k` on in one stage.
func.func private @multiply(%a_ring: !a_ring, %b_ring: !b_ring, %stage: index, %k: index,
                            %sums: !sums) {
  %thread = gpu.thread_id x
  // In a 16x16 piece of either operand, lane l points at row l % 16 and column 8 * (l / 16).
  %lane_row = affine.apply affine_map<(thread) -> (thread mod 16)>(%thread)
  %lane_column = affine.apply affine_map<(thread) -> ((thread floordiv 16) mod 2 * 8)>(%thread)

  %b_fragments = memref.alloca() : memref<8xvector<2x2xf16>>
  affine.for %j = 0 to 8 step 2 {
    %row = arith.addi %k, %lane_row : index
    %column = affine.apply affine_map<(j, thread, lane) ->
        ((thread floordiv 32) mod 2 * 64 + 8 * j + lane)>(%j, %thread, %lane_column)
    %place = func.call @b_column(%row, %column) : (index, index) -> index
    %pair = nvgpu.ldmatrix %b_ring[%stage, %row, %place] {numTiles = 4 : i32, transpose = true}
        : !b_ring -> vector<4x2xf16>
    %halves = vector.shape_cast %pair : vector<4x2xf16> to vector<2x2x2xf16>
    %first = vector.extract %halves[0] : vector<2x2xf16> from vector<2x2x2xf16>
    %second = vector.extract %halves[1] : vector<2x2xf16> from vector<2x2x2xf16>
    affine.store %first, %b_fragments[%j] : memref<8xvector<2x2xf16>>
    affine.store %second, %b_fragments[%j + 1] : memref<8xvector<2x2xf16>>
  }
  affine.for %i = 0 to 4 {
    %row = affine.apply affine_map<(i, thread, lane) ->
        (thread floordiv 64 * 64 + 16 * i + lane)>(%i, %thread, %lane_row)
    %column = arith.addi %k, %lane_column : index
    %place = func.call @a_column(%row, %column) : (index, index) -> index
    %a = nvgpu.ldmatrix %a_ring[%stage, %row, %place] {numTiles = 4 : i32, transpose = false}
        : !a_ring -> vector<4x2xf16>
    affine.for %j = 0 to 8 {
      %b = affine.load %b_fragments[%j] : memref<8xvector<2x2xf16>>
      %c = affine.load %sums[%i, %j] : !sums
      %d = nvgpu.mma.sync(%a, %b, %c) {mmaShape = [16, 8, 16]}
          : (vector<4x2xf16>, vector<2x2xf16>, vector<2x2xf32>) -> vector<2x2xf32>
      affine.store %d, %sums[%i, %j] : !sums
    }
  }
  return
}

func.func private @store_pair(%pair: vector<2xf32>, %c: !matrix, %row: index, %column: index) {
  %inside = func.call @contains(%c, %row, %column) : (!matrix, index, index) -> i1
  scf.if %inside {
    %halves = arith.truncf %pair : vector<2xf32> to vector<2xf16>
    vector.store %halves, %c[%row, %column] {alignment = 4} : !matrix, vector<2xf16>
  }
  return
}

// Of each 16x8 product, lane l holds two neighbours in row l / 4 and two in the row 8 below.
func.func private @store(%sums: !sums, %c: !matrix, %top: index, %left: index) {
  %c8 = arith.constant 8 : index
  %thread = gpu.thread_id x
  affine.for %i = 0 to 4 {
    affine.for %j = 0 to 8 {
      %row = affine.apply affine_map<(i, thread, top) ->
          (top + thread floordiv 64 * 64 + 16 * i + (thread floordiv 4) mod 8)>(%i, %thread, %top)
      %column = affine.apply affine_map<(j, thread, left) ->
          (left + (thread floordiv 32) mod 2 * 64 + 8 * j + thread mod 4 * 2)>(%j, %thread, %left)
      %row_below = arith.addi %row, %c8 : index
      %fragment = affine.load %sums[%i, %j] : !sums
      %upper = vector.extract %fragment[0] : vector<2xf32> from vector<2x2xf32>
      %lower = vector.extract %fragment[1] : vector<2xf32> from vector<2x2xf32>
      func.call @store_pair(%upper, %c, %row, %column)
          : (vector<2xf32>, !matrix, index, index) -> ()
      func.call @store_pair(%lower, %c, %row_below, %column)
          : (vector<2xf32>, !matrix, index, index) -> ()
    }
  }
  return
}

func.func @gemm(%a_any: !matrix, %b_any: !matrix, %c_any: !matrix) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %c32 = arith.constant 32 : index
  %c128 = arith.constant 128 : index
  %shared_bytes = arith.constant 65536 : i32

  %a = memref.assume_alignment %a_any, 16 : !matrix
  %b = memref.assume_alignment %b_any, 16 : !matrix
  %c = memref.assume_alignment %c_any, 4 : !matrix
  %m = memref.dim %a, %c0 : !matrix
  %k = memref.dim %a, %c1 : !matrix
  %n = memref.dim %b, %c1 : !matrix
  %b_rows = memref.dim %b, %c0 : !matrix
  %c_rows = memref.dim %c, %c0 : !matrix
  %c_columns = memref.dim %c, %c1 : !matrix
  %same_k = arith.cmpi eq, %b_rows, %k : index
  cf.assert %same_k, "B must have as many rows as A has columns"
  %same_m = arith.cmpi eq, %c_rows, %m : index
  cf.assert %same_m, "C must have as many rows as A"
  %same_n = arith.cmpi eq, %c_columns, %n : index
  cf.assert %same_n, "C must have as many columns as B"
  %widths = arith.ori %k, %n : index
  %excess = arith.remui %widths, %c8 : index
  %aligned = arith.cmpi eq, %excess, %c0 : index
  cf.assert %aligned, "K and N must be multiples of 8, as each copy moves 16 aligned bytes"

  %row_tiles = arith.ceildivui %m, %c128 : index
  %column_tiles = arith.ceildivui %n, %c128 : index
  %steps = arith.ceildivui %k, %c32 : index

  gpu.launch blocks(%row_tile, %column_tile, %bz)
             in (%gx = %row_tiles, %gy = %column_tiles, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c128, %sy = %c1, %sz = %c1)
             dynamic_shared_memory_size %shared_bytes {
    %c3 = arith.constant 3 : index
    %c4 = arith.constant 4 : index
    %c16 = arith.constant 16 : index
    %b_start = arith.constant 32768 : index
    %shared = gpu.dynamic_shared_memory : !shared
    %a_ring = memref.view %shared[%c0][] : !shared to !a_ring
    %b_ring = memref.view %shared[%b_start][] : !shared to !b_ring
    %top = arith.muli %row_tile, %c128 : index
    %left = arith.muli %column_tile, %c128 : index

    %sums = memref.alloca() : !sums
    %zeros = arith.constant dense<0.0> : vector<2x2xf32>
    affine.for %i = 0 to 4 {
      affine.for %j = 0 to 8 {
        affine.store %zeros, %sums[%i, %j] : !sums
      }
    }

    %first = func.call @fetch(%a, %b, %a_ring, %b_ring, %top, %left, %c0)
        : (!matrix, !matrix, !a_ring, !b_ring, index, index, index) -> !group
    %primed = scf.for %step = %c1 to %c3 step %c1 iter_args(%older = %first) -> !group {
      %group = func.call @fetch(%a, %b, %a_ring, %b_ring, %top, %left, %step)
          : (!matrix, !matrix, !a_ring, !b_ring, index, index, index) -> !group
      scf.yield %group : !group
    }
    %last = scf.for %step = %c0 to %steps step %c1 iter_args(%newest = %primed) -> !group {
      // Past the barrier this step's stage is full, and no warp still reads the one before.
      nvgpu.device_async_wait %newest {numGroups = 2 : i32}
      gpu.barrier
      %stage = arith.remui %step, %c4 : index
      func.call @multiply(%a_ring, %b_ring, %stage, %c0, %sums)
          : (!a_ring, !b_ring, index, index, !sums) -> ()
      %ahead = arith.addi %step, %c3 : index
      %group = func.call @fetch(%a, %b, %a_ring, %b_ring, %top, %left, %ahead)
          : (!matrix, !matrix, !a_ring, !b_ring, index, index, index) -> !group
      func.call @multiply(%a_ring, %b_ring, %stage, %c16, %sums)
          : (!a_ring, !b_ring, index, index, !sums) -> ()
      scf.yield %group : !group
    }
    nvgpu.device_async_wait %last
    func.call @store(%sums, %c, %top, %left) : (!sums, !matrix, index, index) -> ()
    gpu.terminator
  }
  return
}
