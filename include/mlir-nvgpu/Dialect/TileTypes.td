#ifndef MLIR_NVGPU_TILE_TYPES_TD
#define MLIR_NVGPU_TILE_TYPES_TD

include "mlir-nvgpu/Dialect/Types.td"
include "mlir/IR/TensorEncoding.td"

def NVGPU_LayoutAttr
    : AttrDef<NVGPU_Dialect, "Layout", [DeclareAttrInterfaceMethods<VerifiableTensorEncoding>]> {
  let mnemonic = "layout";
  let summary = "layout of a register tile";
  let description = [{
    Says which thread holds each element of a `tensor`. Each bit of a thread's number, the five
    of its lane and then those of its warp, has a `[row, column]` step that is a power of two
    along one axis. A thread holds the elements whose positions have the steps of its set bits,
    and none of the other steps. A bit with `[0, 0]` makes copies, as do the bits past the last.
    The tile is a multiple of twice each step. Or, in a team such as three warpgroups, the last
    steps count its parts along one axis, and the tile ends where the team does.

    The accumulator of `mma.sync`, over two warps that lie one below the other, is
    `#nvgpu.layout<[0, 2], [0, 4], [1, 0], [2, 0], [4, 0], [16, 0]>`.
  }];
  let parameters = (ins ArrayRefParameter<"Position">:$steps);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    /// Without the zeros at the end, so that equal layouts are one attribute.
    static LayoutAttr getShortest(MLIRContext *context, ArrayRef<Position> steps);

    Position getStep(size_t bit) const {
      return bit < getSteps().size() ? getSteps()[bit] : Position();
    }
    /// The sum of the steps.
    Position getMask() const;
    /// Whether the steps repeat a whole number of times along `axis`.
    bool repeatsAlong(Position shape, int axis) const;
    bool fits(Position shape) const;
    /// Whether it can lay out a tile and a slice of it, which then moves no data.
    bool fitsSlice(Position whole, Position part) const;
    LayoutAttr transposed() const;
    /// With copies in place of the steps along `axis`.
    LayoutAttr without(int axis) const;

    /// A thread's registers are a matrix of this shape.
    Position getHeldShape(Position shape) const;
    /// Where the registers of thread 0 lie, row by row, and the reverse of that.
    SmallVector<Position> getHeldPositions(Position shape) const;
    int64_t getRegister(Position shape, Position element) const;
  }];
}

def NVGPU_SharedTile : NVGPU_Type<"SharedTile", "shared_tile"> {
  let summary = "shared tile";
  let description = [{
    A matrix in shared memory, as in `!nvgpu.shared_tile<128x64xf16>`. `nvgpu-choose-layouts`
    adds how it lies there, as in `<128x64xf16, row_major, swizzle = 128>`: in the panels of
    `warpgroup.descriptor`, `swizzle` bytes wide, of the matrix or of its transpose
    (`column_major`). With `unit = 32` the swizzle moves 32 bytes together, and not 16.
  }];
  let parameters = (ins "int64_t":$rows, "int64_t":$columns, "Type":$elementType,
                        "bool":$columnMajor, "int64_t":$swizzle, "int64_t":$unit);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    /// A tile whose arrangement is still to be chosen.
    static SharedTileType get(ShapedType matrix) {
      return get(matrix.getContext(), matrix.getDimSize(0), matrix.getDimSize(1),
                 matrix.getElementType(), false, 0, kChunkBytes);
    }
    bool isArranged() const { return getSwizzle(); }
    /// The same bytes, with rows and columns swapped.
    SharedTileType transposed() const {
      return get(getContext(), getColumns(), getRows(), getElementType(),
                 isArranged() && !getColumnMajor(), getSwizzle(), getUnit());
    }
    SharedTileType withShape(Position shape) const {
      return get(getContext(), shape.row, shape.column, getElementType(), getColumnMajor(),
                 getSwizzle(), getUnit());
    }
    Position getShape() const { return {getRows(), getColumns()}; }
    int64_t getBytes() const;
    /// The number of rows as they lie in memory, and the elements in each.
    Position getStoredShape() const { return getShape().transposedIf(getColumnMajor()); }
    /// The bytes from one panel to the next.
    int64_t getPanelStride() const {
      return llvm::alignTo(getStoredShape().row, kSwizzleRows) * getSwizzle();
    }
    int64_t getElementBytes() const;
    /// The byte at which an element lies.
    int64_t getOffset(Position element) const;
  }];
}

def CopyEngine : NVGPU_Enum<"CopyEngine", "way to fill a ring", [
  I32EnumAttrCase<"REGISTERS", 0, "registers">,
  I32EnumAttrCase<"CP_ASYNC", 1, "cp_async">,
  I32EnumAttrCase<"TMA", 2, "tma">]>;
def CopyEngineAttr : EnumAttr<NVGPU_Dialect, CopyEngine, "copy_engine">;

def NVGPU_Ring : NVGPU_Type<"Ring", "ring"> {
  let summary = "pipeline ring";
  let description = [{
    A queue of `stages` slots in shared memory, each of which holds the given tiles, as in
    `!nvgpu.ring<4, tma, [<128x64xf16>, <64x256xf16>]>`. Its `engine` is `registers` (plain loads
    and stores), `cp_async` (sm_80) or `tma` (sm_90).
  }];
  let parameters = (ins "int64_t":$stages, EnumParameter<CopyEngine>:$engine,
                        ArrayRefParameter<"SharedTileType">:$tiles);
  let assemblyFormat = "`<` $stages `,` $engine `,` `[` $tiles `]` `>`";
  let genVerifyDecl = 1;
}

def NVGPU_Tile : ConfinedType<StaticShapeTensorOf<[AnyInteger, Index, AnyFloat]>,
                              [HasAnyRankOfPred<[2]>], "register tile (a static tensor of rank 2)",
                              "::mlir::RankedTensorType">;

#endif
