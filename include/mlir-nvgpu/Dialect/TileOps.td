#ifndef MLIR_NVGPU_TILE_OPS_TD
#define MLIR_NVGPU_TILE_OPS_TD

include "mlir-nvgpu/Dialect/TileTypes.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"

// An op that all threads of a team run together. Its needs are checked once it is lowered.
class NVGPU_TileLevelOp<string mnemonic, list<Trait> traits = []>
    : NVGPU_Op<mnemonic, traits # [TileLevel]>;
class NVGPU_TileOp<string mnemonic, list<Trait> traits = []>
    : NVGPU_TileLevelOp<"tile." # mnemonic, traits> {
  let hasVerifier = 1;
}

defvar WindowDeclarations = [{
  Window getWindow() { return {getMemref(), getIndices(), getDims()}; }
}];

def NVGPU_TileLoadOp : NVGPU_TileOp<"load"> {
  let summary = "Loads a register tile";
  let description = [{
    The tile starts at `indices` of a strided memref. Its rows and columns run along the
    dimensions in `dims`, by default the last two; -1 stands for none, where the tile has only one
    row or column. Elements outside the memref are zero. Any pitch and any indices work: accesses
    are as wide as can be proved, or as a test at run time allows.

    ```mlir
    func.func @example(%a: memref<?x?xf16>, %bias: memref<?xf32>, %i: index, %j: index) {
      %tile = nvgpu.tile.load %a[%i, %j] : memref<?x?xf16> -> tensor<64x32xf16>
      %transposed = nvgpu.tile.load %a[%i, %j] dims [1, 0] : memref<?x?xf16> -> tensor<32x64xf16>
      %row = nvgpu.tile.load %bias[%j] : memref<?xf32> -> tensor<1x32xf32>
      return
    }
    ```
  }];
  let arguments = (ins Arg<AnyMemRef, "", [MemRead]>:$memref, Variadic<Index>:$indices,
                       OptionalAttr<DenseI64ArrayAttr>:$dims);
  let results = (outs NVGPU_Tile:$tile);
  let assemblyFormat = [{
    $memref `[` $indices `]` (`dims` $dims^)? attr-dict `:` type($memref) `->` type($tile)
  }];
  let extraClassDeclaration = WindowDeclarations;
}

def NVGPU_TileStoreOp : NVGPU_TileOp<"store"> {
  let summary = "Stores a register tile";
  let description = [{
    The reverse of `tile.load`; elements outside the memref are dropped. A team's accesses to one
    buffer happen in their order. Two arguments of a kernel are taken not to overlap, unless each
    index names the same element in both.

    With `tma` (sm_90) the tile goes through shared memory, and on in the background. The kernel
    may then access each element of the memref only once, and only in this way. A memref that a
    ring would have to repack is stored to in the usual way.

    ```mlir
    func.func @example(%tile: tensor<64x32xf16>, %c: memref<?x?xf16>, %i: index, %j: index) {
      nvgpu.tile.store %tile, %c[%i, %j] : tensor<64x32xf16> to memref<?x?xf16>
      return
    }
    ```
  }];
  let arguments = (ins NVGPU_Tile:$tile, Arg<AnyMemRef, "", [MemWrite]>:$memref,
                       Variadic<Index>:$indices, OptionalAttr<DenseI64ArrayAttr>:$dims,
                       UnitAttr:$tma);
  let assemblyFormat = [{
    $tile `,` $memref `[` $indices `]` (`dims` $dims^)? attr-dict `:` type($tile) `to` type($memref)
  }];
  let extraClassDeclaration = WindowDeclarations;
}

def NVGPU_TileIotaOp : NVGPU_TileOp<"iota", [Pure]> {
  let summary = "Numbers the elements of one row or one column from zero";
  let description = [{
    ```mlir
    func.func @example() {
      %columns = nvgpu.tile.iota : tensor<1x64xi32>
      return
    }
    ```
  }];
  let results = (outs NVGPU_Tile:$tile);
  let assemblyFormat = "attr-dict `:` type($tile)";
}

