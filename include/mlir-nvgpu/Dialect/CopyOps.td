#ifndef MLIR_NVGPU_COPY_OPS_TD
#define MLIR_NVGPU_COPY_OPS_TD

include "mlir-nvgpu/Dialect/Types.td"

def NVGPU_LdMatrixOp : NVGPU_DeviceOp<"ldmatrix", "Base"> {
  let summary = "Loads matrix fragments from shared memory, across a warp";
  let details = [{
    The whole warp loads `numTiles` (1, 2 or 4) tiles of 8 rows by 16 bytes. The indices of lane
    `8 * j + r` point at row `r` of tile `j`, on a 16-byte boundary. Row `j` of each lane's
    result is the 4 bytes at column `4 * t` of row `g` of tile `j`. `transpose` swaps the rows
    and columns of each tile, for 16-bit elements. On sm_70, which lacks the instruction, it
    becomes shuffles and ordinary loads.

    ```mlir
    func.func @example(%tile: memref<16x16xf16, 3>, %row: index, %column: index) {
      %a = nvgpu.ldmatrix %tile[%row, %column] {numTiles = 4 : i32, transpose = false}
          : memref<16x16xf16, 3> -> vector<4x2xf16>
      return
    }
    ```
  }];
  let arguments = (ins Arg<AnyMemRef, "", [MemRead]>:$srcMemref, Variadic<Index>:$indices,
                       BoolAttr:$transpose, I32Attr:$numTiles);
  let results = (outs AnyFixedVectorOfNonZeroRank:$res);
  let assemblyFormat = "$srcMemref `[` $indices `]` attr-dict `:` type($srcMemref) `->` type($res)";
  let hasVerifier = 1;
}

def NVGPU_StMatrixOp : NVGPU_DeviceOp<"stmatrix", "StMatrix"> {
  let summary = "Stores matrix fragments to shared memory, across a warp";
  let details = [{
    The reverse of `ldmatrix`, with the same indices and fragments. It stores as many tiles as
    the vector has rows.

    ```mlir
    func.func @example(%c: vector<4x2xf16>, %tile: memref<16x16xf16, 3>, %row: index, %column: index) {
      nvgpu.stmatrix %c, %tile[%row, %column] : vector<4x2xf16> to memref<16x16xf16, 3>
      return
    }
    ```
  }];
  let arguments = (ins AnyFixedVectorOfNonZeroRank:$value,
                       Arg<AnyMemRef, "", [MemWrite]>:$dstMemref, Variadic<Index>:$indices,
                       DefaultValuedAttr<BoolAttr, "false">:$transpose);
  let assemblyFormat = [{
    $value `,` $dstMemref `[` $indices `]` attr-dict `:` type($value) `to` type($dstMemref)
  }];
  let hasVerifier = 1;
}

def NVGPU_LoadOp : NVGPU_DeviceOp<"load", "Base", [AttrSizedOperandSegments]> {
  let summary = "Loads 1 to 16 bytes with one instruction";
  let details = [{
    The bytes lie side by side from `indices` on, whatever the memref's strides and element type,
    in global or shared memory, at a multiple of their number. A false predicate gives zeros.

    On this op and on `store`, and on the tile ops that become them, `nvgpu.cache` may be
    `"evict_first"`, `"evict_last"` or `"no_allocate"`: how long L1 is to keep global memory.

    ```mlir
    func.func @example(%src: memref<?xf16>, %i: index, %inside: i1) {
      %run = nvgpu.load %src[%i], predicate = %inside : memref<?xf16> -> vector<8xf16>
      return
    }
    ```
  }];
  let arguments = (ins Arg<AnyMemRef, "", [MemRead]>:$memref, Variadic<Index>:$indices,
                       Optional<I1>:$predicate);
  let results = (outs FixedVectorOfRank<[1]>:$value);
  let assemblyFormat = [{
    $memref `[` $indices `]` (`,` `predicate` `=` $predicate^)? attr-dict
    `:` type($memref) `->` type($value)
  }];
  let hasVerifier = 1;
}

