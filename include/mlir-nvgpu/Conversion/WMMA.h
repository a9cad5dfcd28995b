// What the rest of the compiler knows of the gpu.subgroup_mma ops.

#ifndef MLIR_NVGPU_CONVERSION_WMMA_H
#define MLIR_NVGPU_CONVERSION_WMMA_H

#include "mlir-nvgpu/Hardware/Wmma.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::nv {

/// `!gpu.mma_matrix` cannot hold bf16. A compute or elementwise op with this
/// attribute reads and writes the bits of its f16 fragments as bf16.
constexpr llvm::StringLiteral kBf16Attribute = "nvgpu.bf16";
/// A compute op on f32 with this attribute runs as tf32, and not as tf32x3.
constexpr llvm::StringLiteral kTf32Attribute = "nvgpu.tf32";
/// On a shared buffer of `kScratchBytes` for each warp, which reads back at
/// once what it writes there. So all such buffers of a kernel can be one.
constexpr llvm::StringLiteral kScratchAttribute = "nvgpu.scratch";
constexpr int64_t kScratchBytes = 1024;
/// The bytes of that buffer, for all warps that `kernel` may have.
int64_t getScratchSize(Operation *kernel);

/// On a gpu.module that has been lowered for one of AMD's chips: its name.
constexpr llvm::StringLiteral kAmdChipAttribute = "nvgpu.amd_chip";

/// Refuses a chip that is not RDNA3, with the way out.
LogicalResult checkRdna3(Location loc, StringRef chip);

} // namespace mlir::nv

#endif
