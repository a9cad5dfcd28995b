// The limit on brackets in MLIR text. The parser and the passes recurse by
// them, and a stack overflow would take the user's process with it.

#ifndef MLIR_NVGPU_PIPELINES_NESTING_H
#define MLIR_NVGPU_PIPELINES_NESTING_H

#include "llvm/ADT/StringRef.h"

#include <optional>
#include <string>

namespace mlir::nv {

struct TextError {
  size_t offset;
  std::string message;
};

/// The first bracket past the limit.
std::optional<TextError> findDeepNesting(llvm::StringRef text);

} // namespace mlir::nv

#endif