class NVGPU_ReshapingOp<string mnemonic, list<Trait> traits = []>
    : NVGPU_TileOp<mnemonic, traits # [Pure, SameOperandsAndResultElementType]> {
  let arguments = (ins NVGPU_Tile:$source);
  let results = (outs NVGPU_Tile:$tile);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($tile)";
}

def NVGPU_TileBroadcastOp : NVGPU_ReshapingOp<"broadcast"> {
  let summary = "Repeats a tile along its axes of size 1";
  let description = [{
    ```mlir
    func.func @example(%row: tensor<1x32xf32>) {
      %rows = nvgpu.tile.broadcast %row : tensor<1x32xf32> -> tensor<64x32xf32>
      return
    }
    ```
  }];
}

def NVGPU_TileTransposeOp : NVGPU_ReshapingOp<"transpose"> {
  let summary = "Swaps the rows and columns of a tile";
  let description = [{
    No data moves: the result has the transposed layout.

    ```mlir
    func.func @example(%a: tensor<64x32xf16>) {
      %b = nvgpu.tile.transpose %a : tensor<64x32xf16> -> tensor<32x64xf16>
      return
    }
    ```
  }];
}

def NVGPU_TileSliceOp : NVGPU_ReshapingOp<"slice"> {
  let summary = "Takes a part of a tile";
  let description = [{
    The part starts at `[row, column]`. That and the source's shape are multiples of its shape, or
    both tiles name one layout and the corner is a multiple of twice each of its steps.

    ```mlir
    func.func @example(%c: tensor<64x256xf32>) {
      %strip = nvgpu.tile.slice %c[0, 128] : tensor<64x256xf32> -> tensor<64x64xf32>
      return
    }
    ```
  }];
  let arguments = (ins NVGPU_Tile:$source, I64Attr:$row, I64Attr:$column);
  let assemblyFormat = [{
    $source `[` $row `,` $column `]` attr-dict `:` type($source) `->` type($tile)
  }];
}

def NVGPU_TileConvertLayoutOp : NVGPU_ReshapingOp<"convert_layout"> {
  let summary = "Gives a tile another layout";
  let description = [{
    It costs nothing where the layouts agree. Otherwise it takes the cheapest of selects within
    each thread, shuffles within each warp, and a pass through shared memory that has no bank
    conflicts.

    ```mlir
    #rows = #nvgpu.layout<[0, 1], [0, 2], [0, 4], [0, 8], [0, 16]>
    func.func @example(%a: tensor<8x32xf32>) {
      %b = nvgpu.tile.convert_layout %a : tensor<8x32xf32> -> tensor<8x32xf32, #rows>
      return
    }
    ```
  }];
}

