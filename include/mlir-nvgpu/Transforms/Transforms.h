// The transforms that scripts call. Each keeps the results of the program, or
// declines and changes nothing.

#ifndef MLIR_NVGPU_TRANSFORMS_TRANSFORMS_H
#define MLIR_NVGPU_TRANSFORMS_TRANSFORMS_H

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::nv {

/// Why a transform left an op alone.
struct Refusal {
  Location loc;
  std::string reason;
};

/// Returns the copies that stay synchronous.
SmallVector<Refusal> createAsyncGroups(RewriterBase &rewriter, Operation *root,
                                       bool bypassL1);

/// On success, `loop` becomes the main loop.
std::optional<Refusal> pipelineCopies(RewriterBase &rewriter, scf::ForOp &loop,
                                      int64_t depth, bool peelEpilogue);

std::optional<Refusal> rewriteCopiesAsTma(RewriterBase &rewriter,
                                          ArrayRef<Operation *> copies);

} // namespace mlir::nv

#endif
