#include "mlir-nvgpu/Analysis/Symbols.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

std::string nv::getFreshSymbolName(Operation *symbolTable, StringRef base) {
  std::string stem = base.str();
  std::replace_if(
      stem.begin(), stem.end(), [](char c) { return !llvm::isAlnum(c); }, '_');
  if (stem.empty() || stem == "_" || llvm::isDigit(stem.front()))
    stem.insert(0, "v_");
  // ptxas takes these for keywords, or crashes on them.
  if (llvm::is_contained({"WARP_SZ", "function_name", "inlined_at", "A7"},
                         StringRef(stem)))
    stem += "_";
  std::string name = stem;
  for (int i = 1; SymbolTable::lookupSymbolIn(symbolTable, name); ++i)
    name = stem + "_" + std::to_string(i);
  return name;
}

SetVector<Operation *> nv::getReachableSymbols(Operation *root,
                                               SymbolTable &symbols) {
  SetVector<Operation *> reached;
  reached.insert(root);
  for (size_t i = 0; i < reached.size(); ++i)
    if (auto uses = SymbolTable::getSymbolUses(reached[i]))
      for (const SymbolTable::SymbolUse &use : *uses)
        if (Operation *symbol =
                symbols.lookup(use.getSymbolRef().getRootReference()))
          reached.insert(symbol);
  return reached;
}

bool nv::isRecursive(Operation *function, SymbolTable &symbols) {
  return llvm::any_of(getReachableSymbols(function, symbols),
                      [&](Operation *user) {
                        return !SymbolTable::symbolKnownUseEmpty(
                            SymbolTable::getSymbolName(function), user);
                      });
}