def NVGPU_StoreOp : NVGPU_DeviceOp<"store", "Base", [AttrSizedOperandSegments]> {
  let summary = "Stores 1 to 16 bytes with one instruction";
  let details = [{
    The reverse of `load`.

    ```mlir
    func.func @example(%run: vector<8xf16>, %dst: memref<?xf16>, %i: index, %inside: i1) {
      nvgpu.store %run, %dst[%i], predicate = %inside : vector<8xf16> to memref<?xf16>
      return
    }
    ```
  }];
  let arguments = (ins FixedVectorOfRank<[1]>:$value, Arg<AnyMemRef, "", [MemWrite]>:$memref,
                       Variadic<Index>:$indices, Optional<I1>:$predicate);
  let assemblyFormat = [{
    $value `,` $memref `[` $indices `]` (`,` `predicate` `=` $predicate^)? attr-dict
    `:` type($value) `to` type($memref)
  }];
  let hasVerifier = 1;
}

def AtomicKind : NVGPU_Enum<"AtomicKind", "atomic update", [
  I32EnumAttrCase<"ADD", 0, "add">,
  I32EnumAttrCase<"MAX", 1, "max">,
  I32EnumAttrCase<"MIN", 2, "min">,
  I32EnumAttrCase<"UMAX", 3, "umax">,
  I32EnumAttrCase<"UMIN", 4, "umin">,
  I32EnumAttrCase<"AND", 5, "and">,
  I32EnumAttrCase<"OR", 6, "or">,
  I32EnumAttrCase<"XOR", 7, "xor">,
  I32EnumAttrCase<"EXCHANGE", 8, "exchange">,
  I32EnumAttrCase<"CAS", 9, "cas">]>;
def AtomicKindAttr : EnumAttr<NVGPU_Dialect, AtomicKind, "atomic_kind">;

defvar ElementOfMemRef = "::llvm::cast<::mlir::MemRefType>($_self).getElementType()";

def NVGPU_AtomicOp : NVGPU_DeviceOp<"atomic", "Base", [
    AttrSizedOperandSegments,
    TypesMatchWith<"the value is an element", "memref", "value", ElementOfMemRef>,
    OptionalTypesMatchWith<"the replacement is an element", "memref", "replacement",
                           ElementOfMemRef>,
    TypesMatchWith<"the result is an element", "memref", "old", ElementOfMemRef>]> {
  let summary = "Updates one element atomically, and gives its old value";
  let details = [{
    Unlike `memref.atomic_rmw`, it orders no other access. Every kind takes i32 and i64; `add`,
    `max` and `min` take f16, bf16, f32 and f64, and `exchange` the last two. `cas` stores its
    second value if the element equals its first.

    ```mlir
    func.func @example(%counts: memref<?xi32>, %i: index, %zero: i32, %one: i32) {
      %before = nvgpu.atomic add %counts[%i], %one : memref<?xi32>
      %found = nvgpu.atomic cas %counts[%i], %zero, %one : memref<?xi32>
      return
    }
    ```
  }];
  let arguments = (ins AtomicKindAttr:$kind, Arg<AnyMemRef, "", [MemRead, MemWrite]>:$memref,
                       Variadic<Index>:$indices, AnyType:$value, Optional<AnyType>:$replacement);
  let results = (outs AnyType:$old);
  let assemblyFormat = [{
    $kind $memref `[` $indices `]` `,` $value (`,` $replacement^)? attr-dict `:` type($memref)
  }];
  let hasVerifier = 1;
}

