// C = A * B in f16, summed in f32, for row-major matrices of any size.
//
// The kernel says only what moves where: it has no asynchronous copy, ring, swizzle or barrier.
// The script at the end adds all four. A block computes 64x64 of C, and each warp 16 rows of that.

!matrix = memref<?x?xf16>
!a_tile = memref<64x32xf16, #gpu.address_space<workgroup>>
!b_tile = memref<32x64xf16, #gpu.address_space<workgroup>>
!chunk = vector<1x8xf16>
!sum = vector<2x2xf32>
!sums = memref<8x!sum>

func.func @gemm(%a: !matrix, %b: !matrix, %c: !matrix) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %c32 = arith.constant 32 : index
  %c64 = arith.constant 64 : index
  %c128 = arith.constant 128 : index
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

  // These let the script prove that each chunk is aligned.
  %k_excess = arith.remui %k, %c8 : index
  %k_whole = arith.cmpi eq, %k_excess, %c0 : index
  cf.assert %k_whole, "K must be a multiple of 8"
  %n_excess = arith.remui %n, %c8 : index
  %n_whole = arith.cmpi eq, %n_excess, %c0 : index
  cf.assert %n_whole, "N must be a multiple of 8"

  %down = arith.ceildivui %m, %c64 : index
  %across = arith.ceildivui %n, %c64 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %down, %gy = %across, %gz = %c1)
             threads(%t, %ty, %tz) in (%sx = %c128, %sy = %c1, %sz = %c1) {
    %a_tile = memref.alloc() : !a_tile
    %b_tile = memref.alloc() : !b_tile
    %top = arith.muli %bx, %c64 : index
    %left = arith.muli %by, %c64 : index
    %zero = arith.constant 0.0 : f16
    %nothing = arith.constant dense<0.0> : !sum
    %sums = memref.alloca() : !sums
    affine.for %j = 0 to 8 {
      affine.store %nothing, %sums[%j] : !sums
    }

    scf.for %step = %c0 to %k step %c32 {
      // What lies outside a matrix is read as zeros.
      affine.for %pass = 0 to 2 {
        %a_row = affine.apply affine_map<(pass, t) -> (32 * pass + t floordiv 4)>(%pass, %t)
        %a_column = affine.apply affine_map<(t) -> (t mod 4 * 8)>(%t)
        %i = arith.addi %top, %a_row : index
        %a_k = arith.addi %step, %a_column : index
        %of_a = vector.transfer_read %a[%i, %a_k], %zero : !matrix, !chunk
        vector.transfer_write %of_a, %a_tile[%a_row, %a_column] {in_bounds = [true, true]}
            : !chunk, !a_tile

        %b_row = affine.apply affine_map<(pass, t) -> (16 * pass + t floordiv 8)>(%pass, %t)
        %b_column = affine.apply affine_map<(t) -> (t mod 8 * 8)>(%t)
        %b_k = arith.addi %step, %b_row : index
        %j = arith.addi %left, %b_column : index
        %of_b = vector.transfer_read %b[%b_k, %j], %zero : !matrix, !chunk
        vector.transfer_write %of_b, %b_tile[%b_row, %b_column] {in_bounds = [true, true]}
            : !chunk, !b_tile
      }

      affine.for %half = 0 to 2 {
        %a_row = affine.apply affine_map<(t) -> (t floordiv 32 * 16 + t mod 16)>(%t)
        %a_k = affine.apply affine_map<(h, t) -> (16 * h + (t floordiv 16) mod 2 * 8)>(%half, %t)
        %lhs = nvgpu.ldmatrix %a_tile[%a_row, %a_k] {numTiles = 4 : i32, transpose = false}
            : !a_tile -> vector<4x2xf16>
        %b_k = affine.apply affine_map<(h, t) -> (16 * h + t mod 16)>(%half, %t)
        affine.for %j = 0 to 8 {
          %b_column = arith.muli %j, %c8 : index
          %rhs = nvgpu.ldmatrix %b_tile[%b_k, %b_column] {numTiles = 2 : i32, transpose = true}
              : !b_tile -> vector<2x2xf16>
          %old = affine.load %sums[%j] : !sums
          %new = nvgpu.mma.sync(%lhs, %rhs, %old) {mmaShape = [16, 8, 16]}
              : (vector<4x2xf16>, vector<2x2xf16>, !sum) -> !sum
          affine.store %new, %sums[%j] : !sums
        }
      }
    } {along_k}

    // Of each 16x8 product, lane l holds two neighbours in row l / 4 and two in the row 8 below.
    %upper_row = affine.apply affine_map<(t, top) ->
        (top + t floordiv 32 * 16 + (t floordiv 4) mod 8)>(%t, %top)
    %lower_row = arith.addi %upper_row, %c8 : index
    affine.for %j = 0 to 8 {
      %column = affine.apply affine_map<(j, t, left) -> (left + 8 * j + t mod 4 * 2)>(%j, %t, %left)
      %sum = affine.load %sums[%j] : !sums
      %rounded = arith.truncf %sum : !sum to vector<2x2xf16>
      %rows = vector.shape_cast %rounded : vector<2x2xf16> to vector<2x1x2xf16>
      %upper = vector.extract %rows[0] : vector<1x2xf16> from vector<2x1x2xf16>
      %lower = vector.extract %rows[1] : vector<1x2xf16> from vector<2x1x2xf16>
      vector.transfer_write %upper, %c[%upper_row, %column] : vector<1x2xf16>, !matrix
      vector.transfer_write %lower, %c[%lower_row, %column] : vector<1x2xf16>, !matrix
    }
    gpu.terminator
  }
  return
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %plain = transform.structured.match ops{["func.func"]} in %root : (!op) -> !op
    %async = transform.nvgpu.create_async_groups %plain {bypass_l1} : (!op) -> !op
    %loop = transform.structured.match ops{["scf.for"]} attributes {along_k} in %async
        : (!op) -> !op
    transform.nvgpu.pipeline_shared_memory_copies failures(propagate) %loop {depth = 4}
        : (!op) -> !op
    %swizzled = transform.apply_registered_pass "nvgpu-optimize-shared-memory" to %async
        : (!op) -> !op
    transform.apply_registered_pass "nvgpu-insert-barriers" to %swizzled : (!op) -> !op
    transform.yield
  }
}