def NVGPU_YieldOp : NVGPU_Op<"yield", [Pure, Terminator, ReturnLike,
                                       ParentOneOf<["TileReduceOp", "TileMapOp", "RoleOp",
                                                    "EachWarpOp"]>]> {
  let summary = "Ends the region of a `tile.reduce`, a `tile.map`, a `role` or an `each_warp`";
  let description = [{
    ```mlir
    func.func @example() {
      nvgpu.each_warp {
        nvgpu.yield
      }
      return
    }
    ```
  }];
  let arguments = (ins Variadic<AnyType>:$values);
  let builders = [OpBuilder<(ins), [{}]>];
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def NVGPU_TileReduceOp : NVGPU_ReshapingOp<"reduce"> {
  let summary = "Combines the elements along each axis that has size 1 in the result";
  let description = [{
    The region combines two scalars, in any order and grouping.

    ```mlir
    func.func @example(%scores: tensor<64x128xf32>) {
      %largest = nvgpu.tile.reduce %scores : tensor<64x128xf32> -> tensor<64x1xf32> {
      ^combine(%a: f32, %b: f32):
        %c = arith.maximumf %a, %b : f32
        nvgpu.yield %c : f32
      }
      return
    }
    ```
  }];
  let regions = (region SizedRegion<1>:$combiner);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($tile) $combiner";
  let hasRegionVerifier = 1;
}

def NVGPU_TileShareOp : NVGPU_TileOp<"share"> {
  let summary = "Writes a register tile to shared memory";
  let description = [{
    The result is valid until the op runs again.

    ```mlir
    func.func @example(%b: tensor<64x128xf16>) {
      %shared = nvgpu.tile.share %b : tensor<64x128xf16> -> <64x128xf16>
      return
    }
    ```
  }];
  let arguments = (ins NVGPU_Tile:$source);
  let results = (outs Res<NVGPU_SharedTile, "", [MemAlloc]>:$shared);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($shared)";
}

def NVGPU_TileReadOp : NVGPU_TileOp<"read"> {
  let summary = "Reads a shared tile into registers";
  let description = [{
    It uses `ldmatrix` where the layout allows.

    ```mlir
    func.func @example(%shared: !nvgpu.shared_tile<64x128xf16>) {
      %b = nvgpu.tile.read %shared : <64x128xf16> -> tensor<64x128xf16>
      return
    }
    ```
  }];
  let arguments = (ins Arg<NVGPU_SharedTile, "", [MemRead]>:$shared);
  let results = (outs NVGPU_Tile:$tile);
  let assemblyFormat = "$shared attr-dict `:` type($shared) `->` type($tile)";
}

def DotUnit : NVGPU_Enum<"DotUnit", "hardware that multiplies tiles", [
  I32EnumAttrCase<"FMA", 0, "fma">,
  I32EnumAttrCase<"MMA_SYNC", 1, "mma_sync">,
  I32EnumAttrCase<"WGMMA", 2, "wgmma">]>;
def DotUnitAttr : EnumAttr<NVGPU_Dialect, DotUnit, "dot_unit">;

def NVGPU_TileDotOp
    : NVGPU_TileOp<"dot", [AllTypesMatch<["c", "d"]>,
                           DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Multiplies two tiles and adds a third";
  let description = [{
    Computes `A * B + C` in C's type, for an MxK A and a KxN B, each in registers or in shared
    memory. Integers are signed, but for `unsignedA` and `unsignedB`, and their sums wrap.

    `fma` takes any shapes, and inputs no wider than C.
    `mma_sync` takes multiples of the instruction in `mmaShape`.
    `wgmma` needs whole warpgroups, and multiples of 64 rows, 8 columns and 32 bytes of K. On both,
    f32 runs as tf32x3, or as tf32 with `tf32Enabled`.

    A `wgmma` runs in the background until the first later op that uses its result or releases
    the ring of its tiles, and at most to the end of its block.

    ```mlir
    func.func @example(%a: tensor<64x32xf16>, %b: !nvgpu.shared_tile<32x64xf16>,
                       %c: tensor<64x64xf32>) {
      %d = nvgpu.tile.dot mma_sync %a, %b, %c {mmaShape = array<i64: 16, 8, 16>}
          : tensor<64x32xf16>, !nvgpu.shared_tile<32x64xf16>, tensor<64x64xf32>
      return
    }
    ```
  }];
  let arguments = (ins AnyTypeOf<[NVGPU_Tile, NVGPU_SharedTile]>:$a,
                       AnyTypeOf<[NVGPU_Tile, NVGPU_SharedTile]>:$b, NVGPU_Tile:$c,
                       DotUnitAttr:$unit, OptionalAttr<DenseI64ArrayAttr>:$mmaShape,
                       UnitAttr:$unsignedA, UnitAttr:$unsignedB, UnitAttr:$tf32Enabled);
  let results = (outs NVGPU_Tile:$d);
  let assemblyFormat = "$unit $a `,` $b `,` $c attr-dict `:` type($a) `,` type($b) `,` type($c)";
  let extraClassDeclaration = [{
    /// The element of A or B, with its signedness.
    Type getInputType(MmaOperand operand);
    int64_t getK() { return getTileShape(getA().getType()).column; }
    /// Null unless the table has a row for these types and `mmaShape`.
    const MmaInstruction *getMmaInstruction();
    const WgmmaInstruction *getWgmmaInstruction();
    /// Why the op's unit cannot take its shapes and types, if so.
    std::optional<std::string> findMisfit();
  }];
}

#endif
