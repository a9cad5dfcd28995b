#ifndef MLIR_NVGPU_MMA_OPS_TD
#define MLIR_NVGPU_MMA_OPS_TD

include "mlir-nvgpu/Dialect/Types.td"

def NVGPU_SparseMetadata
    : ConfinedType<FixedVectorOfLengthAndType<[2], [I16]>, [HasAnyRankOfPred<[1]>],
                   "vector<2xi16>", "::mlir::VectorType">,
      BuildableType<"::mlir::VectorType::get(2, $_builder.getI16Type())">;

class NVGPU_MmaOp<string mnemonic> : NVGPU_TypedDeviceOp<mnemonic, [NoMemoryEffect]> {
  let results = (outs AnyFixedVectorOfNonZeroRank:$res);
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// The row of the instruction table that this op selects.
    const MmaInstruction &getInstruction();
  }];
}

def NVGPU_MmaSyncOp : NVGPU_MmaOp<"mma.sync"> {
  let summary = "Multiplies two matrices and adds a third, across a warp";
  let description = [{
    The whole warp computes `A * B + C` for the `[m, n, k]` in `mmaShape`. Each operand is the
    lane's fragment, one row of the vector per register: `vector<4x2xf16>` is four registers of
    two halves. A row of C always has two elements.

    `i8` and `i4` are signed, `ui8` and `ui4` unsigned, and integer sums saturate unless they
    `wrap`. A and B may differ in signedness or in the kind of fp8. `f32` inputs are read as tf32,
    which drops their low 13 bits, and compile only if `tf32Enabled` agrees to that.
    [Instructions](instructions.md) lists the shapes, their targets and the fragments.

    ```mlir
    func.func @example(%a: vector<4x2xf16>, %b: vector<2x2xf16>, %c: vector<2x2xf32>) {
      %d = nvgpu.mma.sync(%a, %b, %c) {mmaShape = [16, 8, 16]}
          : (vector<4x2xf16>, vector<2x2xf16>, vector<2x2xf32>) -> vector<2x2xf32>
      return
    }
    ```
  }];
  let arguments = (ins AnyFixedVectorOfNonZeroRank:$matrixA, AnyFixedVectorOfNonZeroRank:$matrixB,
                       AnyFixedVectorOfNonZeroRank:$matrixC, I64ArrayAttr:$mmaShape,
                       UnitAttr:$tf32Enabled, UnitAttr:$wrap);
  let assemblyFormat = [{
    `(` $matrixA `,` $matrixB `,` $matrixC `)` attr-dict
    `:` `(` type($matrixA) `,` type($matrixB) `,` type($matrixC) `)` `->` type($res)
  }];
}

def NVGPU_MmaSparseSyncOp : NVGPU_MmaOp<"mma.sp.sync"> {
  let summary = "Like `mma.sync`, with an A of which half is zero";
  let description = [{
    A holds only two of every four values along K (one of two for tf32, two pairs of four for
    4-bit types). Each nibble of `sparseMetadata` gives the places of two stored values.
    `sparsitySelector` chooses which of the four lanes that share a row supply the metadata; the
    more of them a shape needs, the fewer choices there are.

    ```mlir
    func.func @example(%a: vector<4x2xf16>, %b: vector<4x2xf16>, %c: vector<2x2xf32>,
                       %places: vector<2xi16>) {
      %d = nvgpu.mma.sp.sync(%a, %b, %c) metadata(%places) {mmaShape = [16, 8, 32]}
          : (vector<4x2xf16>, vector<4x2xf16>, vector<2x2xf32>) -> vector<2x2xf32>
      return
    }
    ```
  }];
  let arguments = (ins
    AnyFixedVectorOfNonZeroRank:$matrixA, AnyFixedVectorOfNonZeroRank:$matrixB,
    AnyFixedVectorOfNonZeroRank:$matrixC,
    NVGPU_SparseMetadata:$sparseMetadata,
    I64ArrayAttr:$mmaShape, DefaultValuedAttr<I32Attr, "0">:$sparsitySelector,
    UnitAttr:$tf32Enabled);
  let assemblyFormat = [{
    `(` $matrixA `,` $matrixB `,` $matrixC `)` `metadata` `(` $sparseMetadata `)` attr-dict
    `:` `(` type($matrixA) `,` type($matrixB) `,` type($matrixC) `)` `->` type($res)
  }];
}

#endif