def NVGPU_StoreReduceOp : NVGPU_TypedDeviceOp<"store.reduce", [AttrSizedOperandSegments]> {
  let summary = "Combines up to 16 bytes with memory, each element atomically";
  let description = [{
    A `store` that updates each of the memref's elements as `atomic` does, with any kind but
    `exchange` and `cas`, and gives nothing back. Sums of f32 in global memory take subnormals as
    zero. Either value may win a `max` or `min` of f16 or bf16 with a NaN.

    From sm_90 on, one `red` takes the whole run in global memory: for `add` of f32, and for `add`,
    `max` and `min` of f16 and bf16. `nvgpu-simplify-for-llvm` cuts any other run into what the chip
    has, down to a loop of compare and swap for each element.

    ```mlir
    func.func @example(%run: vector<4xf32>, %sums: memref<?xf32>, %i: index, %inside: i1) {
      nvgpu.store.reduce add %run, %sums[%i], predicate = %inside : vector<4xf32> to memref<?xf32>
      return
    }
    ```
  }];
  let arguments = (ins AtomicKindAttr:$kind, FixedVectorOfRank<[1]>:$value,
                       Arg<AnyMemRef, "", [MemRead, MemWrite]>:$memref, Variadic<Index>:$indices,
                       Optional<I1>:$predicate);
  let assemblyFormat = [{
    $kind $value `,` $memref `[` $indices `]` (`,` `predicate` `=` $predicate^)? attr-dict
    `:` type($value) `to` type($memref)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// How many of the elements one `red` can take; zero if there is none for them.
    int64_t countAtOnce(bool hasVectorAtomics);
  }];
}

def NVGPU_DeviceAsyncCopyOp
    : NVGPU_DeviceOp<"device_async_copy", "CpAsync", [AttrSizedOperandSegments]> {
  let summary = "Starts a small copy from global to shared memory";
  let details = [{
    Copies `dstElements` neighbouring elements, which make 4, 8 or 16 bytes and are aligned to
    that size on both sides. With `srcElements` (0 to `dstElements`) only that many are read and
    the rest are zero. `bypassL1` keeps the source out of the L1 cache and needs 16 bytes.

    The data has arrived once the copy's group has been waited for. Other threads also need a
    barrier after that wait.

    ```mlir
    func.func @example(%src: memref<?xf16>, %dst: memref<64xf16, 3>, %i: index, %valid: index) {
      %copy = nvgpu.device_async_copy %src[%i], %dst[%i], 8, %valid {bypassL1}
          : memref<?xf16> to memref<64xf16, 3>
      return
    }
    ```
  }];
  let arguments = (ins Arg<AnyMemRef, "", [MemWrite]>:$dst, Variadic<Index>:$dstIndices,
                       Arg<AnyMemRef, "", [MemRead]>:$src, Variadic<Index>:$srcIndices,
                       IndexAttr:$dstElements, Optional<Index>:$srcElements, UnitAttr:$bypassL1);
  let results = (outs NVGPU_DeviceAsyncToken:$asyncToken);
  let assemblyFormat = [{
    $src `[` $srcIndices `]` `,` $dst `[` $dstIndices `]` `,` $dstElements (`,` $srcElements^)?
    attr-dict `:` type($src) `to` type($dst)
  }];
  let hasVerifier = 1;
}

def NVGPU_DeviceAsyncCreateGroupOp : NVGPU_DeviceOp<"device_async_create_group", "CpAsync"> {
  let summary = "Closes a group of asynchronous copies";
  let details = [{
    The group holds every copy that this thread has started since its last group, whether or
    not its token is listed. An empty group counts as a group.

    ```mlir
    func.func @example(%copy: !nvgpu.device.async.token) {
      %group = nvgpu.device_async_create_group %copy
      return
    }
    ```
  }];
  let arguments = (ins Variadic<NVGPU_DeviceAsyncToken>:$inputTokens);
  let results = (outs NVGPU_DeviceAsyncToken:$asyncToken);
  let assemblyFormat = "`` custom<BareOperands>($inputTokens) attr-dict";
}

def NVGPU_DeviceAsyncWaitOp : NVGPU_DeviceOp<"device_async_wait", "CpAsync"> {
  let summary = "Waits for groups of asynchronous copies";
  let details = [{
    Waits for all of this thread's groups but the newest `numGroups`, which is 0 by default.

    ```mlir
    func.func @example(%group: !nvgpu.device.async.token) {
      nvgpu.device_async_wait %group {numGroups = 2 : i32}
      return
    }
    ```
  }];
  let arguments = (ins NVGPU_DeviceAsyncToken:$asyncDependencies,
                       OptionalAttr<I32Attr>:$numGroups);
  let assemblyFormat = "$asyncDependencies attr-dict";
  let hasVerifier = 1;
}

#endif
