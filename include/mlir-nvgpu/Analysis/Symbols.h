#ifndef MLIR_NVGPU_ANALYSIS_SYMBOLS_H
#define MLIR_NVGPU_ANALYSIS_SYMBOLS_H

#include "mlir/IR/SymbolTable.h"

namespace mlir::nv {

/// A name like `base` that nothing in `symbolTable` has, and that PTX accepts.
std::string getFreshSymbolName(Operation *symbolTable, StringRef base);

/// `root`, and the symbols that it uses directly or through others.
SetVector<Operation *> getReachableSymbols(Operation *root,
                                           SymbolTable &symbols);

bool isRecursive(Operation *function, SymbolTable &symbols);

} // namespace mlir::nv

#endif
