#ifndef MLIR_NVGPU_ANALYSIS_CALLERS_H
#define MLIR_NVGPU_ANALYSIS_CALLERS_H

#include "mlir/IR/Operation.h"

namespace mlir::nv {

/// While it lives, the analyses do not look for a function's callers, which
/// another thread may be rewriting. They take it for a helper, whose memref
/// arguments are aligned as a kernel's are if their offsets are static.
class UnseenCallers {
public:
  explicit UnseenCallers(Operation *function) : function(function) {
    function->setAttr(kMark, UnitAttr::get(function->getContext()));
  }
  ~UnseenCallers() { function->removeAttr(kMark); }

  static bool appliesTo(Operation *function) {
    return function->hasAttr(kMark);
  }

private:
  static constexpr StringLiteral kMark = "nvgpu.unseen_callers";
  Operation *function;
};

} // namespace mlir::nv

#endif
