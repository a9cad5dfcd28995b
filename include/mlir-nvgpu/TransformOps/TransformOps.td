#ifndef MLIR_NVGPU_TRANSFORM_OPS_TD
#define MLIR_NVGPU_TRANSFORM_OPS_TD

include "mlir/Dialect/Transform/IR/TransformAttrs.td"
include "mlir/Dialect/Transform/IR/TransformDialect.td"
include "mlir/Dialect/Transform/Interfaces/TransformInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

// An op that consumes its handle and rewrites the payload.
class NVGPU_TransformOp<string mnemonic>
    : Op<Transform_Dialect, "nvgpu." # mnemonic,
         [FunctionalStyleTransformOpTrait, MemoryEffectsOpInterface,
          DeclareOpInterfaceMethods<TransformOpInterface>]>;

defvar MmaSyncOptions = (ins OptionalAttr<StrAttr>:$arch, OptionalAttr<DenseI64ArrayAttr>:$shape,
                             UnitAttr:$tf32);

def ApplyNVGPUToNVVMConversionPatternsOp
    : Op<Transform_Dialect, "apply_conversion_patterns.nvgpu.nvgpu_to_nvvm",
         [DeclareOpInterfaceMethods<ConversionPatternDescriptorOpInterface,
                                    ["verifyTypeConverter"]>]> {
  let summary = "Adds the patterns of `convert-nvgpu-to-nvvm`";
  let description = "The conversion must use an LLVM type converter.";
  let assemblyFormat = "attr-dict";
}

def CreateAsyncGroupsOp : NVGPU_TransformOp<"create_async_groups"> {
  let summary = "Makes the copies from global to shared memory in the target asynchronous";
  let description = [{
    A copy is a `vector.transfer_read`, `vector.load`, `vector.maskedload` or `memref.load` whose
    value is stored by a `vector.transfer_write`, `vector.store` or `memref.store`. Each row
    becomes `device_async_copy` ops of the widest size whose alignment can be proved. Masks and
    reads past the end fill with zeros. Neighbouring copies, and loops of copies, share one group
    and one wait. `bypass_l1` keeps 16-byte copies out of the L1 cache.

    A copy that cannot be converted stays as it is, with a remark. The result is the target.
  }];
  let arguments = (ins TransformHandleTypeInterface:$target, UnitAttr:$bypass_l1);
  let results = (outs TransformHandleTypeInterface:$result);
  let assemblyFormat = "$target attr-dict `:` functional-type(operands, results)";
}

def PipelineSharedMemoryCopiesOp : NVGPU_TransformOp<"pipeline_shared_memory_copies"> {
  let summary = "Starts the copies of an `scf.for` some iterations before they are needed";
  let description = [{
    The copies of `depth` iterations are under way or in use at once. They are `device_async_copy`
    ops, copies that `create_async_groups` can convert, or TMA loads on one mbarrier. A buffer that
    each iteration refills is multiplied by `depth`; one in which each iteration has its own part
    stays as it is. Any trip count is right, zero included. With `peel_epilogue` the last
    iterations get a loop of their own, so that the main loop needs no test around its copies.

    A loop whose results this could change is left alone. That is a silenceable failure with the
    reason, or a success under `failures(suppress)`. The result is the main loop.
  }];
  let arguments = (ins TransformHandleTypeInterface:$for_op,
                       ConfinedAttr<I64Attr, [IntMinValue<1>, IntMaxValue<64>]>:$depth,
                       UnitAttr:$peel_epilogue,
                       DefaultValuedAttr<FailurePropagationMode,
                         "::mlir::transform::FailurePropagationMode::Suppress">:$failure_propagation_mode);
  let results = (outs TransformHandleTypeInterface:$result);
  let assemblyFormat = [{
    `failures` `(` $failure_propagation_mode `)` $for_op attr-dict
    `:` functional-type(operands, results)
  }];
}

def RewriteCopyAsTmaOp : NVGPU_TransformOp<"rewrite_copy_as_tma"> {
  let summary = "Turns `linalg.copy` ops between global and shared memory into TMA copies";
  let description = [{
    Each copy is in a `gpu.launch`, and all threads of the block reach it with the same operands.
    The global side is a memref of the host or a subview of one, and the tile has a static shape.
    The host gets a tensor map, and the kernel the barriers and fences that keep the copy's place in
    the program. A tile larger than a box becomes several. Neighbouring loads share one mbarrier.

    If TMA cannot do one of the copies, none is rewritten, and the failure is silenceable.
  }];
  let arguments = (ins TransformHandleTypeInterface:$target);
  let assemblyFormat = "$target attr-dict `:` functional-type(operands, results)";
}

def RewriteMatmulAsMmaSyncOp : NVGPU_TransformOp<"rewrite_matmul_as_mma_sync"> {
  let summary = "Turns contractions in a kernel into `mma.sync` ops";
  let description = [{
    Takes any sizes, transposes and mixed types. The block's warps share the work; a contraction
    that only some warps reach is run by each of those. Operands in shared memory are read with
    `ldmatrix` where their alignment allows. `shape` picks an instruction; by default it is the
    best that `arch` has. f32 runs as tf32x3, or as tf32 with `tf32`.
  }];
  let arguments = !con((ins TransformHandleTypeInterface:$target), MmaSyncOptions);
  let assemblyFormat = "$target attr-dict `:` functional-type(operands, results)";
}

def RewriteMatmulAsWgmmaOp : NVGPU_TransformOp<"rewrite_matmul_as_wgmma"> {
  let summary = "Turns contractions in a kernel into `warpgroup.mma` ops";
  let description = [{
    Like `rewrite_matmul_as_mma_sync`, for a block of whole warpgroups that runs each contraction
    together. The operands pass through swizzled shared memory.
  }];
  let arguments = (ins TransformHandleTypeInterface:$target, UnitAttr:$tf32);
  let assemblyFormat = "$target attr-dict `:` functional-type(operands, results)";
}

include "mlir-nvgpu/TransformOps/ScheduleOps.td"

#endif
